package topology

import "testing"

func TestLikeliestMaster(t *testing.T) {
	a, b := opinion{addr: "a"}, opinion{addr: "b"}
	deadA, silent := opinion{addr: "a", down: true}, opinion{epoch: -1, err: ErrNoOwner}
	for name, test := range map[string]struct {
		opinions      []opinion
		current, want string
	}{
		"one that is up":                   {[]opinion{deadA, deadA, b}, "a", "b"},
		"the most named":                   {[]opinion{a, b, b}, "a", "b"},
		"up for one sentinel is enough":    {[]opinion{b, deadA, a}, "", "a"},
		"the current one of equals":        {[]opinion{a, b}, "b", "b"},
		"a newer epoch, though it is down": {[]opinion{b, b, {addr: "a", epoch: 1, down: true}}, "b", "a"},
		"any answer":                       {[]opinion{silent, silent, deadA}, "", "a"},
	} {
		if got := likeliest(test.opinions, test.current).addr; got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

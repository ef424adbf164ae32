package upstream

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

// tried reads KIND:STATE, with a ' at the end for a second slot.
func tried(text string) *job {
	kind, state, _ := strings.Cut(strings.TrimSuffix(text, "'"), ":")
	j := &job{call: &call.Call{ReadOnly: kind == "read"}, cause: io.EOF}
	if strings.HasSuffix(text, "'") {
		j.slot = 1
	}
	switch state {
	case "answered":
		j.state, j.call.Reply = answered, resp.OK
	case "refused":
		j.state, j.call.Reply = turnedAway, resp.Error("LOADING")
	case "unsent":
		j.state = notRun
	case "lost":
		j.state, j.losses = lost, 1
	case "lost-twice":
		j.state, j.losses = lost, 2
	}
	return j
}

func TestWhatIsTriedAgain(t *testing.T) {
	names := map[call.Outcome]string{call.Answered: "done", call.NotRun: "unavailable", call.Unknown: "uncertain"}
	for tries, want := range map[string]string{
		"write:unsent":              "again",
		"write:refused":             "again",
		"write:lost":                "uncertain",
		"read:lost":                 "again",
		"read:lost-twice read:lost": "unavailable again",
		"write:answered write:refused write:refused": "done again again",
		"write:lost read:lost":                       "uncertain again",
		"read:lost write:unsent":                     "again again",
		"read:lost write:lost":                       "unavailable uncertain",
		"write:refused write:answered":               "unavailable done",
		"write:refused read:answered":                "unavailable done",
		"write:refused write:answered'":              "again done",
		"write:refused' write:refused write:lost'":   "unavailable again uncertain",
	} {
		var jobs []*job
		for text := range strings.FieldsSeq(tries) {
			jobs = append(jobs, tried(text))
		}
		queues := triage(jobs)
		var got []string
		for _, j := range jobs {
			if slices.Contains(queues[j.slot], j) {
				got = append(got, "again")
			} else {
				got = append(got, names[j.call.Outcome])
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", tries, got, want)
		}
	}
}

func TestWhenATryIsWorthIt(t *testing.T) {
	for name, test := range map[string]struct {
		prospect
		want bool
	}{
		"in time":                         {prospect{timeLeft: true}, true},
		"too late":                        {prospect{slow: true, graceLeft: true}, false},
		"a long outage":                   {prospect{timeLeft: true, slow: true, futile: true}, false},
		"patient in a long stall":         {prospect{patient: true, slow: true, futile: true}, true},
		"patient, but the master is gone": {prospect{patient: true}, false},
		"patient, just after a stall":     {prospect{patient: true, graceLeft: true}, true},
		"patient, gone after a stall":     {prospect{patient: true, graceLeft: true, futile: true}, false},
		"barred":                          {prospect{barred: true, patient: true, slow: true, timeLeft: true}, false},
	} {
		if got := test.worthATry(); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

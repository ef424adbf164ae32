package faults

import (
	"strconv"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestCheckerCatchesNaiveClients(t *testing.T) {
	relay := testredis.NewRelay(t, testredis.Server(t).Addr())
	gate := testgate.Start(t, testgate.Options{Upstream: relay.URL(), YAML: "upstream: {timeout: 30s}"})
	one := input{add, 1}

	t.Run("GET then SET", func(t *testing.T) {
		racers, seen := []*testredis.Client{gate.Dial(t), gate.Dial(t)}, make([]int64, 2)
		racers[0].Expect("OK", "SET", "naive", "0")
		called := now()
		for i, c := range racers {
			seen[i] = c.Int("GET", "naive")
		}
		var history []porcupine.Operation
		for i, c := range racers {
			c.Expect("OK", "SET", "naive", strconv.FormatInt(seen[i]+1, 10))
			history = append(history, porcupine.Operation{Input: one, Call: called, Output: output{value: seen[i] + 1}, Return: now()})
		}
		if check(history) == nil {
			t.Error("a lost update passed")
		}
	})

	resend := func(t *testing.T, k key) error {
		c, r := gate.Dial(t), newRecorder()
		c.Expect("nil", "COUNTER.INCR", "load the script", "MAX", "0")
		op := operation{k, one, k.command(one, 7), now()}
		relay.CutReply(k.id())
		c.Expect("-UNCERTAIN ...", op.args...)
		r.note(t, op, c.Do(op.args...))
		return check(r.histories[k])
	}
	t.Run("blind retry", func(t *testing.T) {
		if resend(t, key(counter)) == nil {
			t.Error("a write that ran twice passed")
		}
		testredis.Must(t, resend(t, key(exactCounter)))
	})
}

func TestModelOfALock(t *testing.T) {
	type step struct {
		in  input
		out output
	}
	first := step{input{acquire, 1}, output{value: 10}}
	released := step{input{release, 1}, output{value: 1}}
	for name, test := range map[string]struct {
		steps []step
		legal bool
	}{
		"hand-over":            {[]step{first, first, released, {input{acquire, 2}, output{value: 11}}}, true},
		"unknown release":      {[]step{first, {released.in, output{unknown: true}}, {input{acquire, 2}, output{value: 11}}}, true},
		"two holders":          {[]step{first, {input{acquire, 2}, output{value: 11}}}, false},
		"fence does not rise":  {[]step{first, released, {input{acquire, 2}, output{value: 10}}}, false},
		"release by a nobody":  {[]step{first, {input{release, 2}, output{value: 1}}}, false},
		"refused while unheld": {[]step{{input{acquire, 1}, output{value: refused}}}, false},
	} {
		var history []porcupine.Operation
		for i, s := range test.steps {
			history = append(history, porcupine.Operation{Input: s.in, Call: int64(2 * i), Output: s.out, Return: int64(2*i + 1)})
		}
		if err := check(history); (err == nil) != test.legal {
			t.Errorf("%s: legal is %v, but the checker says: %v", name, test.legal, err)
		}
	}
}

package faults

import (
	"slices"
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

	t.Run("a group as separate takes", func(t *testing.T) {
		c := testgate.Start(t, testgate.Options{YAML: groupQuotas}).Dial(t)
		k := key(group)
		c.Expect("[1 ...]", "QUOTA.TAKE", "fixed", k.id())
		peek := input{verb: read}
		if _, err := valueOf(peek, c.Do(k.command(peek, 0)...)); err == nil {
			t.Error("a group that was charged in part passed")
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

	popOverACutLink := func(t *testing.T, pop ...string) error {
		c, l := gate.Dial(t), newLedger()
		l.notePush("job", outcomeOf(t, c.Do("RPUSH", "{q}:jobs", "job")))
		relay.CutReply(pop[0])
		l.notePop(t, c.Expect("-UNCERTAIN ...", pop...))
		return l.check(c.Do("LRANGE", "{q}:taken", "0", "-1").Strings())
	}
	t.Run("BLPOP where links break", func(t *testing.T) {
		if popOverACutLink(t, "BLPOP", "{q}:jobs", "0") == nil {
			t.Error("a lost job passed")
		}
		testredis.Must(t, popOverACutLink(t, "BLMOVE", "{q}:jobs", "{q}:taken", "LEFT", "RIGHT", "0"))
	})
}

func TestLedgerOfAQueue(t *testing.T) {
	for name, test := range map[string]struct {
		push                         outcome
		delivered, moved, unsurePops int
		legal                        bool
	}{
		"popped":                  {push: ran, delivered: 1, legal: true},
		"moved":                   {push: ran, delivered: 1, moved: 1, legal: true},
		"unsure push, no job":     {push: mayHaveRun, legal: true},
		"left by an unsure pop":   {push: ran, moved: 1, unsurePops: 1, legal: true},
		"lost":                    {push: ran, unsurePops: 1},
		"left by a resent pop":    {push: ran, moved: 1},
		"pushed twice":            {push: mayHaveRun, delivered: 2},
		"refused, yet it arrived": {push: notRun, delivered: 1},
	} {
		l := newLedger()
		l.notePush("job", test.push)
		l.delivered["job"] = test.delivered
		l.unsurePops = test.unsurePops
		if err := l.check(slices.Repeat([]string{"job"}, test.moved)); (err == nil) != test.legal {
			t.Errorf("%s: legal is %v, but the checker says: %v", name, test.legal, err)
		}
	}
}

func TestTheCheckersModelOfALock(t *testing.T) {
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
		"hand-over":                 {[]step{first, first, released, {input{acquire, 2}, output{value: 11}}}, true},
		"unknown release":           {[]step{first, {released.in, output{unknown: true}}, {input{acquire, 2}, output{value: 11}}}, true},
		"a break":                   {[]step{first, {input{evict, 10}, output{value: 1}}, {input{acquire, 2}, output{value: 11}}}, true},
		"a break hits a later hold": {[]step{first, released, {input{acquire, 2}, output{value: 11}}, {input{evict, 10}, output{value: 1}}}, false},
		"a release after a break":   {[]step{first, {input{evict, 10}, output{value: 1}}, released}, false},
		"places that fit":           {[]step{{input{weigh, 1}, output{value: 10}}, {input{weigh, 2}, output{value: 11}}}, true},
		"a writer beside a reader":  {[]step{{input{weigh, 1}, output{value: 10}}, {input{weigh, 3}, output{value: 11}}}, false},
		"two holders":               {[]step{first, {input{acquire, 2}, output{value: 11}}}, false},
		"fence does not rise":       {[]step{first, released, {input{acquire, 2}, output{value: 10}}}, false},
		"release by a nobody":       {[]step{first, {input{release, 2}, output{value: 1}}}, false},
		"refused while unheld":      {[]step{{input{acquire, 1}, output{value: refused}}}, false},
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

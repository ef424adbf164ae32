package upstream

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/scripts"
)

var (
	folding = scripts.Builtin("quota_spin")
	sharing = scripts.Builtin("lock_acquire")
	lonely  = scripts.Custom("return 1")
)

// jobOf reads KIND:KEY[@SLOT]. The kinds are f for a script that folds, s for one that
// shares, a for one that goes alone, r for an f on its second try, p for a plain command,
// o for an own read that is one, and q for an own read by a script that shares.
func jobOf(text string) *job {
	name, slot, _ := strings.Cut(text, "@")
	kind, key, _ := strings.Cut(name, ":")
	j := &job{call: &call.Call{Frame: []byte(text), Key: []byte(key)}, retried: kind == "r"}
	_, _ = fmt.Sscan(slot, &j.slot)
	j.call.Keys.AddString(key)
	switch kind {
	case "f", "r":
		j.call.Script, j.call.Merge = folding, call.Fold
	case "s":
		j.call.Script, j.call.Merge = sharing, call.Share
	case "o":
		j.call.Repeatable = true
	case "q":
		j.call.Script, j.call.Merge, j.call.Repeatable = sharing, call.Share, true
	case "a":
		j.call.Script = lonely
	}
	return j
}

func merged(groups string, acrossKeys bool) []unit {
	var m merger
	for group := range strings.SplitSeq(groups, "|") {
		var jobs []*job
		for text := range strings.FieldsSeq(group) {
			jobs = append(jobs, jobOf(text))
		}
		m.enqueue(jobs, acrossKeys)
	}
	return m.units
}

// shown writes each unit in brackets, with a count after a step that folds several jobs, and a + for each twin.
func shown(units []unit) string {
	var text strings.Builder
	for _, u := range units {
		parts := []string{string(u.jobs[0].call.Frame)}
		if len(u.steps) > 0 {
			parts = nil
		}
		for _, step := range u.steps {
			parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s*%d", step.Call.Frame, step.Times), "*1"))
		}
		fmt.Fprint(&text, parts, strings.Repeat("+", len(u.twins)))
	}
	return text.String()
}

func TestMerging(t *testing.T) {
	for _, test := range []struct {
		name, groups string
		keysApart    bool
		want         string
	}{
		{name: "clients share a call", groups: "f:a | f:b | f:c", want: "[f:a f:b f:c]"},
		{name: "identical calls in a row fold", groups: "f:a f:a | f:a f:b f:a", want: "[f:a*3 f:b f:a]"},
		{name: "calls that only share do not fold", groups: "s:a | s:a", want: "[s:a s:a]"},
		{name: "each script has its own call", groups: "f:a | s:a | f:b", want: "[f:a f:b][s:a]"},
		{name: "no call overtakes its own client", groups: "f:a p:a f:b", want: "[f:a][p:a][f:b]"},
		{name: "a call may overtake another client", groups: "f:a p:a | f:b", want: "[f:a f:b][p:a]"},
		{name: "a later client stays behind its own command", groups: "f:a | p:b f:b", want: "[f:a][p:b][f:b]"},
		{name: "a team's script goes alone", groups: "a:a | a:a", want: "[a:a][a:a]"},
		{name: "a second try goes alone", groups: "f:a | r:b | f:c", want: "[f:a f:c][r:b]"},
		{name: "a cluster merges within a slot", groups: "f:a@1 f:b@2 | f:c@1", want: "[f:a@1 f:c@1][f:b@2]"},
		{name: "order binds only within a slot", groups: "f:a@1 p:b@2 f:c@1 p:d@1 f:e@1", want: "[f:a@1 f:c@1][p:b@2][p:d@1][f:e@1]"},
		{name: "identical own reads go once", groups: "o:a o:a | o:b | o:a o:b", want: "[o:a]++[o:b]+"},
		{name: "so do those of a script", groups: "q:a | q:b | q:a", want: "[q:a q:b]+"},
		{name: "ordinary reads do not", groups: "p:a | p:a", want: "[p:a][p:a]"},
		{name: "a read stays behind its client's write", groups: "o:a | p:a o:a | o:a", want: "[o:a][p:a][o:a]+"},
		{name: "also within a merged call", groups: "q:a | s:a q:a", want: "[q:a s:a q:a]"},
		{name: "a server that keeps slots apart", groups: "f:{a}1 | f:b | f:{a}2", keysApart: true, want: "[f:{a}1 f:{a}2][f:b]"},
	} {
		if got := shown(merged(test.groups, !test.keysApart)); got != test.want {
			t.Errorf("%s: %s\n got %s\nwant %s", test.name, test.groups, got, test.want)
		}
	}
}

func TestAMergedCallIsBounded(t *testing.T) {
	distinct := func(n, keySize int) string {
		var jobs strings.Builder
		for i := range n {
			fmt.Fprintf(&jobs, "f:%0*d ", keySize, i)
		}
		return jobs.String()
	}
	for name, test := range map[string]struct {
		groups string
		want   []int
	}{
		"by steps":   {distinct(maxSteps+1, 4), []int{maxSteps, 1}},
		"by bytes":   {distinct(3, maxStepBytes/2-20), []int{2, 1}},
		"by sharers": {strings.Repeat("f:a ", maxSharers+1), []int{maxSharers, 1}},
	} {
		var got []int
		for _, u := range merged(test.groups, true) {
			got = append(got, len(u.jobs))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: the calls have %v jobs, want %v", name, got, test.want)
		}
	}
}

func TestRepeatedTermsLeaveRoomForMoreSteps(t *testing.T) {
	for terms, want := range map[string]int{"aaaaaa": 1, "ababab": 2} {
		var jobs []*job
		for i, letter := range terms {
			j := jobOf(fmt.Sprint("s:", i))
			j.call.Args.AddInt(int64(i))
			before := len(j.call.Args.Buf)
			j.call.Args.AddString(strings.Repeat(string(letter), maxStepBytes*9/20))
			j.call.TailSize = len(j.call.Args.Buf) - before
			jobs = append(jobs, j)
		}
		var m merger
		m.enqueue(jobs, true)
		if len(m.units) != want {
			t.Errorf("the terms %s make %d calls, want %d", terms, len(m.units), want)
		}
	}
}

package upstream

import (
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/call"
)

func TestWhoShares(t *testing.T) {
	kinds := map[string]call.Call{
		"TTL":     {ReadOnly: true},
		"GET":     {ReadOnly: true, Unbounded: true},
		"PFCOUNT": {ReadOnly: true, Pausable: true},
		"TOP":     {ReadOnly: true, Unbounded: true, Script: sharing},
		"INCR":    {},
		"TAKE":    {Script: folding},
		"LPOP":    {Unbounded: true},
		"EVAL_RO": {ReadOnly: true, Unbounded: true, UserScript: true},
		"BIGSET":  {Frame: make([]byte, maxSharedBytes+1)},
	}
	for batch, want := range map[string]way{
		"TTL GET":     readLane,
		"GET PFCOUNT": pausableLane,
		"TTL TOP":     pausableLane,
		"INCR TTL":    shortLane,
		"TAKE":        shortLane,
		"INCR GET":    ownLink,
		"TAKE TOP":    ownLink,
		"LPOP":        ownLink,
		"EVAL_RO":     ownLink,
		"BIGSET":      ownLink,

		strings.Repeat("TTL ", maxSharedCalls+1): ownLink,
	} {
		var jobs []*job
		for kind := range strings.FieldsSeq(batch) {
			c := kinds[kind]
			jobs = append(jobs, &job{call: &c})
		}
		if got, _ := wayOf(jobs); got != want {
			t.Errorf("%.20s went way %d, want %d", batch, got, want)
		}
	}
}

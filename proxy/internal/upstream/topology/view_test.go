package topology

import (
	"fmt"
	"slices"
	"testing"

	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

func TestAShardKeepsItsPort(t *testing.T) {
	masters := map[rune]*master.Master{}
	var before *Map
	// Each letter is the master of one slot.
	for _, step := range []struct{ what, slots, want string }{
		{"the start", "aabbcc", "[[{0 1}] [{2 3}] [{4 5}] []]"},
		{"a failover", "aaddcc", "[[{0 1}] [{2 3}] [{4 5}] []]"},
		{"the first slot moves", "caddcc", "[[{1 1}] [{2 3}] [{0 0} {4 5}] []]"},
		{"two failovers at once", "efddee", "[[{1 1}] [{2 3}] [{0 0} {4 5}] []]"},
		{"a new master", "gfddee", "[[{1 1}] [{2 3}] [{4 5}] [{0 0}]]"},
		{"more masters than ports", "gfhdee", "[[{1 2}] [{3 3}] [{4 5}] [{0 0}]]"},
		{"a master leaves", "gfhhee", "[[{1 3}] [] [{4 5}] [{0 0}]]"},
		{"another comes", "gfhhei", "[[{1 3}] [{5 5}] [{4 4}] [{0 0}]]"},
	} {
		next := &Map{slots: new([keyslot.Count]uint16)}
		for slot, name := range step.slots {
			if masters[name] == nil {
				masters[name] = new(master.Master)
			}
			if !slices.Contains(next.masters, masters[name]) {
				next.masters = append(next.masters, masters[name])
			}
			next.slots[slot] = uint16(slices.Index(next.masters, masters[name]) + 1)
		}
		next.numberShards(before)
		if got := fmt.Sprint(next.SlotsOfPorts(4)); got != step.want {
			t.Errorf("%s: got %s, want %s", step.what, got, step.want)
		}
		before = next
	}
}

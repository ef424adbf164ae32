package topology

import (
	"slices"

	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// View is the shards that one of the sidecar's ports stands for. The zero View has them all.
type View struct {
	// Place is the port's, from 0, among so many Ports.
	Place, Ports int
}

// Whole reports whether the view has every shard, however many there may be.
func (v View) Whole() bool { return v.Ports == 0 }

// SlotRange includes both its ends.
type SlotRange struct{ First, Last int }

// In lists the masters of a view, in the order of their slots. A port that is to spare has none.
func (t *Map) In(v View) []*master.Master {
	if v.Whole() || !t.IsCluster() {
		return t.Masters()
	}
	var masters []*master.Master
	for i, m := range t.masters {
		if t.shards[i]%v.Ports == v.Place {
			masters = append(masters, m)
		}
	}
	return masters
}

// Home returns the master for a view's commands that have no key, or nil if there is none yet.
func (t *Map) Home(v View) *master.Master {
	masters := t.In(v)
	if len(masters) == 0 {
		masters = t.Masters()
	}
	if len(masters) == 0 {
		return nil
	}
	usable := slices.IndexFunc(masters, func(m *master.Master) bool { return m.Usable() == nil })
	return masters[max(usable, 0)]
}

// SlotsOfPorts returns a cluster's slots for each of so many ports.
func (t *Map) SlotsOfPorts(ports int) [][]SlotRange {
	all := make([][]SlotRange, ports)
	for slot, at := range t.slots {
		if at == 0 {
			continue
		}
		ranges := &all[t.shards[at-1]%ports]
		if last := len(*ranges) - 1; last >= 0 && (*ranges)[last].Last == slot-1 {
			(*ranges)[last].Last = slot
		} else {
			*ranges = append(*ranges, SlotRange{slot, slot})
		}
	}
	return all
}

// numberShards gives each master a number, which decides its port. A master keeps its number, a
// successor gets that of the master whose slots it took over, and any other the lowest that is free.
func (t *Map) numberShards(before *Map) {
	t.shards = slices.Repeat([]int{-1}, len(t.masters))
	if t.IsCluster() && before.IsCluster() {
		for i, m := range t.masters {
			if was := slices.Index(before.masters, m); was >= 0 {
				t.shards[i] = before.shards[was]
			}
		}
		for slot, at := range t.slots {
			was := before.slots[slot]
			if at > 0 && was > 0 && t.shards[at-1] < 0 && !slices.Contains(t.shards, before.shards[was-1]) {
				t.shards[at-1] = before.shards[was-1]
			}
		}
	}
	for free := 0; slices.Contains(t.shards, -1); free++ {
		if !slices.Contains(t.shards, free) {
			t.shards[slices.Index(t.shards, -1)] = free
		}
	}
}

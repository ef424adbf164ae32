package topology

import (
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// AnySlot is the slot of a call without a key, on a cluster.
const AnySlot = -1

// Map is where the masters are. It does not change once it is in use. A nil Map has no masters.
type Map struct {
	// masters are in the order of their first slots.
	masters []*master.Master
	// slots and members are nil for a single server. A slot holds an index into masters, plus 1.
	slots   *[keyslot.Count]uint16
	members members
	// shards has the lasting number of each master.
	shards []int
}

// IsCluster reports whether the upstream is known to be one.
func (t *Map) IsCluster() bool { return t != nil && t.slots != nil }

// Masters lists them in the order of their slots.
func (t *Map) Masters() []*master.Master {
	if t == nil {
		return nil
	}
	return t.masters
}

// SlotOf returns 0 for every key on a single server.
func (t *Map) SlotOf(key []byte) int {
	switch {
	case !t.IsCluster():
		return 0
	case key == nil:
		return AnySlot
	}
	return keyslot.Of(key)
}

// OwnerOf returns the master that serves a key, or with none the one that keyless commands go to.
func (t *Map) OwnerOf(key []byte) *master.Master { return t.Owner(t.SlotOf(key), "", View{}) }

// Owner returns the master at addr if that is given, or else that of a slot, or a view's Home. It is nil if there is none.
func (t *Map) Owner(slot int, addr string, view View) *master.Master {
	switch {
	case t == nil:
		return nil
	case t.slots == nil:
		return t.masters[0]
	case addr != "":
		return t.At(addr)
	case slot == AnySlot:
		return t.Home(view)
	case t.slots[slot] == 0:
		return nil
	}
	return t.masters[t.slots[slot]-1]
}

// At returns the master at addr, or nil.
func (t *Map) At(addr string) *master.Master {
	for _, m := range t.Masters() {
		if m.Addr == addr {
			return m
		}
	}
	return nil
}

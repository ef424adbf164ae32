package denials

import (
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/keyslot"
)

const (
	// doubt is how long a write whose outcome is unknown is taken to be still on its way.
	doubt = 10 * time.Second
	// keptSlots is the most that a list of slots may have grown to and still be reused.
	keptSlots = 1024
)

// Writes are those of one connection's run of commands that may give units back. The zero Writes is ready.
type Writes struct {
	noted bool
	// under is the cache, or nil, that was in force for the first.
	under *Cache
	slots []uint16
}

// Note ends the denials that a write may outdate, before it is sent. c may be nil.
// A script may name other keys than it was given, so any key of its counts. A keyless write, such as FLUSHDB, changes everything.
func (w *Writes) Note(c *Cache, plan *commands.Plan, keyless bool) {
	if !w.noted {
		w.noted = true
		w.under = c
	}
	if c == nil {
		return
	}
	before := len(w.slots)
	if keyless {
		w.slots = append(w.slots, everySlot)
	}
	for _, key := range plan.Keys {
		if plan.Call.UserScript || c.table.IsQuotaKey(key) {
			w.slots = append(w.slots, uint16(keyslot.Of(key)))
		}
	}
	if len(w.slots) > before {
		c.forget(0, w.slots[before:]...)
	}
}

// Any reports whether there is anything to Settle.
func (w *Writes) Any() bool { return w.noted }

// Settle ends the denials that were asked for while the writes were under way. It must come before
// the client can learn that one has run. current is the cache in force now, or nil.
func (w *Writes) Settle(current *Cache, uncertain bool) {
	var lead time.Duration
	if uncertain {
		lead = doubt
	}
	switch {
	case current == nil:
	case current != w.under: // They began before a reload, when their slots may not have been noted.
		current.forget(lead, everySlot)
	case len(w.slots) > 0:
		current.forget(lead, w.slots...)
	}
}

// Reset forgets the writes, which must have been settled.
func (w *Writes) Reset() {
	if cap(w.slots) > keptSlots {
		w.slots = nil
	}
	*w = Writes{slots: w.slots[:0]}
}

// Package denials remembers the takes that Redis has denied, so that a flood of them need not reach it.
//
// One rule keeps a denial from going stale: it holds only if it was asked for after the last moment
// at which a write through this sidecar may have changed a quota in its slot. The slot is the unit
// since no command reaches beyond one, whichever groups and receipts it follows.
package denials

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/keyslot"
)

// A Cache has at most 8,192 denials of at most 4 KiB.
const (
	sets    = 2048
	ways    = 4
	maxSize = 4 << 10
)

// Cache holds the denials under one configuration, so a reload starts afresh. It takes no locks.
type Cache struct {
	table *commands.Table
	seed  maphash.Seed
	// Its times count from began, on the clock that never jumps.
	began time.Time

	sets [sets][ways]atomic.Pointer[entry]
	// changed has the last moment at which each slot may have changed, and then that for all of them.
	changed [keyslot.Count + 1]atomic.Int64
}

const everySlot = keyslot.Count

// Take is what makes two takes the same: the database, and every word.
type Take struct {
	DB    int
	Frame []byte
}

// entry never changes once it is in a set.
type entry struct {
	db, slot              int
	frame                 string
	asked, answered, ends time.Duration
	denial                *commands.Denial
}

func (e *entry) is(take Take) bool { return e.db == take.DB && e.frame == string(take.Frame) }

// New returns nil unless a quota has cache_denials.
func New(cfg *config.Config, table *commands.Table) *Cache {
	for _, quota := range cfg.Quotas {
		if quota.CacheDenials > 0 {
			return &Cache{table: table, seed: maphash.MakeSeed(), began: time.Now()}
		}
	}
	return nil
}

func (c *Cache) setOf(take Take) *[ways]atomic.Pointer[entry] {
	return &c.sets[(maphash.Bytes(c.seed, take.Frame)+uint64(take.DB))%sets]
}

func (c *Cache) holds(e *entry, now time.Duration) bool {
	return now < e.ends && int64(e.asked) > max(c.changed[e.slot].Load(), c.changed[everySlot].Load())
}

// Recall fills in plan and returns true, if the take has a denial that still holds.
func (c *Cache) Recall(take Take, plan *commands.Plan) bool {
	set := c.setOf(take)
	for i := range set {
		e := set[i].Load()
		if e == nil || !e.is(take) {
			continue
		}
		if now := time.Since(c.began); c.holds(e, now) {
			// A wait counts down from the reply, so that it is never too short.
			e.denial.Repeat(plan, now-e.answered)
			return true
		}
	}
	return false
}

// Keep remembers the denial that plan has replied, if any. Its call was sent no sooner than asked.
func (c *Cache) Keep(take Take, plan *commands.Plan, asked time.Time) {
	denial := plan.Denial()
	if denial == nil || denial.Size+len(take.Frame) > maxSize {
		return
	}
	e := &entry{db: take.DB, slot: keyslot.Of(plan.Keys[0]), frame: string(take.Frame), denial: denial}
	e.asked = asked.Sub(c.began)
	e.answered = time.Since(c.began)
	e.ends = e.asked + denial.Lasts
	if c.holds(e, e.answered) {
		c.placeFor(take, e.answered).Store(e)
	}
}

// placeFor picks one that is free or has the same take, or else the one that ends first.
func (c *Cache) placeFor(take Take, now time.Duration) (place *atomic.Pointer[entry]) {
	set := c.setOf(take)
	var first *entry
	for i := range set {
		e := set[i].Load()
		if e == nil || e.is(take) || !c.holds(e, now) {
			return &set[i]
		}
		if first == nil || e.ends < first.ends {
			first, place = e, &set[i]
		}
	}
	return place
}

// forget ends the slots' denials that were, or will be, asked for until lead from now.
func (c *Cache) forget(lead time.Duration, slots ...uint16) {
	until := int64(time.Since(c.began) + lead)
	for _, slot := range slots {
		changed := &c.changed[slot]
		for last := changed.Load(); last < until && !changed.CompareAndSwap(last, until); {
			last = changed.Load()
		}
	}
}

package waiters

import (
	"fmt"
	"sync"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

const (
	maxClientRenewals = 10_000
	maxRenewals       = 100_000
	// firstRenewal is soon, and the gaps then double: only a renewal learns that its hold was released, and frees its memory.
	firstRenewal = 250 * time.Millisecond
)

var errTooManyRenewals = errs.Bad(fmt.Sprintf(
	"RENEW keeps at most %d holds of one connection fresh, and %d of one sidecar; nothing was acquired", maxClientRenewals, maxRenewals))

// renewals keeps the holds of one connection fresh.
type renewals struct {
	room *Room

	mu      sync.Mutex
	running map[holdID]*renewal
}

type holdID struct {
	db      int
	channel string
	fence   int64
}

type renewal struct {
	id    holdID
	call  *call.Call
	timer *time.Timer
	// gap grows to a third of the ttl, which leaves time for a second try.
	gap, longestGap time.Duration
	until           time.Time
	// ttl ran anew at fresh, or later.
	ttl   time.Duration
	fresh time.Time
}

func (r *Room) countRenewals(more int64) {
	r.renewals.Add(more)
	r.metrics.Renewals.Add(float64(more))
}

func (r *Room) noteEnding(one *renewal, how ending) {
	if cause := how.loss(time.Since(one.fresh), one.ttl); cause != "" {
		r.losses.add(one, cause)
		r.metrics.LocksLost.Inc()
	}
}

func (r *renewals) admit() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.running) >= maxClientRenewals || r.room.renewals.Load() >= maxRenewals {
		return errTooManyRenewals
	}
	return nil
}

// start renews a hold that was taken no earlier than the given time. It replaces the renewal of an earlier send.
func (r *renewals) start(w *commands.Wait, db int, fence int64, taken time.Time) {
	next := &renewal{id: holdID{db, w.Channel, fence}, call: w.Renew(fence), longestGap: w.TTL / 3, until: time.Now().Add(w.Renewal)}
	next.ttl, next.fresh = w.TTL, taken
	next.gap = min(firstRenewal, next.longestGap)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		r.running = map[holdID]*renewal{}
	}
	if earlier := r.running[next.id]; earlier != nil {
		r.stop(earlier)
	}
	r.running[next.id] = next
	r.room.countRenewals(1)
	next.timer = time.AfterFunc(min(next.gap-time.Since(taken), w.Renewal), func() { r.fire(next) })
}

func (r *renewals) stop(one *renewal) {
	one.timer.Stop()
	delete(r.running, one.id)
	r.room.countRenewals(-1)
}

func (r *renewals) fire(one *renewal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running[one.id] == one {
		r.room.up.Go(func() { r.renew(one) })
	}
}

func (r *renewals) renew(one *renewal) {
	sent := time.Now()
	try := *one.call
	r.room.up.Do(link.Mode{DB: one.id.db}, &try)
	over := !try.Failed() && try.Reply.Int() <= 0
	if over {
		r.room.noteEnding(one, ending(try.Reply.Int()))
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.running[one.id] != one:
		return
	case over || !time.Now().Before(one.until):
		r.stop(one)
		return
	case try.Failed():
		one.gap = min(firstRenewal, one.longestGap)
	default:
		one.fresh = sent
		one.gap = min(2*one.gap, one.longestGap)
	}
	one.timer.Reset(min(one.gap-time.Since(sent), time.Until(one.until)))
}

func (r *renewals) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, one := range r.running {
		r.stop(one)
	}
}

package waiters

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

// Room has the waiters of one sidecar, in the order that Redis gave them. Only the first of a queue watches
// for its turn. A wake-up is only a hint: it can be lost, so the room also polls.
type Room struct {
	up *upstream.Upstream
	// name tells this sidecar's waiters from others in Redis.
	name    string
	changed wake.Signal
	// renewals counts those of all connections.
	renewals atomic.Int64
	metrics  *metrics.Metrics
	losses   lossLog
	// table returns the one in force.
	table func() *commands.Table

	mu     sync.Mutex
	joined int64
	// queues is keyed by channel, which the same name has in every database.
	queues map[string][]*waiter
	// wanted is the channels to listen on, and stale those whose subscription may not match that.
	wanted, stale map[string]bool
}

// waiter is one place in a queue.
type waiter struct {
	// wake receives when another try is worth it.
	wake wake.Signal

	room               *Room
	db                 int
	id, channel, token string
	lookout            commands.Lookout
	// ticket is 0 until Redis has given one.
	ticket int64
}

// NewRoom returns a room whose Listen and Poll must be running.
func NewRoom(services *conn.Services) *Room {
	return &Room{
		up: services.Upstream, metrics: services.Metrics, losses: lossLog{log: services.Log},
		table: func() *commands.Table { return services.Current().Table },
		name:  rand.Text()[:12], changed: wake.NewSignal(),
		queues: map[string][]*waiter{}, wanted: map[string]bool{}, stale: map[string]bool{},
	}
}

// join takes the last place in a queue.
func (r *Room) join(db int, wait *commands.Wait) *waiter {
	w := &waiter{wake: wake.NewSignal(), room: r, db: db, channel: wait.Channel, token: wait.Token, lookout: wait.Lookout}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.joined++
	w.id = fmt.Sprintf("%s:%012x", r.name, r.joined)
	r.queues[w.channel] = append(r.queues[w.channel], w)
	return w
}

func (w *waiter) place(left time.Duration) commands.Place {
	w.room.mu.Lock()
	defer w.room.mu.Unlock()
	return commands.Place{ID: w.id, Ticket: w.ticket, First: w.first(), Left: left}
}

func (w *waiter) first() bool {
	queue := w.room.queues[w.channel]
	return queue[slices.IndexFunc(queue, func(other *waiter) bool { return other.db == w.db })] == w
}

// stay follows a try that did not win, and reports whether w is first. Only now does it ask for
// wake-ups, so that a first try that wins costs no subscription.
func (w *waiter) stay(attempt commands.Attempt) (first bool) {
	r := w.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.wanted[w.channel] {
		r.wanted[w.channel] = true
		r.stale[w.channel] = true
		r.changed.Raise()
	}
	if w.ticket == 0 && attempt.Ticket != 0 {
		w.ticket = attempt.Ticket
		w.moveToTicket()
	}
	first = w.first()
	if first && attempt.Dropped { // Those behind it may have lost their places too.
		w.wakeOthers(int64(len(r.queues[w.channel])))
	}
	return first
}

// moveToTicket puts w where Redis has it, since first tries can overtake each other on the way.
func (w *waiter) moveToTicket() {
	r := w.room
	queue := r.queues[w.channel]
	from := slices.Index(queue, w)
	order := func(other *waiter) int {
		return cmp.Or(cmp.Compare(other.ticket, w.ticket), cmp.Compare(other.id, w.id))
	}
	to := slices.IndexFunc(queue[:from], func(other *waiter) bool { return other.ticket != 0 && order(other) > 0 })
	for i := from + 1; i < len(queue); i++ {
		if queue[i].ticket != 0 && order(queue[i]) < 0 {
			to = i
		}
	}
	if to >= 0 {
		r.queues[w.channel] = slices.Insert(slices.Delete(queue, from, from+1), to, w)
		r.wakeFirst(w.channel)
	}
}

func (w *waiter) wakeOthers(most int64) {
	for _, other := range w.room.queues[w.channel] {
		if most <= 0 {
			return
		}
		if other != w && other.db == w.db {
			other.wake.Raise()
			most--
		}
	}
}

// leave gives up the place. It wakes any resend of w's own request, whoever is now first, and as many as can now win.
func (w *waiter) leave(spare int64) {
	r := w.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if w.first() {
		spare = max(spare, 1)
	}
	w.wakeOthers(spare)
	queue := slices.DeleteFunc(r.queues[w.channel], func(other *waiter) bool {
		if other.token == w.token {
			other.wake.Raise()
		}
		return other == w
	})
	r.queues[w.channel] = queue
	if len(queue) > 0 {
		return
	}
	delete(r.queues, w.channel)
	if r.wanted[w.channel] {
		delete(r.wanted, w.channel)
		r.stale[w.channel] = true
		r.changed.Raise()
	}
}

// firsts yields the first waiter of each database in a queue.
func firsts(queue []*waiter, yield func(*waiter)) {
	var room [2]int
	seen := room[:0]
	for _, w := range queue {
		if !slices.Contains(seen, w.db) {
			seen = append(seen, w.db)
			yield(w)
		}
	}
}

func (r *Room) wakeFirst(channel string) {
	firsts(r.queues[channel], func(w *waiter) { w.wake.Raise() })
}

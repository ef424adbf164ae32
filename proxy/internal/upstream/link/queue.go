package link

import (
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
)

// Wait says how long Take waits: to the Deadline, for as long as those ahead are being served, and beyond that while Patient says so.
type Wait struct {
	Deadline time.Time
	Patient  func() bool
	// Memory is that of the client that waits, if one does.
	Memory *memory.Account
}

// ErrLeft ends a wait for a link to keep, which is of no use to a client that has gone.
var ErrLeft = errors.New("the client left while it waited for a connection")

// NoneFreeError ends a wait for a link to a server that is up.
type NoneFreeError struct{ refusal error }

func (e NoneFreeError) Error() string {
	if e.refusal == nil {
		return "none came free within upstream.timeout"
	}
	return endpoint.Plain(e.refusal)
}

// ticket is one wait for a link.
type ticket struct {
	mode Mode
	use  Use
	// number gives the order across the uses.
	number  int64
	joined  time.Time
	element *list.Element
	served  chan *Link
}

// queue has a pool's waiters, in the order they came. Those whose use has no place do not hold up the others.
type queue struct {
	byUse  [Held + 1]list.List
	issued int64
	// lastServed is the number of the latest ticket of each use that was served, and lastServedAt the time of that.
	lastServed   [Held + 1]int64
	lastServedAt [Held + 1]time.Time
}

func (q *queue) join(mode Mode, use Use) *ticket {
	q.issued++
	t := &ticket{mode: mode, use: use, number: q.issued, joined: time.Now(), served: make(chan *Link, 1)}
	t.element = q.byUse[use].PushBack(t)
	return t
}

// first returns the oldest ticket that the next link may go to, or nil.
func (q *queue) first(p *places) (first *ticket) {
	for use := range q.byUse {
		if front := q.byUse[use].Front(); front != nil && p.allows(Use(use)) {
			if t := front.Value.(*ticket); first == nil || t.number < first.number {
				first = t
			}
		}
	}
	return first
}

// wanted counts the new links that would be of use, if some of the kept ones are missing. The lanes can have those.
func (q *queue) wanted(p *places, missing int) int {
	return max(q.byUse[Shared].Len(), missing) + min(q.byUse[Lent].Len(), maxLent-p[Lent]) + q.byUse[Held].Len()
}

func (q *queue) serve(t *ticket, l *Link) {
	q.byUse[t.use].Remove(t.element)
	q.lastServed[t.use] = t.number
	q.lastServedAt[t.use] = time.Now()
	t.served <- l
}

// movedWithin reports whether a ticket ahead of t has been served within some time.
func (q *queue) movedWithin(t *ticket, limit time.Duration) bool {
	for use, number := range q.lastServed {
		if number < t.number && time.Since(q.lastServedAt[use]) < limit {
			return true
		}
	}
	return false
}

// next returns an idle link, in its turn.
func (p *Pool) next(ctx context.Context, mode Mode, use Use, w Wait) (*Link, error) {
	p.mu.Lock()
	if len(p.idle) > 0 && p.places.allows(use) { // Whoever waits has a use that is not allowed.
		l := p.lend(mode, use)
		p.advance()
		p.mu.Unlock()
		return l, nil
	}
	t := p.queue.join(mode, use)
	p.advance()
	p.mu.Unlock()

	ticker := time.NewTicker(p.dialer.tick())
	defer ticker.Stop()
	var blocked bool
	var err error
	for err == nil {
		select {
		case l := <-t.served:
			return l, nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-ticker.C:
			err = p.whyNotWait(t, w)
		}
		if !blocked && p.waitsForClients(use) {
			blocked = true
			w.Memory.Block()
			defer w.Memory.Unblock()
		}
	}
	p.leave(t)
	return nil, err
}

// waitsForClients reports whether a use gets no link until another client gives one up.
// Any other wait is for Redis, to take a dial or to answer a batch, and nobody is dropped for that.
func (p *Pool) waitsForClients(use Use) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	full := p.refusal != nil && !endpoint.IsTimeout(p.refusal)
	return full && (use == Held || p.places[Lent] == 0)
}

func (p *Pool) whyNotWait(t *ticket, w Wait) error {
	if err := p.server.Usable(); err != nil {
		return err
	}
	if t.use == Held && w.Memory.Abandoned(t.joined) {
		return ErrLeft
	}
	p.mu.Lock()
	p.advance()
	moving := p.queue.movedWithin(t, p.dialer.Target.Timeout)
	refusal := p.refusal
	p.mu.Unlock()
	if w.Patient != nil { // It knows whether the client is still there.
		moving = w.Patient()
	}
	if moving || time.Now().Before(w.Deadline) {
		return nil
	}
	return NoneFreeError{refusal}
}

func (p *Pool) leave(t *ticket) {
	p.mu.Lock()
	p.queue.byUse[t.use].Remove(t.element)
	p.advance()
	p.mu.Unlock()
	select {
	case l := <-t.served:
		l.Return()
	default:
	}
}

package waiters

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// pollEvery bounds how late a waiter learns of a change that nobody announced.
const pollEvery = 200 * time.Millisecond

// poll is the questions of one database's first waiters. Its memory serves one round after another.
type poll struct {
	waiters []*waiter
	asked   []call.Call
	calls   []*call.Call
}

// Poll asks for all idle waiters in one pipeline whether a turn is free, until ctx ends. It wakes only those that have reason to try.
func (r *Room) Poll(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	polls := map[int]*poll{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		r.gather(polls)
		for db, p := range polls {
			if len(p.waiters) == 0 {
				delete(polls, db)
			} else {
				p.run(r.up, db)
			}
		}
	}
}

func (r *Room) gather(polls map[int]*poll) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, queue := range r.queues {
		firsts(queue, func(w *waiter) {
			if polls[w.db] == nil {
				polls[w.db] = &poll{}
			}
			polls[w.db].waiters = append(polls[w.db].waiters, w)
		})
	}
}

func (p *poll) run(up *upstream.Upstream, db int) {
	p.asked = p.asked[:0]
	p.calls = p.calls[:0]
	for _, w := range p.waiters {
		p.asked = append(p.asked, w.lookout.Ask(up.Now))
	}
	for i := range p.asked {
		p.calls = append(p.calls, &p.asked[i])
	}
	up.Do(upstream.Mode{DB: db}, p.calls...)
	for i, w := range p.waiters {
		// After a failure it is for the waiter's own try to sit out a stall, or to give its error.
		if !w.lookout.Busy(p.calls[i]) {
			nudge(w.wake)
		}
	}
	clear(p.waiters)
	p.waiters = p.waiters[:0]
}

package waiters

import (
	"context"
	"slices"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

const (
	// pollEvery bounds how late a waiter learns of a change that nobody announced.
	pollEvery = 200 * time.Millisecond
	// stalledAfter is a gap between polls in which Redis may have taken this sidecar's waiters for dead.
	stalledAfter = 3 * pollEvery
	// keysAtOnce keeps one question short.
	keysAtOnce = 256
)

// Poll asks for all idle waiters together whether a turn is free, until ctx ends. It wakes only those that have reason to try.
func (r *Room) Poll(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		stalled := time.Since(last) > stalledAfter
		last = time.Now()
		for db, waiters := range r.watchers() {
			if stalled {
				wakeAll(waiters)
				continue
			}
			mode := link.Mode{DB: db}
			if !r.up.Cluster() {
				waiters = r.dropHeld(mode, waiters)
			}
			r.askEach(mode, waiters)
		}
	}
}

func wakeAll(waiters []*waiter) {
	for _, w := range waiters {
		w.wake.Raise()
	}
}

// watchers lists the first waiter of each queue, by database.
func (r *Room) watchers() map[int][]*waiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	byDB := map[int][]*waiter{}
	for _, queue := range r.queues {
		firsts(queue, func(w *waiter) { byDB[w.db] = append(byDB[w.db], w) })
	}
	return byDB
}

// dropHeld leaves out the waiters of which one EXISTS shows that all their keys are still held.
func (r *Room) dropHeld(mode link.Mode, waiters []*waiter) (unsure []*waiter) {
	waiters = slices.DeleteFunc(waiters, func(w *waiter) bool {
		if !w.lookout.ByKey {
			unsure = append(unsure, w)
		}
		return !w.lookout.ByKey
	})
	groups := slices.Collect(slices.Chunk(waiters, keysAtOnce))
	var calls []*call.Call
	for _, group := range groups {
		words := append(make([][]byte, 0, 1+len(group)), []byte("EXISTS"))
		for _, w := range group {
			words = append(words, w.lookout.Key)
		}
		calls = append(calls, &call.Call{Frame: resp.Command(words...), ReadOnly: true})
	}
	r.ask(mode, calls)
	for i, group := range groups {
		if calls[i].Reply.Int() != int64(len(group)) {
			unsure = append(unsure, group...)
		}
	}
	return unsure
}

func (r *Room) askEach(mode link.Mode, waiters []*waiter) {
	calls := make([]*call.Call, len(waiters))
	for i, w := range waiters {
		calls[i] = w.lookout.Ask(r.up.Now)
	}
	r.ask(mode, calls)
	for i, w := range waiters {
		// After a failure it is for the waiter's own try to sit out a stall, or to give its error.
		if !w.lookout.Under(r.table()).Busy(calls[i]) {
			w.wake.Raise()
		}
	}
}

func (r *Room) ask(mode link.Mode, calls []*call.Call) {
	if len(calls) > 0 {
		r.up.Do(mode, calls...)
	}
}

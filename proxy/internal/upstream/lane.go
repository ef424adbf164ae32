package upstream

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"
)

// takeAtMost bounds the calls of one pipeline. A worker that took the whole queue
// would leave the other none, and Redis would idle while the replies are handed out.
const takeAtMost = 256

var errQueued = errors.New("it did not answer earlier commands in time")

// lane carries the calls of many clients to one node in one mode. A client has
// at most one group in it at a time, which bounds the queue and keeps order
// whichever worker takes the group.
type lane struct {
	node *node
	mode Mode

	mu      sync.Mutex
	waiting sync.Cond
	queue   []*group
	closed  bool
}

func (n *node) lane(mode Mode) *lane {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.lanes[mode]
	if l == nil {
		l = &lane{node: n, mode: mode, closed: n.ctx.Err() != nil}
		l.waiting.L = &l.mu
		n.lanes[mode] = l
		context.AfterFunc(n.ctx, l.close)
		// With two workers, Redis runs one pipeline while the replies of the other are handed out.
		for range max(2, min(runtime.GOMAXPROCS(0), 4)) {
			n.up.tasks.Go(l.work)
		}
	}
	return l
}

func (l *lane) submit(g *group) {
	l.mu.Lock()
	closed := l.closed
	if !closed {
		l.queue = append(l.queue, g)
	}
	first := len(l.queue) == 1
	l.mu.Unlock()
	if closed {
		g.turnBack(errRetired)
	} else if first {
		l.waiting.Signal()
	}
}

func (l *lane) close() {
	l.mu.Lock()
	queued := l.queue
	l.closed, l.queue = true, nil
	l.mu.Unlock()
	l.waiting.Broadcast()
	// The workers may be stuck on a master that hangs, and these can go to its successor.
	for _, g := range queued {
		g.turnBack(errRetired)
	}
}

// take waits for groups, and returns none when the lane is closed and empty.
func (l *lane) take(groups []*group) []*group {
	l.mu.Lock()
	for len(l.queue) == 0 && !l.closed {
		l.waiting.Wait()
	}
	l.mu.Unlock()
	// Clients whose commands have already arrived get to queue them. Nothing waits for more to arrive.
	runtime.Gosched()

	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) == 0 && !l.closed {
		l.waiting.Wait()
	}
	n := 0
	for calls := 0; n < len(l.queue) && calls < takeAtMost; n++ {
		calls += len(l.queue[n].jobs)
	}
	groups = append(groups, l.queue[:n]...)
	l.queue = l.queue[:copy(l.queue, l.queue[n:])]
	if len(l.queue) > 0 {
		l.waiting.Signal()
	}
	return groups
}

type worker struct {
	*lane
	link     *link
	unhook   func() bool
	pipeline pipeline
}

func (l *lane) work() {
	w := worker{lane: l}
	defer w.hangUp()
	var groups []*group
	for {
		if groups = l.take(groups[:0]); len(groups) == 0 {
			return
		}
		w.carry(groups)
		clear(groups)
	}
}

func (w *worker) carry(groups []*group) {
	err := w.connect(groups[0].batch.deadline)
	now, calls := time.Now(), 0
	for _, g := range groups {
		switch {
		case err != nil:
			g.turnBack(err)
		case now.After(g.batch.deadline):
			g.turnBack(errQueued)
		default:
			calls += len(g.jobs)
			w.pipeline.enqueue(g.jobs, !w.node.up.keysApart.Load())
		}
	}
	if calls > 0 {
		w.node.up.metrics.BatchSize.Observe(float64(calls))
		if !w.pipeline.run(w.node, w.link) {
			w.hangUp()
		}
	}
}

func (w *worker) connect(deadline time.Time) (err error) {
	if err := w.node.usable(); err != nil {
		w.hangUp()
		return err
	}
	if w.link != nil && !w.link.stale(time.Now()) {
		return nil
	}
	w.hangUp()
	ctx, cancel := context.WithDeadline(w.node.ctx, deadline)
	defer cancel()
	if w.link, err = w.node.dial(ctx, w.mode); err == nil {
		w.unhook = context.AfterFunc(w.node.up.ctx, w.link.close)
	}
	return err
}

func (w *worker) hangUp() {
	if w.link != nil {
		w.unhook()
		w.link.close()
		w.link = nil
	}
}

package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/call"
)

var errNoOwner = errors.New("no master serves this key")

// Route says how a batch is to travel.
type Route struct {
	Mode   Mode
	Caller *Caller
	// Session, if set, carries the batch.
	Session *Session
	// Patient batches sit out a stall of Redis, for as long as their context lasts.
	Patient bool
	ctx     context.Context
}

// Batch sends the calls of one client: Add each, Send, Await each in turn, and Reset. The zero Batch is ready.
type Batch struct {
	Route
	up       *Upstream
	deadline time.Time
	// retries counts the rounds of further tries, and stalls those since the last that got an answer.
	retries, stalls int
	// unhurried is set for a drop-in client's ordinary commands, which wait for a slow Redis as long as it does.
	unhurried bool

	jobs []job
	// awaited is the first job that the client has not been given.
	awaited int
	round   []*job
	groups  []*group
	used    int
	inLanes sync.WaitGroup

	overflow atomic.Pointer[error]
}

// Add queues a call. Calls take effect in this order, on a cluster within each slot.
func (b *Batch) Add(c *call.Call) { b.jobs = append(b.jobs, job{call: c}) }

// Send gives each call its first try.
func (b *Batch) Send(u *Upstream, route Route) {
	if len(b.jobs) > 0 {
		b.begin(u, route)
		b.sendRound()
	}
}

func (b *Batch) begin(u *Upstream, route Route) {
	b.up, b.Route = u, route
	b.deadline = time.Now().Add(u.target.timeout)
	for i := range b.jobs {
		b.round = append(b.round, &b.jobs[i])
	}
	b.unhurried = b.Caller.dropIn() && slices.ContainsFunc(b.round, func(j *job) bool { return j.call.Ordinary })
	u.metrics.LaneDepth.Add(float64(len(b.jobs)))
}

// Await returns when the next call has its Outcome. If the call is Verbatim and its
// reply is large, that reply is returned instead, and must be closed before the next Await.
func (b *Batch) Await() *LargeReply {
	j := &b.jobs[b.awaited]
	for j.state != answered && j.state != failed {
		if j.state != inTransit {
			b.gatherAll()
			b.retry()
			continue
		}
		g := j.group
		if g.own.current() == j {
			if large := g.stream(); large != nil {
				b.awaited++
				return large
			}
		}
		g.gatherNext()
	}
	if j.mends {
		b.mend()
	}
	if j.state == failed {
		j.call.Cause = b.up.forClients(j.call.Cause)
	}
	b.awaited++
	return nil
}

// gatherNext holds the large reply at which g has stopped, and reads on.
func (g *group) gatherNext() {
	if err := g.own.gatherCurrent(true); err != nil {
		g.land(err)
	} else {
		g.readOn()
	}
}

// gatherAll reads every reply that is still on a link, since a retry depends on what became of the later calls.
func (b *Batch) gatherAll() {
	for _, g := range b.groups[:b.used] {
		for g.own != nil {
			g.gatherNext()
		}
	}
}

// Lingered reports whether the calls have taken more than their first tries.
func (b *Batch) Lingered() bool { return b.retries > 0 }

// Overflow reports that a reply was dropped, which leaves its client nothing true to be told.
func (b *Batch) Overflow() error {
	if err := b.overflow.Load(); err != nil {
		return *err
	}
	return nil
}

// Reset forgets the calls, and reclaims the memory of their replies. Those not awaited are given up.
func (b *Batch) Reset() {
	for _, g := range b.groups[:b.used] {
		if g.own != nil {
			g.own.link.close()
			g.land(context.Canceled)
		}
		if g.kept > heavyReplies || (g.largeWrites && g.kept > heavyWrites) {
			b.Caller.noteHeavy()
		}
		g.reset()
	}
	if len(b.jobs) > 0 {
		b.up.metrics.LaneDepth.Sub(float64(len(b.jobs)))
	}
	clear(b.jobs)
	b.jobs, b.round = b.jobs[:0], b.round[:0]
	b.awaited, b.used, b.retries, b.stalls = 0, 0, 0, 0
	b.Route = Route{}
	if b.overflow.Load() != nil {
		b.overflow.Store(nil)
	}
}

// sendRound gives each job of the round one try. It returns when each is finished, or behind a large reply on its own link.
func (b *Batch) sendRound() {
	b.dispatchRound()
	b.collectRound()
}

func (b *Batch) dispatchRound() {
	for _, g := range b.groups[:b.used] {
		g.jobs = g.jobs[:0]
	}
	masters := b.up.masters.Load()
	var g *group
	for _, j := range b.round {
		j.slot = masters.slotOf(j.call.Key)
		j.state = inTransit
		j.node = b.route(masters, j)
		if j.node == nil {
			j.state, j.cause = notRun, errNoOwner
			continue
		}
		if g == nil || g.node != j.node {
			g = b.groupFor(j.node)
		}
		j.group = g
		g.jobs = append(g.jobs, j)
	}
	for _, g := range b.groups[:b.used] {
		if len(g.jobs) > 0 {
			g.send()
		}
	}
}

func (b *Batch) collectRound() {
	b.inLanes.Wait()
	for _, g := range b.groups[:b.used] {
		if g.own != nil {
			g.readOn()
		}
		if b.Caller != nil && slices.ContainsFunc(g.jobs, (*job).mayHaveWritten) {
			b.Caller.noteWrite(g.node, g.runID)
		}
	}
}

func (b *Batch) route(masters *topology, j *job) *node {
	switch {
	case b.pinned():
		return b.Session.route(j)
	case j.target != nil:
		return j.target
	}
	return masters.owner(j.slot, j.call.Addr)
}

func (b *Batch) pinned() bool { return b.Session != nil && b.Session.pinned }

func (b *Batch) groupFor(n *node) *group {
	for _, g := range b.groups[:b.used] {
		if g.node == n {
			return g
		}
	}
	if b.used == len(b.groups) {
		b.groups = append(b.groups, &group{batch: b})
	}
	g := b.groups[b.used]
	g.node = n
	b.used++
	return g
}

func (b *Batch) context() context.Context {
	switch {
	case b.Session != nil:
		return b.Session.ctx
	case b.ctx != nil:
		return b.ctx
	}
	return b.up.ctx
}

// Do sends a few calls outside any batch. Their replies are held whole, and are the caller's to keep.
func (u *Upstream) Do(mode Mode, calls ...*call.Call) { u.do(Route{Mode: mode}, calls...) }

// Go runs a task of calls that nobody waits for. Close does.
func (u *Upstream) Go(task func()) { u.tasks.Go(task) }

func (u *Upstream) do(route Route, calls ...*call.Call) {
	var b Batch
	for _, c := range calls {
		c.Verbatim = false
		b.Add(c)
	}
	b.Send(u, route)
	for range calls {
		b.Await()
	}
	u.metrics.LaneDepth.Sub(float64(len(calls)))
}

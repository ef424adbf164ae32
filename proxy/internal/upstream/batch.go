package upstream

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
)

// Route says how a batch is to travel.
type Route struct {
	Mode   link.Mode
	Caller *Caller
	// Lease, if set, carries the batch.
	Lease *Lease
	// Patience is that of a blocking Lease, or of the Caller's ordinary commands, unless it is given.
	Patience Patience
}

// Batch sends the calls of one client: Add each, Send, Await each in turn, and Reset. The zero Batch is ready.
type Batch struct {
	Route
	// Uncertain is set once a write has been awaited that may still run. Reset leaves it.
	Uncertain bool

	up *Upstream
	// deadline is when upstream.timeout has passed without progress. A patient batch that has sat out a stall has until grace.
	deadline, grace time.Time
	// retries counts the rounds of further tries, and stalls those since the last that got an answer.
	retries, stalls int
	// dropIn is set if a drop-in client has an ordinary command in the batch.
	dropIn bool

	jobs []job
	// awaited is the first job that the client has not been given.
	awaited int
	round   []*job
	groups  []*group
	used    int
	// away counts the groups that other goroutines have.
	away sync.WaitGroup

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
	b.deadline = time.Now().Add(u.Timeout())
	for i := range b.jobs {
		b.round = append(b.round, &b.jobs[i])
	}
	b.grace = time.Time{}
	b.dropIn = b.Caller.Patience() != nil && slices.ContainsFunc(b.round, func(j *job) bool { return j.call.Ordinary })
	switch {
	case b.Lease != nil && b.Lease.blocking:
		b.Patience = Until(b.Lease.ctx)
	case b.dropIn:
		b.Patience = b.Caller.Patience()
	}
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
	if j.followsUp {
		b.up.followUp(b.Mode, j.call)
	}
	if j.state == failed {
		j.call.Cause = b.up.forClients(j.call.Cause)
		b.Uncertain = b.Uncertain || (j.call.Outcome == call.Unknown && !j.call.ReadOnly)
	}
	b.awaited++
	return nil
}

// gatherNext holds the large reply at which g has stopped, and reads on.
func (g *group) gatherNext() {
	if err := g.own.gatherCurrent(); err != nil {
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

// Size returns about the memory that an empty batch keeps for its next use.
func (b *Batch) Size() int {
	size := cap(b.jobs) * jobSize
	for _, g := range b.groups {
		size += cap(g.replies) + cap(g.encoder.buf)
	}
	return size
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
			g.own.link.Close()
			g.land(context.Canceled)
		}
		if g.kept > heavyReplies || g.large {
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
	b.formGroups()
	b.sendGroups()
	b.collectGroups()
}

func (b *Batch) formGroups() {
	for _, g := range b.groups[:b.used] {
		g.jobs = g.jobs[:0]
	}
	masters := b.up.Topology.Map()
	var g *group
	for _, j := range b.round {
		j.slot = masters.SlotOf(j.call.Key)
		j.state = inTransit
		j.master = b.route(masters, j)
		if j.master == nil {
			j.state, j.cause = notRun, topology.ErrNoOwner
			continue
		}
		if g == nil || g.master != j.master {
			g = b.groupFor(j.master)
		}
		j.group = g
		g.jobs = append(g.jobs, j)
	}
}

// sendGroups lets no master wait for another: of the groups that borrow a link, all but one get a goroutine.
func (b *Batch) sendGroups() {
	var last *group
	for _, g := range b.groups[:b.used] {
		if len(g.jobs) == 0 || !g.send() {
			continue
		}
		if last != nil {
			b.away.Go(last.borrow)
		}
		last = g
	}
	if last != nil {
		last.borrow()
	}
}

func (b *Batch) collectGroups() {
	b.away.Wait()
	for _, g := range b.groups[:b.used] {
		if g.own != nil {
			g.readOn()
		}
		if b.Caller != nil && slices.ContainsFunc(g.jobs, (*job).mayHaveWritten) {
			b.Caller.Wrote(g.master, g.runID)
		}
	}
}

func (b *Batch) route(masters *topology.Map, j *job) *master.Master {
	switch {
	case b.pinned():
		return b.Lease.route(j)
	case j.target != nil:
		return j.target
	}
	return masters.Owner(j.slot, j.call.Addr, b.Caller.view())
}

func (b *Batch) pinned() bool { return b.Lease != nil && b.Lease.pinned }

func (b *Batch) groupFor(m *master.Master) *group {
	for _, g := range b.groups[:b.used] {
		if g.master == m {
			return g
		}
	}
	if b.used == len(b.groups) {
		b.groups = append(b.groups, &group{batch: b})
	}
	g := b.groups[b.used]
	g.master = m
	b.used++
	return g
}

func (b *Batch) context() context.Context {
	if b.Lease != nil {
		return b.Lease.ctx
	}
	return b.up.common.Running
}

// Do sends a few calls outside any batch. Their replies are held whole, and are the caller's to keep.
func (u *Upstream) Do(mode link.Mode, calls ...*call.Call) { u.do(Route{Mode: mode}, calls...) }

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

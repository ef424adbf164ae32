package upstream

import (
	"errors"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	// A group with more calls or bytes than this would hold up the small callers on a shared link.
	maxSharedCalls = 128
	maxSharedBytes = 32 << 10
	// A group keeps replies up to maxKept bytes, or maxKeptWhenTight at the memory budget. Past that, only short ones.
	maxKept          = 1 << 20
	maxKeptWhenTight = 32 << 10
	shortReply       = 1 << 10
	// heavyReplies is the bytes of replies to one group from which its client leaves the shared links.
	// It is heavyWrites if they are to writes, which cannot be sent again when many clients' replies break a link together.
	heavyReplies = 128 << 10
	heavyWrites  = 8 << 10
	replyChunk   = 64 << 10
	// inlineWrite is what an idle socket surely takes without waiting.
	inlineWrite = 16 << 10
)

// group is the jobs of one batch for one node, in order. A lane owns it while inLane is set, and otherwise its client does.
type group struct {
	batch      *Batch
	node       *node
	jobs       []*job
	unfinished int
	inLane     bool
	// runID is that of the link which carried the group.
	runID string
	// size is about what the calls take to send.
	size int
	// largeWrites is set if one is a write whose reply may have any size.
	largeWrites bool

	// own is set while the group has a link to itself, whose replies its client reads.
	own     *pipeline
	encoder encoder
	writing sync.WaitGroup

	replies []byte
	// kept is the bytes of all replies, and charged those of the buffers.
	kept, charged int
	// gathered is a large reply, which keep need not copy again.
	gathered []byte
}

func (g *group) leaveLane() {
	if g.inLane {
		g.inLane = false
		g.batch.inLanes.Done()
	}
}

func (g *group) turnBack(cause error) {
	for _, j := range g.jobs {
		j.miss(notRun, cause)
	}
}

// classify picks the lane for g, and reports whether it should rather have a link to itself.
func (g *group) classify() (kind laneKind, apart bool) {
	var writes, largeReads, largeWrites, lostOnce bool
	g.size = 0
	for _, j := range g.jobs {
		c := j.call
		g.size += len(c.Frame) + len(c.Keys.Buf) + len(c.Args.Buf)
		writes = writes || !c.ReadOnly
		largeReads = largeReads || (c.Unbounded && c.ReadOnly) || (c.Transaction != nil && c.Transaction.UnboundedRead)
		largeWrites = largeWrites || (c.Unbounded && !c.ReadOnly)
		lostOnce = lostOnce || j.losses > 0
	}
	g.largeWrites = largeWrites
	switch {
	case g.batch.Patient:
		return patientLane, false
	case largeWrites || (largeReads && writes):
		kind = openLane
	case largeReads:
		kind = readLane
	}
	large := len(g.jobs) > maxSharedCalls || g.size > maxSharedBytes
	heavy := kind != shortLane && g.batch.Caller.heavy()
	// Replies that pass Redis's limit together break the link, and what a write has popped is lost with it.
	atRisk := (largeReads && writes) || (largeWrites && g.node.limitsOutput.Load())
	return kind, large || heavy || lostOnce || atRisk
}

// send starts the group on its way.
func (g *group) send() {
	b := g.batch
	g.unfinished = len(g.jobs)
	if b.Session != nil {
		b.Session.carry(g)
		return
	}
	if err := g.node.usable(); err != nil {
		g.turnBack(err)
		return
	}
	if b.Caller != nil && b.Caller.Tracking != nil {
		g.sendTracked()
		return
	}
	kind, apart := g.classify()
	if apart && !g.node.crowded() {
		l, err := g.node.borrow(b.context(), b.Mode)
		if err == nil {
			g.sendOn(l)
			return
		}
		if !g.node.crowded() {
			g.turnBack(err)
			return
		}
	}
	g.inLane = true
	b.inLanes.Add(1)
	g.node.lane(laneKey{b.Mode, kind, b.unhurried}).submit(g)
}

func (g *group) sendTracked() {
	b := g.batch
	if l, err := b.Caller.Tracking.link(g.node, b.Mode); err != nil {
		g.turnBack(err)
	} else {
		g.sendOn(l)
	}
}

// sendOn writes the group to a link of its own. A long write goes on while the replies are read.
func (g *group) sendOn(l *link) {
	p := newPipeline(g.node, l, g)
	p.afterIdle = p.sentAt.Sub(l.lastUsed) > idleEnough
	g.adopt(p)
	g.encoder.lends = true
	g.encoder.encode(p, 0)
	l.expect(p.size)
	// A failed write shows as a failed read, after any last words of Redis.
	if p.size <= inlineWrite {
		_ = g.encoder.writeTo(l)
	} else {
		g.writing.Go(func() { _ = g.encoder.writeTo(l) })
	}
}

// adopt makes the group's client the reader of p's link.
func (g *group) adopt(p *pipeline) {
	g.own = p
	p.link.timer().outwait = nil
	if g.batch.unhurried {
		p.link.timer().outwait = p.awaited
	}
}

// readOn reads replies from the group's own link until none is left, or the next is large.
func (g *group) readOn() {
	if err := g.own.receive(); !errors.Is(err, errLarge) {
		g.land(err)
	}
}

// land ends the group's use of its own link, which err, if set, has broken.
func (g *group) land(err error) {
	p, l := g.own, g.own.link
	l.timer().outwait = nil
	if err != nil && !l.closed.Load() { // A link that this side closed says nothing of its node.
		g.node.linkBroke(err, p.afterIdle)
	}
	if err != nil || l.spent.Load() {
		l.discard()
	}
	g.writing.Wait()
	if err != nil {
		p.abandon(p.next, l.written.Load(), err)
	}
	l.lastUsed = time.Now()
	if session := g.batch.Session; session != nil {
		session.landed(g)
	} else {
		g.node.giveBack(l)
	}
	g.encoder.reset()
	g.own = nil
	p.recycle()
}

// room returns the size of the largest reply that g would keep.
func (g *group) room() int {
	limit := maxKept
	if g.batch.Caller.account().Tight() {
		limit = maxKeptWhenTight
	}
	return max(limit-g.kept, shortReply)
}

// keep copies a reply out of a link's buffer.
func (g *group) keep(reply resp.Raw) resp.Raw {
	if g.gathered != nil {
		return reply
	}
	g.kept += len(reply)
	if len(reply) > cap(g.replies)-len(g.replies) {
		size := max(len(reply), min(2*cap(g.replies), replyChunk), 256)
		g.replies = make([]byte, 0, size)
		g.charged += size
		g.batch.Caller.account().Charge(size)
	}
	start := len(g.replies)
	g.replies = append(g.replies, reply...)
	return g.replies[start:]
}

func (g *group) reset() {
	g.batch.Caller.account().Release(g.charged)
	g.node = nil
	g.largeWrites = false
	g.kept, g.charged = 0, 0
	g.jobs = g.jobs[:0]
	g.replies = poison.Reset(g.replies)
	if cap(g.replies) > replyChunk {
		g.replies = nil
	}
}

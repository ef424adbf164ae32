package upstream

import (
	"errors"
	"slices"
	"sync"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

const (
	// A group keeps replies up to maxKept bytes, if there is memory for them. Past that, only short ones.
	maxKept    = 1 << 20
	shortReply = 1 << 10
	// heavyReplies is the bytes of replies to one group from which its client's reads leave the shared links.
	heavyReplies = 128 << 10
	replyChunk   = 64 << 10
	// inlineWrite is what an idle socket surely takes without waiting.
	inlineWrite = 16 << 10
)

// group is the jobs of one batch for one master, in order. A lane owns it while inLane is set, and otherwise its client does.
type group struct {
	batch      *Batch
	master     *master.Master
	jobs       []*job
	unfinished int
	inLane     bool
	// lane is the last that it joined, and likely the next.
	lane *lane
	// runID is that of the link which carried the group.
	runID string
	// large is set once a reply has been too large to keep.
	large bool
	// size is about what the calls take to send.
	size int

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
		g.batch.away.Done()
	}
}

func (g *group) turnBack(cause error) {
	for _, j := range g.jobs {
		j.miss(notRun, cause)
	}
}

// send starts the group on its way, unless it reports that the group must borrow a link.
func (g *group) send() (mustBorrow bool) {
	b := g.batch
	g.unfinished = len(g.jobs)
	if b.Lease != nil {
		b.Lease.carry(g)
		return false
	}
	if err := g.master.Usable(); err != nil {
		g.turnBack(err)
		return false
	}
	if tracker := b.Caller.tracker(); tracker != nil {
		g.sendOn(tracker.Link(g.master, b.Mode, b.Patience))
		return false
	}
	var w way
	w, g.size = wayOf(g.jobs)
	if w == ownLink || (b.Caller.heavy() && slices.ContainsFunc(g.jobs, func(j *job) bool { return j.call.Unbounded })) {
		return true
	}
	g.inLane = true
	b.away.Add(1)
	if key := (laneKey{g.master, b.Mode, w, b.Patience != nil}); g.lane == nil || g.lane.laneKey != key {
		g.lane = b.up.lane(key)
	}
	g.lane.submit(g)
	return false
}

// borrow sends the group over a link of its own, and reads its replies. So a lent link never waits for another.
func (g *group) borrow() {
	g.sendOn(g.take(link.Lent))
	if g.own != nil {
		g.readOn()
	}
}

func (g *group) take(use link.Use) (*link.Link, error) {
	b := g.batch
	return g.master.Pool.Take(b.context(), b.Mode, use, link.Wait{Deadline: b.deadline, Patient: b.Patience, Memory: b.Caller.account()})
}

// sendOn writes the group to a link of its own, unless getting that ended in err. A long write goes on while the replies are read.
func (g *group) sendOn(l *link.Link, err error) {
	if err != nil {
		g.turnBack(err)
		return
	}
	p := newPipeline(g.batch.up, g.master, l, g)
	p.idleBefore = l.IdleFor()
	g.adopt(p)
	g.encoder.lends = true
	g.encoder.encode(p, 0)
	l.Expect(p.size)
	// A failed write shows as a failed read, after any last words of Redis.
	switch {
	case p.size > inlineWrite:
		g.writing.Go(func() { _ = g.encoder.writeTo(l) })
	case g.batch.Lease == nil: // The wait ends at the link's next tick, and a Lease may have stopped its timer.
		_ = l.WriteAndAwait(g.encoder.buf)
	default:
		_ = g.encoder.writeTo(l)
	}
}

// adopt makes the group's client the reader of p's link.
func (g *group) adopt(p *pipeline) {
	g.own = p
	p.link.Rests = nil
	p.link.Patient = nil
	if g.batch.Patience != nil {
		p.link.Patient = p.awaited
	}
}

// readOn reads replies from the group's own link until none is left, or the next is large.
func (g *group) readOn() {
	if err := g.own.receive(); errors.Is(err, link.ErrLarge) {
		g.large = true
		g.own.link.Pace()
	} else {
		g.land(err)
	}
}

// land ends the group's use of its own link, which err, if set, has broken.
func (g *group) land(err error) {
	p, l := g.own, g.own.link
	l.Patient = nil
	if err != nil {
		p.noteBroken(err)
	}
	if err != nil || l.Spent() {
		l.Close()
	}
	g.writing.Wait()
	if err != nil {
		p.abandon(l.Written(), err)
	}
	l.Done()
	l.Shrink()
	if lease := g.batch.Lease; lease != nil {
		lease.landed(g)
	} else if !l.HasPushes() {
		l.Return()
	}
	g.encoder.reset()
	g.own = nil
	p.recycle()
}

// fits reports whether the group may keep a reply, of which there will be some copies at once.
func (g *group) fits(size, copies int) bool {
	total := g.kept + size
	return size <= shortReply || total <= memory.Allowance || (total <= maxKept && g.batch.Caller.account().Fits(copies*size))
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
	g.master = nil
	g.large = false
	g.kept, g.charged = 0, 0
	g.jobs = g.jobs[:0]
	g.replies = poison.Reset(g.replies)
	if cap(g.replies) > replyChunk {
		g.replies = nil
	}
}

package upstream

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
)

// state is what is known of a job's last try.
type state uint8

const (
	inTransit state = iota
	answered
	// notRun jobs were never sent.
	notRun
	// turnedAway jobs got an error, in their Reply, which proves that they did not run.
	turnedAway
	// lost jobs were sent and got no reply.
	lost
)

const anySlot = -1

var errNoOwner = errors.New("no master serves this key")

// job is a call on its way.
type job struct {
	call  *call.Call
	group *group
	// slot is what order is kept within: 0 for all calls on a single server.
	slot  int
	state state
	cause error
	// node is where the last try went, and target where a redirect sends the next.
	node, target    *node
	asking, retried bool
	// shared is set when the last try was one call with other keys, so that an ASK may have been about those.
	shared bool
}

// mergeSlot is what jobs must have in common to share a script call.
func (j *job) mergeSlot(acrossKeys bool) int {
	if acrossKeys || j.slot != 0 {
		return j.slot
	}
	return keyslot.Of(j.call.Key)
}

// finish hands j back. Its client may reuse j as soon as the last job of its group is finished.
func (j *job) finish() {
	g := j.group
	g.troubled = g.troubled || j.state != answered
	g.unfinished--
	if g.unfinished == 0 {
		g.batch.running.Done()
	}
}

// group is the jobs of one batch for one node, in order. One goroutine at a time owns it.
type group struct {
	batch      *Batch
	node       *node
	jobs       []*job
	unfinished int
	troubled   bool
	replies    []byte
	kept       int
}

func (g *group) turnBack(cause error) {
	for _, j := range g.jobs {
		j.state, j.cause = notRun, cause
		j.finish()
	}
}

// keep copies a reply out of a link's buffer.
func (g *group) keep(reply resp.Raw) resp.Raw {
	g.kept += len(reply)
	if g.batch.MaxReply > 0 && g.kept > g.batch.MaxReply {
		return nil
	}
	if len(reply) > cap(g.replies)-len(g.replies) {
		g.replies = make([]byte, 0, max(len(reply), min(2*cap(g.replies), 64<<10), 256))
	}
	start := len(g.replies)
	g.replies = append(g.replies, reply...)
	return g.replies[start:]
}

// Batch sends the calls of one client. The zero Batch is ready, and it can be reused after Reset.
type Batch struct {
	// MaxReply, unless 0, bounds the bytes of the replies. Past it they are dropped, and Overflowed says so.
	MaxReply int

	up       *Upstream
	mode     Mode
	session  *Session
	deadline time.Time
	jobs     []job
	round    []*job
	groups   []*group
	used     int
	running  sync.WaitGroup
}

// Add queues a call. Calls take effect in this order, on a cluster within each slot.
func (b *Batch) Add(c *call.Call) { b.jobs = append(b.jobs, job{call: c}) }

// Do sends the calls through the shared lanes, and returns when each has its Reply.
func (b *Batch) Do(u *Upstream, mode Mode) {
	if len(b.jobs) == 0 {
		return
	}
	b.up, b.mode, b.deadline = u, mode, time.Now().Add(u.target.timeout)
	for i := range b.jobs {
		b.round = append(b.round, &b.jobs[i])
	}
	u.metrics.LaneDepth.Add(float64(len(b.jobs)))
	if troubled := b.send(b.round); troubled {
		b.recover()
	}
	u.metrics.LaneDepth.Sub(float64(len(b.jobs)))
}

// Overflowed reports whether replies were dropped because of MaxReply.
func (b *Batch) Overflowed() bool {
	kept := 0
	for _, g := range b.groups[:b.used] {
		kept += g.kept
	}
	return b.MaxReply > 0 && kept > b.MaxReply
}

// Reset forgets the calls, and reclaims the memory of their replies.
func (b *Batch) Reset() {
	for _, g := range b.groups[:b.used] {
		if cap(g.replies) > keptBuffer {
			g.replies = nil
		}
		g.node = nil
		g.replies = poison.Reset(g.replies)
		g.kept = 0
	}
	clear(b.jobs)
	b.jobs, b.round, b.used = b.jobs[:0], b.round[:0], 0
}

// send gives each job one try, and reports whether any went without an answer.
func (b *Batch) send(jobs []*job) (troubled bool) {
	masters := b.up.masters.Load()
	var g *group
	for _, j := range jobs {
		j.slot, j.state = masters.slotOf(j.call.Key), inTransit
		if j.node = b.route(masters, j); j.node == nil {
			j.state, j.cause, troubled = notRun, errNoOwner, true
			continue
		}
		if g == nil || g.node != j.node {
			g = b.groupFor(j.node)
		}
		j.group, g.jobs = g, append(g.jobs, j)
	}
	for _, g := range b.groups[:b.used] {
		g.unfinished = len(g.jobs)
		g.troubled = false
		if g.unfinished == 0 {
			continue
		}
		b.running.Add(1)
		if b.session != nil {
			b.session.carry(g)
		} else if err := g.node.usable(); err != nil {
			g.turnBack(err)
		} else {
			g.node.lane(b.mode).submit(g)
		}
	}
	b.running.Wait()
	for _, g := range b.groups[:b.used] {
		g.jobs, troubled = g.jobs[:0], troubled || g.troubled
	}
	return troubled
}

func (b *Batch) route(masters *topology, j *job) *node {
	switch {
	case b.session != nil && b.session.pinned:
		j.asking = b.session.asked != nil && bytes.Equal(j.call.Key, b.session.asked)
		return b.session.node
	case j.target != nil:
		return j.target
	}
	return masters.owner(j.slot, j.call.Addr)
}

func (b *Batch) groupFor(n *node) *group {
	for _, g := range b.groups[:b.used] {
		if g.node == n {
			return g
		}
	}
	if b.used == len(b.groups) {
		b.groups = append(b.groups, &group{batch: b})
	}
	b.used++
	b.groups[b.used-1].node = n
	return b.groups[b.used-1]
}

// Do sends a few calls outside any batch.
func (u *Upstream) Do(mode Mode, calls ...*call.Call) {
	var b Batch
	for _, c := range calls {
		b.Add(c)
	}
	b.Do(u, mode)
}

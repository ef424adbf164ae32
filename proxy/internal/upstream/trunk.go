package upstream

import (
	"errors"
	"net"
	"slices"
	"sync"

	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

var (
	errUnasked   = errors.New("it sent a reply that nobody had asked for")
	errDisplaced = errors.New("its link was given up for a large reply")
)

// trunk is a link that clients share. Its lane's writer sends pipelines while its own goroutine reads their
// replies, so neither waits for a round trip. It is never paused for one client.
type trunk struct {
	lane *lane
	link *link.Link
	// sending is held during a write, so that whoever ends the trunk can learn how much went out.
	sending sync.Mutex

	// These are under the lane's lock. writes await replies, the oldest first, and are unanswered bytes together.
	writes     []*pipeline
	unanswered int
	// claimed is set while the writer prepares a write.
	claimed, ended bool
}

// startTrunk returns a trunk that is claimed.
func (l *lane) startTrunk(shared *link.Link) *trunk {
	t := &trunk{lane: l, link: shared, claimed: true}
	shared.ExpectMany()
	shared.ExpectNext(0)
	shared.Rests = t.rests
	if l.patient {
		shared.Patient = t.awaited
	}
	l.mu.Lock()
	l.trunk = t
	l.mu.Unlock()
	l.up.Go(t.readLoop)
	return t
}

func (t *trunk) idle() bool { return len(t.writes) == 0 }

func (t *trunk) unfit() bool {
	return t.link.Spent() || t.lane.master.Pool.Starved() || (t.idle() && t.link.Stale())
}

// rests ends a trunk that has nothing to do, if it is retired or the pool wants its link.
func (t *trunk) rests() bool {
	l := t.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	rests := t.idle() && !t.claimed && (l.trunk != t || l.master.Pool.WantsBack(t.link))
	if rests {
		t.end()
	}
	return rests
}

// awaited keeps a silent trunk for as long as a client waits on it. It may have been cut on the way, so it takes no more calls.
func (t *trunk) awaited() bool {
	l := t.lane
	l.mu.Lock()
	t.leaveLane()
	writes := slices.Clone(t.writes)
	l.mu.Unlock()
	return slices.ContainsFunc(writes, (*pipeline).awaited)
}

func (t *trunk) write(groups []*group, e *encoder) {
	l := t.lane
	t.sending.Lock()
	defer t.sending.Unlock()
	l.mu.Lock()
	ahead, ended := t.unanswered, t.ended
	t.claimed = len(groups) > 0
	l.mu.Unlock()
	if ended || len(groups) == 0 {
		for _, g := range groups {
			g.turnBack(net.ErrClosed)
		}
		return
	}
	p := newPipeline(l.up, l.master, t.link, groups...)
	p.holdsAll = l.way == shortLane
	e.encode(p, ahead)
	defer e.reset()
	if t.push(p) {
		_ = e.writeTo(t.link) // A failed write shows as a failed read, after any last words of Redis.
	} else {
		p.abandon(0, net.ErrClosed)
		p.recycle()
	}
}

// push hands a pipeline to the reader, unless the trunk has ended.
func (t *trunk) push(p *pipeline) bool {
	t.lane.mu.Lock()
	defer t.lane.mu.Unlock()
	t.claimed = false
	if t.ended {
		return false
	}
	if t.idle() {
		p.idleBefore = t.link.IdleFor()
		t.link.Expect(p.size)
	}
	t.writes = append(t.writes, p)
	t.unanswered += p.size
	return true
}

func (t *trunk) readLoop() {
	var err error
	for err == nil {
		if err = t.link.Await(); err == nil {
			err = t.receive()
		}
	}
	switch {
	case errors.Is(err, link.ErrResting):
		t.awaitWriter()
		t.link.Return()
	case errors.Is(err, link.ErrLarge):
		t.handOver()
	default:
		if p := t.oldest(); p != nil {
			p.noteBroken(err)
		}
		t.fail(err)
	}
}

// receive reads the replies to the oldest write.
func (t *trunk) receive() error {
	p := t.oldest()
	if p == nil {
		if push, err := t.link.Read(); err != nil || push[0] == '>' {
			return err
		}
		return errUnasked
	}
	if err := p.receive(); err != nil {
		return err
	}
	mayRest := t.pop(p)
	p.recycle()
	if mayRest && t.rests() {
		return link.ErrResting
	}
	return nil
}

func (t *trunk) oldest() *pipeline {
	t.lane.mu.Lock()
	defer t.lane.mu.Unlock()
	if t.idle() {
		return nil
	}
	return t.writes[0]
}

// pop forgets the oldest write, and reports whether there is reason to rest now rather than at a tick.
func (t *trunk) pop(p *pipeline) (mayRest bool) {
	l := t.lane
	l.mu.Lock()
	t.writes = slices.Delete(t.writes, 0, 1)
	t.unanswered -= p.size
	if t.idle() {
		t.link.Done()
		mayRest = l.trunk != t || l.master.Pool.Starved()
	} else {
		next := t.writes[0]
		t.link.ExpectNext(next.start + int64(next.size))
	}
	due := l.mayWrite()
	l.mu.Unlock()
	if due {
		l.ready.Signal()
	}
	return mayRest
}

// leaveLane makes the lane find another trunk. The lane's lock must be held.
func (t *trunk) leaveLane() {
	if l := t.lane; l.trunk == t {
		l.trunk = nil
		l.ready.Signal()
	}
}

// end takes the trunk out of use for good. The lane's lock must be held.
func (t *trunk) end() []*pipeline {
	writes := t.writes
	t.writes = nil
	t.ended = true
	t.leaveLane()
	return writes
}

// awaitWriter returns how much the link has written, once no write is under way.
func (t *trunk) awaitWriter() int64 {
	t.sending.Lock()
	defer t.sending.Unlock()
	return t.link.Written()
}

func (t *trunk) fail(cause error) {
	t.link.Close()
	t.lane.mu.Lock()
	writes := t.end()
	t.lane.mu.Unlock()
	written := t.awaitWriter()
	t.link.Return()
	for _, p := range writes {
		p.abandon(written, cause)
		p.recycle()
	}
}

// handOver gives the link to the client whose large reply is next, so that it can be read at that client's pace.
// If other clients' replies are behind it, all are sent again instead, each on a link of its own. Only reads come here.
func (t *trunk) handOver() {
	l := t.lane
	p := t.oldest()
	g := p.current().group
	g.large = true
	l.mu.Lock()
	alone := len(t.writes) == 1 && !t.claimed && p.isOnlyOf(g) && t.link.Pace()
	if alone {
		t.end()
	}
	l.mu.Unlock()
	if !alone {
		t.fail(errDisplaced)
		return
	}
	t.link.Spend() // The writer may not have returned yet.
	g.adopt(p)
	g.leaveLane()
}

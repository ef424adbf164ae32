package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

var (
	errUnasked   = errors.New("it sent a reply that nobody had asked for")
	errDisplaced = errors.New("its link was given up for a large reply")
)

// trunk is a link that clients share. Its lane's writer sends pipelines while its own goroutine reads their
// replies, so neither waits for a round trip. It is never paused for one client.
type trunk struct {
	lane *lane
	link *link
	// sending is held during a write, so that whoever has closed the link can learn how much went out.
	sending sync.Mutex

	// These are under the lane's lock. writes await replies, the oldest first, and are unanswered bytes together.
	writes     []*pipeline
	unanswered int
	ended      bool
}

func (l *lane) startTrunk(link *link) *trunk {
	t := &trunk{lane: l, link: link}
	link.rest = busyBuffer
	link.due.Store(0)
	life := l.node.up.ctx
	if l.kind == patientLane {
		link.timer().excused = l.node.mayBeStalled
		life = l.node.life()
	}
	if l.unhurried {
		link.timer().outwait = t.outwait
	}
	unhook := context.AfterFunc(life, link.close)
	l.mu.Lock()
	l.trunk = t
	l.mu.Unlock()
	l.node.up.tasks.Go(func() {
		defer unhook()
		t.readLoop()
	})
	return t
}

// outwait keeps a silent trunk for as long as a client waits on it. It may have been cut on the way, so it takes no more calls.
func (t *trunk) outwait() bool {
	l := t.lane
	l.retireTrunk(func(current *trunk) bool { return current == t })
	l.ready.Signal()
	l.mu.Lock()
	writes := slices.Clone(t.writes)
	l.mu.Unlock()
	return slices.ContainsFunc(writes, (*pipeline).awaited)
}

func (t *trunk) idle() bool { return len(t.writes) == 0 }

func (t *trunk) unfit() bool { return t.link.spent.Load() || (t.idle() && t.link.stale(time.Now())) }

// closeIfDone closes a trunk that is out of use, once it has had its last reply.
func (t *trunk) closeIfDone() {
	if t.lane.trunk != t && t.idle() {
		t.link.close()
	}
}

func (t *trunk) write(groups []*group, e *encoder) {
	l := t.lane
	p := newPipeline(l.node, t.link, groups...)
	l.mu.Lock()
	ahead := t.unanswered
	l.mu.Unlock()
	e.encode(p, ahead)
	defer e.reset()

	t.sending.Lock()
	defer t.sending.Unlock()
	l.mu.Lock()
	usable := !t.ended && l.trunk == t
	if usable {
		if t.idle() {
			p.afterIdle = p.sentAt.Sub(t.link.lastUsed) > idleEnough
			t.link.expect(p.size)
		}
		t.writes = append(t.writes, p)
		t.unanswered += p.size
	}
	l.mu.Unlock()
	if !usable {
		p.abandon(0, 0, errLinkClosed)
		p.recycle()
		return
	}
	_ = e.writeTo(t.link) // A failed write shows as a failed read, after any last words of Redis.
}

func (t *trunk) readLoop() {
	for {
		err := t.link.await()
		if err == nil {
			err = t.receive()
		}
		if errors.Is(err, errDisplaced) {
			return
		}
		if err != nil {
			t.fail(err)
			return
		}
	}
}

// receive reads the replies to the oldest write.
func (t *trunk) receive() error {
	p := t.oldest()
	if p == nil {
		if push, err := t.link.read(); err != nil || push[0] == '>' {
			return err
		}
		return errUnasked
	}
	err := p.receive()
	for err != nil && errors.Is(err, errLarge) {
		if t.handOver(p) {
			return errDisplaced
		}
		if err = p.gatherCurrent(false); err == nil {
			err = p.receive()
		}
	}
	if err == nil {
		t.pop(p)
		p.recycle()
	}
	return err
}

func (t *trunk) oldest() *pipeline {
	t.lane.mu.Lock()
	defer t.lane.mu.Unlock()
	if t.idle() {
		return nil
	}
	return t.writes[0]
}

func (t *trunk) pop(p *pipeline) {
	l := t.lane
	l.mu.Lock()
	t.writes = slices.Delete(t.writes, 0, 1)
	t.unanswered -= p.size
	if t.idle() {
		t.link.due.Store(0)
		t.link.lastUsed = time.Now()
		t.closeIfDone()
	} else {
		next := t.writes[0]
		t.link.due.Store(next.start + int64(next.size))
	}
	wake := l.mayWrite()
	l.mu.Unlock()
	if wake {
		l.ready.Signal()
	}
}

// end takes the trunk out of use, and returns its unanswered writes. The lane's lock must be held.
func (t *trunk) end() []*pipeline {
	writes := t.writes
	t.writes = nil
	t.ended = true
	if l := t.lane; l.trunk == t {
		l.trunk = nil
		l.ready.Signal()
	}
	return writes
}

func (t *trunk) fail(cause error) {
	l := t.lane
	// The node must count as down before the writer finds the trunk gone and dials.
	if oldest := t.oldest(); oldest != nil && !t.link.closed.Load() {
		l.node.linkBroke(cause, oldest.afterIdle)
	}
	t.link.discard()
	l.mu.Lock()
	writes := t.end()
	l.mu.Unlock()
	t.sending.Lock()
	written := t.link.written.Load()
	t.sending.Unlock()
	for _, p := range writes {
		p.abandon(p.next, written, cause)
		p.recycle()
	}
}

// handOver gives the link to the client whose large reply is next, so that it can be read at that client's pace.
// What is behind it is sent again, so it does this only if all of that is reads on their first try. Redis may yet
// close the link for those replies, when a part of the large one has been delivered, so a large read is sent again too.
func (t *trunk) handOver(p *pipeline) bool {
	j := p.current()
	g := j.group
	if !j.call.Unbounded {
		return false
	}
	behind := p.next
	for behind < len(p.units) && p.units[behind].isOnlyOf(g) {
		behind++
	}
	l := t.lane
	l.mu.Lock()
	repeatable := allRepeatable(p.units[behind:])
	for _, later := range t.writes[1:] {
		repeatable = repeatable && allRepeatable(later.units)
	}
	if !repeatable {
		l.mu.Unlock()
		return false
	}
	writes := t.end()
	l.mu.Unlock()

	t.link.spent.Store(true)
	followed := behind < len(p.units) || len(writes) > 1
	p.abandon(behind, unlimited, errDisplaced)
	for _, later := range writes[1:] {
		later.abandon(0, unlimited, errDisplaced)
		later.recycle()
	}
	if followed && allRepeatable(p.units[p.next:]) {
		t.link.discard()
		p.abandon(p.next, unlimited, errDisplaced)
		p.recycle()
		return true
	}
	g.adopt(p)
	g.leaveLane()
	return true
}

func (u *unit) isOnlyOf(g *group) bool {
	return !slices.ContainsFunc(u.jobs, func(j *job) bool { return j.group != g })
}

// allRepeatable reports whether losing the units would cost no caller anything but time.
func allRepeatable(units []unit) bool {
	for i := range units {
		for _, j := range units[i].jobs {
			if !j.call.ReadOnly || j.losses > 0 {
				return false
			}
		}
	}
	return true
}

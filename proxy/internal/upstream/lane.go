package upstream

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

const (
	// One write has at most about this many calls and bytes, so that the first replies are handed out while Redis works on the next.
	maxWriteCalls = 160
	maxWriteBytes = 64 << 10
	// With enoughCalls, gathering more would save Redis less time than it spends idle meanwhile.
	enoughCalls = 64
	// A trunk has two writes outstanding, and one more for each writeSpacing of the network's round trip. Calls
	// that find none free gather in the queue and merge, so a busy Redis gets fewer and cheaper commands.
	// A full write has nothing to gain from that, and gets fullWindow more.
	leastWindow  = 2
	mostWindow   = 64
	fullWindow   = 2
	writeSpacing = 250 * time.Microsecond
)

// load is the calls and bytes of some groups.
type load struct{ calls, bytes int }

func (l *load) add(g *group, times int) {
	l.calls += times * len(g.jobs)
	l.bytes += times * g.size
}

func (l *load) fillsAWrite() bool { return l.calls >= maxWriteCalls || l.bytes >= maxWriteBytes }

type laneKey struct {
	master *master.Master
	mode   link.Mode
	way    way
	// patient groups are apart, so that another's timeout costs them no reply.
	patient bool
}

// lane carries the calls of many clients to one master over one trunk at a time. A client
// has at most one group in it, which bounds the queue and keeps the client's order.
type lane struct {
	laneKey
	up *Upstream

	// mu also guards the state of the lane's trunks.
	mu    sync.Mutex
	ready sync.Cond
	queue []*group
	// queued is the load of the queue.
	queued load
	trunk  *trunk
	// writing is set while the writer runs, which it does only as long as there is a trunk or a queue.
	writing, closed bool
}

func (u *Upstream) lane(key laneKey) *lane {
	u.mu.Lock()
	defer u.mu.Unlock()
	l := u.lanes[key]
	if l == nil {
		l = &lane{laneKey: key, up: u}
		l.ready.L = &l.mu
		u.lanes[key] = l
		context.AfterFunc(key.master.Context(), l.close)
	}
	return l
}

func (l *lane) submit(g *group) {
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		g.turnBack(master.ErrRetired)
		return
	}
	l.queue = append(l.queue, g)
	l.queued.add(g, 1)
	if !l.writing {
		l.writing = true
		l.up.Go(l.writeLoop)
	}
	due := l.mayWrite()
	l.mu.Unlock()
	if due {
		l.ready.Signal()
	}
}

func (l *lane) close() {
	l.up.mu.Lock()
	delete(l.up.lanes, l.laneKey)
	l.up.mu.Unlock()
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.ready.Signal()
	// The trunk may be stuck on a master that hangs, and these can go to its successor.
	l.turnBackQueue(master.ErrRetired)
}

func (l *lane) turnBackQueue(cause error) {
	l.mu.Lock()
	queued := l.queue
	l.queue = nil
	l.queued = load{}
	l.mu.Unlock()
	for _, g := range queued {
		g.turnBack(cause)
	}
}

func (l *lane) mayWrite() bool {
	window := min(leastWindow+int(l.master.RoundTrip()/writeSpacing), mostWindow)
	if l.queued.fillsAWrite() {
		window += fullWindow
	}
	return len(l.queue) > 0 && (l.trunk == nil || len(l.trunk.writes) < window)
}

func (l *lane) writeLoop() {
	var e encoder
	var groups []*group
	for l.awaitWork() {
		t, err := l.claimTrunk()
		if err != nil {
			l.turnBackQueue(err)
			continue
		}
		groups = l.take(groups[:0])
		t.write(groups, &e)
		clear(groups)
	}
}

// awaitWork waits for groups and for room on the trunk. It returns false when the writer is to end.
func (l *lane) awaitWork() bool {
	l.mu.Lock()
	for !l.mayWrite() {
		if l.closed {
			l.retireTrunk()
		}
		if l.trunk == nil && len(l.queue) == 0 {
			l.writing = false
			l.mu.Unlock()
			return false
		}
		if l.trunk != nil {
			l.ready.Wait()
		}
	}
	// Clients whose commands have already arrived get to queue them. Nothing waits for more to arrive.
	for before := 0; before < l.queued.calls && l.queued.calls < enoughCalls; {
		before = l.queued.calls
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
	l.mu.Unlock()
	return true
}

// claimTrunk returns the trunk for the next write, which does not rest before that.
func (l *lane) claimTrunk() (*trunk, error) {
	if err := l.master.Usable(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	if l.trunk != nil && l.trunk.unfit() {
		l.retireTrunk()
	}
	t := l.trunk
	if t != nil {
		t.claimed = true
	}
	l.mu.Unlock()
	if t != nil {
		return t, nil
	}
	shared, err := l.master.Pool.Take(l.master.Context(), l.mode, link.Shared, link.Wait{Deadline: time.Now().Add(l.up.Timeout())})
	if err != nil {
		return nil, cmp.Or(l.master.Usable(), err)
	}
	return l.startTrunk(shared), nil
}

// take moves the groups of one write out of the queue. It turns back those whose patience has run out: a waiter that has given up must not win afterwards.
func (l *lane) take(groups []*group) []*group {
	l.mu.Lock()
	var taken load
	n := 0
	for ; n < len(l.queue) && !taken.fillsAWrite(); n++ {
		taken.add(l.queue[n], 1)
		l.queued.add(l.queue[n], -1)
	}
	groups = append(groups, l.queue[:n]...)
	l.queue = slices.Delete(l.queue, 0, n)
	l.mu.Unlock()
	if !l.patient {
		return groups
	}
	now := time.Now()
	return slices.DeleteFunc(groups, func(g *group) bool {
		givenUp := now.After(g.batch.deadline) && !g.batch.Patience()
		if givenUp {
			g.turnBack(context.DeadlineExceeded)
		}
		return givenUp
	})
}

// retireTrunk takes the trunk out of use, if there is one. It rests when its replies are in. The lock must be held.
func (l *lane) retireTrunk() {
	if l.trunk != nil {
		l.trunk.link.Tick()
		l.trunk = nil
	}
}

package upstream

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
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
	// redialPause is how long a lane that could not get a link leans on the others.
	redialPause = time.Second
)

// laneKind keeps calls that can break or hold up a link away from those that cannot.
type laneKind uint8

const (
	// shortLane carries calls whose replies are short.
	shortLane laneKind = iota
	// readLane carries only reads, so all of them can be sent again when one reply is too large.
	readLane
	// openLane carries writes whose replies may have any size.
	openLane
	// patientLane carries the tries of waiters, and sits out a stall.
	patientLane
)

// load is the calls and bytes of some groups.
type load struct{ calls, bytes int }

func (l *load) add(g *group, times int) {
	l.calls += times * len(g.jobs)
	l.bytes += times * g.size
}

func (l *load) fillsAWrite() bool { return l.calls >= maxWriteCalls || l.bytes >= maxWriteBytes }

type laneKey struct {
	mode Mode
	kind laneKind
	// unhurried lanes are apart, so that an own command's timeout costs no ordinary one its reply.
	unhurried bool
}

// lane carries the calls of many clients to one node over one trunk at a time. A client
// has at most one group in it, which bounds the queue and keeps the client's order.
type lane struct {
	laneKey
	node *node

	// mu also guards the state of the lane's trunks.
	mu     sync.Mutex
	ready  sync.Cond
	queue  []*group
	trunk  *trunk
	closed bool
	// queued is the load of the queue.
	queued load

	dialing    sync.Mutex
	failedDial atomic.Pointer[outage]
}

func (n *node) lane(key laneKey) *lane {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.lanes[key]
	if l == nil {
		l = &lane{laneKey: key, node: n, closed: n.ctx.Err() != nil}
		l.ready.L = &l.mu
		n.lanes[key] = l
		context.AfterFunc(n.ctx, l.close)
		n.up.tasks.Go(l.writeLoop)
	}
	return l
}

func (l *lane) submit(g *group) {
	l.mu.Lock()
	closed := l.closed
	if !closed {
		l.queue = append(l.queue, g)
		l.queued.add(g, 1)
	}
	wake := l.mayWrite()
	l.mu.Unlock()
	if closed {
		g.turnBack(errRetired)
	} else if wake {
		l.ready.Signal()
	}
}

func (l *lane) close() {
	l.mu.Lock()
	queued := l.queue
	l.queue = nil
	l.closed = true
	l.mu.Unlock()
	l.ready.Broadcast()
	// The trunk may be stuck on a master that hangs, and these can go to its successor.
	for _, g := range queued {
		g.turnBack(errRetired)
	}
}

func (l *lane) mayWrite() bool {
	window := min(leastWindow+int(l.node.roundTrip()/writeSpacing), mostWindow)
	if l.queued.fillsAWrite() {
		window += fullWindow
	}
	return len(l.queue) > 0 && (l.trunk == nil || len(l.trunk.writes) < window)
}

// take waits for groups and for room on the trunk. It returns none when the lane is closed.
func (l *lane) take(groups []*group) []*group {
	l.mu.Lock()
	for !l.closed && !l.mayWrite() {
		l.ready.Wait()
	}
	few := l.queued.calls < enoughCalls
	l.mu.Unlock()
	if few {
		// Clients whose commands have already arrived get to queue them. Nothing waits for more to arrive.
		runtime.Gosched()
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	var taken load
	n := 0
	for ; n < len(l.queue) && !taken.fillsAWrite(); n++ {
		taken.add(l.queue[n], 1)
		l.queued.add(l.queue[n], -1)
	}
	groups = append(groups, l.queue[:n]...)
	l.queue = l.queue[:copy(l.queue, l.queue[n:])]
	return groups
}

func (l *lane) writeLoop() {
	var e encoder
	var groups []*group
	for {
		groups = l.take(groups[:0])
		if len(groups) == 0 {
			break
		}
		l.carry(groups, &e)
		clear(groups)
	}
	l.dialing.Lock()
	defer l.dialing.Unlock()
	l.retireTrunk(func(*trunk) bool { return true })
}

func (l *lane) carry(groups []*group, e *encoder) {
	t, err := l.connect()
	if err != nil {
		l.passOn(groups, err)
		return
	}
	// A waiter that has given up must not win afterwards.
	wanted := groups[:0]
	for _, g := range groups {
		if ctx := g.batch.ctx; ctx != nil && ctx.Err() != nil {
			g.turnBack(context.DeadlineExceeded)
		} else {
			wanted = append(wanted, g)
		}
	}
	if len(wanted) > 0 {
		t.write(wanted, e)
	}
}

// passOn gives groups to a lane that has a link: a Redis at its maxclients refuses new ones, and still serves the open ones.
func (l *lane) passOn(groups []*group, cause error) {
	var other *lane
	if l.node.usable() == nil && !isTimeout(cause) {
		other = l.node.connectedLane(l.mode)
	}
	for _, g := range groups {
		if other != nil {
			other.submit(g)
		} else {
			g.turnBack(cause)
		}
	}
}

// connect returns the trunk for the writer's next write.
func (l *lane) connect() (*trunk, error) {
	if err := l.node.usable(); err != nil {
		return nil, err
	}
	if t := l.retireTrunk((*trunk).unfit); t != nil {
		return t, nil
	}
	if err := l.justFailed(); err != nil && l.node.connectedLane(l.mode) != nil {
		return nil, err
	}
	return l.dial()
}

// justFailed returns the error of a dial within the last redialPause.
func (l *lane) justFailed() error {
	if failed := l.failedDial.Load(); failed != nil && time.Since(failed.since) < redialPause {
		return failed.cause
	}
	return nil
}

// warm gives the lane a trunk if it can, from any goroutine.
func (l *lane) warm() {
	if l.current() == nil && l.justFailed() == nil {
		_, _ = l.dial() // Its writer reports the cause to whoever needs the lane.
	}
}

func (l *lane) current() *trunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.trunk
}

func (l *lane) dial() (*trunk, error) {
	failedBefore := l.failedDial.Load()
	l.dialing.Lock()
	defer l.dialing.Unlock()
	if t := l.current(); t != nil {
		return t, nil
	}
	if err := l.node.usable(); err != nil {
		return nil, err
	}
	if failed := l.failedDial.Load(); failed != failedBefore && failed.cause != nil { // Those that waited for one dial share its fate.
		return nil, failed.cause
	}
	link, err := l.node.dial(l.node.ctx, l.mode)
	if err != nil {
		l.failedDial.Store(&outage{time.Now(), err})
		return nil, err
	}
	return l.startTrunk(link), nil
}

// retireTrunk takes the trunk out of use if it meets a condition, and otherwise returns it.
func (l *lane) retireTrunk(when func(*trunk) bool) *trunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.trunk; t != nil && when(t) {
		l.trunk = nil
		t.closeIfDone()
	}
	return l.trunk
}

package upstream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// idleEnough is the idle time after which a broken link is taken to have been cut on the way.
const idleEnough = time.Second

var (
	errRetired    = errors.New("it is no longer a master")
	errLinkClosed = errors.New("the connection was closed")
)

// node is one Redis master.
type node struct {
	up     *Upstream
	addr   string
	ctx    context.Context
	retire context.CancelFunc
	// process ends on evidence that the server is gone or replaced, which a silence is not. uptime ends at each outage.
	process, uptime epoch
	health          health
	probed
	role
	// outOfMemory is set while Redis refuses to queue commands in MULTI.
	outOfMemory atomic.Bool
	// redirected is when a redirect last named the node, which keeps one that owns no slot yet.
	redirected atomic.Int64
	// refusedLink is when a link for one client last could not be had, in nanoseconds since 1970.
	refusedLink atomic.Int64
	// woke is when a link last had a reply during an outage, in the same unit.
	woke atomic.Int64

	defaultInfo, allInfo inquiries

	mu    sync.Mutex
	lanes map[laneKey]*lane
	idle  []*link
}

func (u *Upstream) newNode(addr string) *node {
	n := &node{up: u, addr: addr, lanes: map[laneKey]*lane{}}
	n.ctx, n.retire = context.WithCancel(u.ctx)
	n.process.renew(n.ctx)
	n.uptime.renew(n.ctx)
	n.kick = newSignal()
	n.known, n.markKnown = context.WithCancel(n.ctx)
	u.tasks.Go((&prober{node: n}).run)
	return n
}

// life ends when links that wait without a timeout are to be given up.
func (n *node) life() context.Context { return n.process.context() }

// alive reports whether a call should wait for the node, and not fail at once.
func (n *node) alive() bool {
	timeout := n.up.target.timeout
	justWoke := time.Since(time.Unix(0, n.woke.Load())) < timeout
	return n.ctx.Err() == nil && (justWoke || !n.health.hopeless(timeout))
}

// noteReply is for any bytes from the node, which may be nil. At the end of a stall, a worker gets its job and answers before a probe is through.
func (n *node) noteReply() {
	if n != nil && n.health.Load() != nil {
		n.woke.Store(time.Now().UnixNano())
	}
}

// usable says why nothing should be sent to n now.
func (n *node) usable() error {
	if n.ctx.Err() != nil {
		return errRetired
	}
	if o := n.health.Load(); o != nil {
		return o.cause
	}
	return nil
}

// stalled reports a node that is silent, and not known to be gone.
func (n *node) stalled() bool { return isTimeout(n.usable()) }

// mayBeStalled reports whether a link's silence may be the whole node's. It asks for a probe, so that its next answer is fresh.
func (n *node) mayBeStalled() bool {
	defer n.kick.raise()
	return n.probing.Load() || n.health.Load() != nil
}

func (n *node) markDown(cause error) {
	if n.ctx.Err() == nil && n.health.fail(cause) {
		n.uptime.renew(n.ctx)
		n.up.log.Warn("upstream is down", "node", n.addr, "cause", cause)
		n.up.metrics.UpstreamUp.WithLabelValues(n.addr).Set(0)
		n.kick.raise()
		n.up.lookAgain.raise()
	}
}

// linkBroke takes note of a link that broke while it awaited replies.
func (n *node) linkBroke(cause error, afterIdle bool) {
	n.up.metrics.UpstreamErrors.WithLabelValues("link").Inc()
	n.up.lookAgain.raise()
	if isTimeout(cause) {
		n.markDown(cause)
		n.interruptProbe()
	}
	// Whatever cut this link has probably cut the other idle ones, and each would cost a caller its timeout.
	if isTimeout(cause) || afterIdle {
		n.closeIdle(0)
		for _, l := range n.allLanes() {
			l.retireTrunk((*trunk).idle)
		}
	}
}

func (n *node) dial(ctx context.Context, mode Mode) (*link, error) {
	l, err := n.connect(ctx, mode)
	if err != nil {
		// The probe decides: a server at its maxclients refuses new links, and still serves the open ones.
		n.kick.raise()
		return nil, err
	}
	l.timer().node = n
	n.noteDialledRole(l.hello)
	n.awaitRecognition(ctx, l)
	return l, nil
}

// awaitRecognition holds back a link to a new process until the probe has ended the old one's life, which would close it too.
// The probe decides, since a balancer may have several processes behind one address.
func (n *node) awaitRecognition(ctx context.Context, l *link) {
	const probes = 2 // The first may have begun before the change.
	last := n.probes.Load() + probes
	deadline := time.Now().Add(n.up.target.timeout / 4)
	for n.isNewProcess(l) && n.probes.Load() < last && ctx.Err() == nil && time.Now().Before(deadline) {
		n.kick.raise()
		sleep(ctx, time.Millisecond)
	}
}

func (n *node) isNewProcess(l *link) bool {
	known := n.runID.Load()
	return known != nil && l.runID != "" && *known != l.runID
}

func (n *node) connect(ctx context.Context, mode Mode) (*link, error) {
	l, err := n.up.dial(ctx, n.addr, mode)
	if err == nil {
		err = l.identify(ctx)
	}
	if err != nil {
		n.up.metrics.UpstreamErrors.WithLabelValues("dial").Inc()
		return nil, err
	}
	return l, nil
}

func (n *node) allLanes() []*lane {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.lanes))
}

// connectedLane returns a lane of a mode that has a link, or nil. The lane for short replies is the last to be burdened.
func (n *node) connectedLane(mode Mode) (found *lane) {
	for _, l := range n.allLanes() {
		if l.mode == mode && l.current() != nil && (found == nil || found.kind == shortLane || found.kind == patientLane) {
			found = l
		}
	}
	return found
}

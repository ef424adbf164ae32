package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
)

const (
	probeEvery = 500 * time.Millisecond
	// hurriedEvery is the pace of probes and look-ups while something is wrong.
	hurriedEvery = 50 * time.Millisecond
	maxIdleLinks = 256
	idleLinkLife = 30 * time.Second
)

var (
	errRetired = errors.New("it is no longer a master")
	probeFrame = slices.Concat(resp.Command("PING"), timeFrame)
)

// outage is a time during which Redis cannot be reached.
type outage struct {
	since time.Time
	cause error
}

// health is nil while all is well.
type health struct{ atomic.Pointer[outage] }

// fail records a failure, and reports whether it begins an outage.
func (h *health) fail(cause error) bool {
	now := &outage{time.Now(), cause}
	before := h.Load()
	if before != nil {
		now.since = before.since
	}
	h.Store(now)
	return before == nil
}

// hopeless reports an outage that has outlasted the timeout: callers then fail at once instead of waiting it out.
func (h *health) hopeless(timeout time.Duration) bool {
	o := h.Load()
	return o != nil && time.Since(o.since) > timeout
}

// node is one Redis master.
type node struct {
	up     *Upstream
	addr   string
	ctx    context.Context
	retire context.CancelFunc
	kick   signal
	// probed ends with the first probe, however that goes.
	probed     context.Context
	markProbed context.CancelFunc

	health health
	// busy holds the error of a node that answers but does not serve, such as LOADING.
	busy        atomic.Pointer[string]
	clockAhead  atomic.Int64
	timeRefused atomic.Bool
	// redirected is when a redirect last named the node, which keeps one that owns no slot yet.
	redirected atomic.Int64

	mu    sync.Mutex
	lanes map[Mode]*lane
	idle  []*link
}

func (u *Upstream) newNode(addr string) *node {
	n := &node{up: u, addr: addr, kick: newSignal(), lanes: map[Mode]*lane{}}
	n.ctx, n.retire = context.WithCancel(u.ctx)
	n.probed, n.markProbed = context.WithCancel(n.ctx)
	u.tasks.Go(n.watch)
	return n
}

func (n *node) alive() bool { return n.ctx.Err() == nil && !n.health.hopeless(n.up.target.timeout) }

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

func (n *node) markDown(cause error) {
	if n.ctx.Err() == nil && n.health.fail(cause) {
		n.up.log.Warn("upstream is down", "node", n.addr, "cause", cause)
		n.up.metrics.UpstreamUp.WithLabelValues(n.addr).Set(0)
		n.kick.raise()
		n.up.lookAgain.raise()
	}
}

func (n *node) dial(ctx context.Context, mode Mode) (*link, error) {
	l, err := n.up.target.dial(ctx, n.addr, mode)
	if err != nil {
		n.up.metrics.UpstreamErrors.WithLabelValues("dial").Inc()
		// The probe decides: a server at its maxclients refuses new links, and still serves the open ones.
		n.kick.raise()
	}
	return l, err
}

// watch probes the node until it is retired. Only a probe ends an outage, so
// callers never queue behind dials to a dead server.
func (n *node) watch() {
	var probe *link
	for first := true; n.ctx.Err() == nil; first = false {
		var err error
		if probe != nil && probe.stale(time.Now()) {
			probe.close()
			probe = nil
			n.up.learnAgain.raise()
		}
		if probe == nil {
			if probe, err = n.up.target.dial(n.ctx, n.addr, Mode{}); err != nil {
				n.up.metrics.UpstreamErrors.WithLabelValues("dial").Inc()
				n.markDown(err)
			}
		}
		if err == nil {
			if err = n.probe(probe); err != nil {
				probe.close()
				probe = nil
				n.markDown(err)
			}
		}
		pause := hurriedEvery
		if err == nil {
			pause = probeEvery
			if n.health.Swap(nil) != nil || first {
				n.up.log.Info("upstream is up", "node", n.addr)
				n.up.metrics.UpstreamUp.WithLabelValues(n.addr).Set(1)
				n.up.learnAgain.raise()
			}
		}
		n.markProbed()
		n.closeIdle(idleLinkLife)
		n.kick.wait(n.ctx, pause)
	}
	if probe != nil {
		probe.close()
	}
	n.closeIdle(0)
	n.up.metrics.UpstreamUp.DeleteLabelValues(n.addr)
}

func (n *node) probe(l *link) error {
	defer context.AfterFunc(n.ctx, l.close)()
	sent := time.Now()
	pong, err := l.ask(probeFrame)
	if err != nil {
		return err
	}
	switch text := string(pong.Text()); string(pong.Word()) {
	case "LOADING", "BUSY", "MASTERDOWN":
		n.busy.Store(&text)
	default:
		n.busy.Store(nil)
	}
	clock, err := l.read()
	if err != nil {
		return err
	}
	if !clock.IsError() {
		n.clockAhead.Store(int64(time.UnixMicro(clock.Micros()).Sub(sent.Add(time.Since(sent) / 2))))
	}
	word := string(clock.Word())
	n.timeRefused.Store(word == "NOPERM" || word == "ERR")
	return nil
}

// borrow returns a link for one client's own use.
func (n *node) borrow(ctx context.Context, mode Mode) (*link, error) {
	if err := n.usable(); err != nil {
		return nil, err
	}
	for {
		var l *link
		n.mu.Lock()
		if last := len(n.idle) - 1; last >= 0 {
			l, n.idle = n.idle[last], n.idle[:last]
		}
		n.mu.Unlock()
		if l == nil {
			return n.dial(ctx, mode)
		}
		if !l.stale(time.Now()) {
			return l, nil
		}
		l.close()
	}
}

// giveBack takes a link that has no state left on it.
func (n *node) giveBack(l *link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil || len(n.idle) == maxIdleLinks {
		l.close()
		return
	}
	n.idle = append(n.idle, l)
}

func (n *node) closeIdle(age time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.idle = slices.DeleteFunc(n.idle, func(l *link) bool {
		old := time.Since(l.lastUsed) >= age
		if old {
			l.close()
		}
		return old
	})
}

// signal wakes a goroutine early from a pause.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) wait(ctx context.Context, pause time.Duration) {
	select {
	case <-s:
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

func sleep(ctx context.Context, pause time.Duration) { signal(nil).wait(ctx, pause) }

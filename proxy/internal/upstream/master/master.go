// Package master is one master of the upstream: its links, its health, and what its probes have found.
package master

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

const (
	// HurriedEvery is the pace of probes and look-ups while something is wrong.
	HurriedEvery = 50 * time.Millisecond
	// idleEnough is the idle time after which a broken link is taken to have been cut on the way.
	idleEnough = time.Second
	// warnEvery spaces out the warnings that Redis is full.
	warnEvery = time.Minute
)

// ErrRetired is why a server that has been replaced gets no calls.
var ErrRetired = errors.New("it is no longer a master")

// Common is what all masters of a sidecar share.
type Common struct {
	link.Dialer
	Metrics *metrics.Metrics
	// Natives are the commands to look for, and SampleKey a key like those that they will use.
	Natives   []*call.Native
	SampleKey string
	// LookAgain is raised when the masters may have changed, and LearnAgain when what they say of themselves may have.
	LookAgain, LearnAgain wake.Signal
	Tasks                 sync.WaitGroup
}

// Master is one server at a time, under one address.
type Master struct {
	Addr string
	Pool *link.Pool
	Traits

	common *Common
	ctx    context.Context
	retire context.CancelFunc
	// life ends on evidence that the server is gone or replaced, which a silence is not.
	life   wake.Epoch
	health Health
	// woke is when a link last had a reply during an outage, and warned when the log last said that Redis is full, in nanoseconds since 1970.
	woke, warned atomic.Int64
	probes
	role
	name
}

// New returns a master that is watched until it is retired.
func New(common *Common, addr string) *Master {
	m := &Master{Addr: addr, common: common}
	m.Pool = link.NewPool(m, &common.Dialer)
	m.ctx, m.retire = context.WithCancel(common.Running)
	m.life.Renew(m.ctx)
	m.probeNow = wake.NewSignal()
	m.resolveNow = wake.NewSignal()
	m.known, m.markKnown = context.WithCancel(m.ctx)
	common.Tasks.Go((&prober{Master: m}).run)
	common.Tasks.Go(m.followName)
	common.Tasks.Go(func() { m.Pool.Run(m.ctx) })
	return m
}

// Retire ends the master's use. Calls that are with it may finish.
func (m *Master) Retire() { m.retire() }

// Context ends when the master is retired.
func (m *Master) Context() context.Context { return m.ctx }

// Life ends when links that wait without a timeout are to be given up.
func (m *Master) Life() context.Context { return m.life.Context() }

// endLife has all links move to whichever server is there now.
func (m *Master) endLife() {
	m.life.Renew(m.ctx)
	m.Pool.Renew()
}

// Usable says why nothing should be sent to m now.
func (m *Master) Usable() error {
	if m.ctx.Err() != nil {
		return ErrRetired
	}
	return m.health.Err()
}

// Live returns those of the masters that are usable.
func Live(masters []*Master) []*Master {
	return slices.DeleteFunc(slices.Clone(masters), func(m *Master) bool { return m.Usable() != nil })
}

// Stalled reports a master that is silent, and not known to be gone.
func (m *Master) Stalled() bool { return endpoint.IsTimeout(m.Usable()) }

// Alive reports whether a call should wait for the master, and not fail at once.
func (m *Master) Alive() bool {
	timeout := m.common.Target.Timeout
	justWoke := time.Since(time.Unix(0, m.woke.Load())) < timeout
	return m.ctx.Err() == nil && (justWoke || !m.health.DownFor(timeout))
}

// NoteReply implements link.Server. At the end of a stall, a worker gets its job and answers before a probe is through.
func (m *Master) NoteReply() {
	if m.health.Err() != nil {
		m.woke.Store(time.Now().UnixNano())
	}
}

// Doubt has the master probed, and the masters looked up, without delay.
func (m *Master) Doubt() {
	m.probeNow.Raise()
	m.common.LookAgain.Raise()
}

// LinkBroke takes note of a link that broke while it awaited the replies to a write, before which it had been idle
// for some time. Whether the master is down is for the probe to say: Redis may only have paused that write.
func (m *Master) LinkBroke(cause error, sentAt time.Time, idleBefore time.Duration) {
	m.common.Metrics.UpstreamErrors.WithLabelValues("link").Inc()
	m.Doubt()
	if endpoint.IsTimeout(cause) || idleBefore > idleEnough {
		m.Pool.Distrust(time.Since(sentAt))
	}
}

// Dial implements link.Server. It goes where the probe has gone.
func (m *Master) Dial() (*link.Link, error) {
	<-m.known.Done()
	if err := m.Usable(); err != nil {
		return nil, err
	}
	l, err := m.connect(m.pinned())
	if err != nil {
		m.noteRefusal(err)
		return nil, err
	}
	m.noteDialledRole(l.Hello)
	m.awaitRecognition(l)
	l.Life = m.Life()
	return l, nil
}

func (m *Master) connect(at string) (*link.Link, error) {
	l, err := m.common.Dial(m.ctx, m.Addr, at)
	if err != nil {
		m.common.Metrics.UpstreamErrors.WithLabelValues("dial").Inc()
	}
	return l, err
}

// noteRefusal leaves the verdict to the probe: a server that refuses new links may still serve the open ones.
func (m *Master) noteRefusal(err error) {
	if !isFull(err) {
		m.probeNow.Raise()
		return
	}
	if last := m.warned.Load(); time.Since(time.Unix(0, last)) > warnEvery && m.warned.CompareAndSwap(last, time.Now().UnixNano()) {
		m.common.Log.Warn("Redis is at its maxclients, so commands take turns with the open connections", "node", m.Addr)
	}
}

func isFull(err error) bool {
	refusal, ok := errors.AsType[*endpoint.Refusal](err)
	return ok && refusal.Full()
}

// awaitRecognition holds back a link to a new process until the probe has ended the old one's life, which would close it too.
// The probe decides, since a balancer may have several processes behind one address.
func (m *Master) awaitRecognition(l *link.Link) {
	const probes = 2 // The first may have begun before the change.
	last := m.probed.Load() + probes
	deadline := time.Now().Add(m.common.Target.Timeout / 4)
	for m.isOtherProcess(l) && m.probed.Load() < last && m.ctx.Err() == nil && time.Now().Before(deadline) {
		m.probeNow.Raise()
		wake.Sleep(m.ctx, time.Millisecond)
	}
}

func (m *Master) isOtherProcess(l *link.Link) bool {
	known := m.RunID()
	return known != "" && l.RunID != "" && known != l.RunID
}

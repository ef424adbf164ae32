package master

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

const probeEvery = 500 * time.Millisecond

// Redis never pauses these, so a pause of writes is no outage.
var probeFrame = slices.Concat(resp.Command("PING"), resp.Command("TIME"), resp.Command("HELLO", "2"))

// probes is how others reach a master's prober.
type probes struct {
	probeNow wake.Signal
	// known ends with the first probe, however that goes.
	known     context.Context
	markKnown context.CancelFunc
	probed    atomic.Int64
	probeLink atomic.Pointer[link.Link]
}

// AwaitProbe returns when the first probe is over.
func (p *probes) AwaitProbe() { <-p.known.Done() }

// restartProbe has a probe made at once, on a new link.
func (p *probes) restartProbe() {
	if l := p.probeLink.Load(); l != nil {
		l.Close()
	}
	p.probeNow.Raise()
}

// prober watches one master until it is retired. Only a probe begins or ends an outage, so callers never queue behind dials to a dead server.
type prober struct {
	*Master
	link *link.Link
	// latencies are the latest round trips, of which the shortest had the least wait inside Redis.
	latencies []time.Duration
}

func (p *prober) run() {
	for first := true; p.ctx.Err() == nil; first = false {
		err := p.probe()
		if err != nil && p.link != nil && p.link.Closed() {
			p.hangUp() // It was restarted, which says nothing of the server.
			continue
		}
		pause := probeEvery
		if err != nil {
			p.hangUp()
			p.markDown(err)
			pause = HurriedEvery
			if endpoint.IsTimeout(err) { // A stalled server always has a probe to answer when it wakes.
				pause = 0
			}
		} else if p.health.Recover() || first {
			p.markUp()
		}
		p.probed.Add(1)
		p.markKnown()
		p.probeNow.Wait(p.ctx, pause)
	}
	p.hangUp()
	p.common.Metrics.UpstreamUp.DeleteLabelValues(p.Addr)
	p.common.Metrics.UpstreamReplica.DeleteLabelValues(p.Addr)
}

func (p *prober) markDown(cause error) {
	if p.ctx.Err() != nil {
		return
	}
	if p.health.Fail(cause) {
		p.common.Log.Warn("upstream is down", "node", p.Addr, "cause", cause)
		p.common.Metrics.UpstreamUp.WithLabelValues(p.Addr).Set(0)
		p.common.LookAgain.Raise()
		p.resolveNow.Raise()
	}
	// Idle links may have been cut like the probe's, or have the place that it needs.
	if endpoint.IsTimeout(cause) || isFull(cause) {
		p.Pool.Distrust(0)
	}
}

func (p *prober) markUp() {
	p.Pool.Resume()
	p.common.Log.Info("upstream is up", "node", p.Addr)
	p.common.Metrics.UpstreamUp.WithLabelValues(p.Addr).Set(1)
	p.common.LearnAgain.Raise()
}

func (p *prober) hangUp() {
	if p.link != nil {
		p.link.Discard()
		p.link = nil
	}
}

func (p *prober) probe() (err error) {
	if p.link != nil && (p.link.Stale() || p.unpinned.Load()) {
		p.hangUp()
		p.common.LearnAgain.Raise()
	}
	isNew := p.link == nil
	if isNew {
		if err := p.open(); err != nil {
			return err
		}
	}
	defer p.link.Recover(&err)
	defer context.AfterFunc(p.ctx, p.link.Close)()
	if isNew {
		err = p.learnTraits()
	}
	if err == nil {
		err = p.findWithheld(isNew)
	}
	if err == nil && p.OutOfMemory.Load() {
		err = p.tryQueuing()
	}
	if err != nil {
		return err
	}
	return p.ping()
}

func (p *prober) open() (err error) {
	at := p.pinned()
	if p.unpinned.Load() {
		at = ""
	}
	if p.link, err = p.connect(at); err == nil {
		p.probeLink.Store(p.link)
		p.adopt(p.link)
		return nil
	}
	if endpoint.ProvesGone(err) {
		p.endLife()
	}
	// The name may have another address that takes connections.
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		p.unpinned.Store(true)
	}
	return err
}

func (p *prober) ping() error {
	sent := time.Now()
	pong, err := p.link.Ask(probeFrame)
	if err != nil {
		return err
	}
	switch text := string(pong.Text()); string(pong.Word()) {
	case "LOADING", "BUSY", "MASTERDOWN":
		p.busy.Store(&text)
	default:
		p.busy.Store(nil)
	}
	clock, err := p.link.Read()
	if err != nil {
		return err
	}
	took := time.Since(sent)
	if !clock.IsError() {
		p.clockAhead.Store(int64(time.UnixMicro(clock.Micros()).Sub(sent.Add(took / 2))))
	}
	p.note(&p.TimeRefused, refusedForGood(clock), withoutTime, clock)
	p.noteLatency(took)
	hello, err := p.link.Read()
	if err == nil {
		p.noteRole(hello)
	}
	return err
}

func (p *prober) noteLatency(took time.Duration) {
	const remembered = 120
	p.common.Metrics.Pings.Observe(took, 1)
	p.latencies = append(p.latencies[max(len(p.latencies)-remembered, 0):], took)
	p.leastLatency.Store(int64(slices.Min(p.latencies)))
}

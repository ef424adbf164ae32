package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	probeEvery = 500 * time.Millisecond
	// hurriedEvery is the pace of probes and look-ups while something is wrong.
	hurriedEvery = 50 * time.Millisecond
	// evictingMajor is the first major version that may evict a script which came by EVAL.
	evictingMajor = 7
)

var (
	probeFrame = slices.Concat(resp.Command("PING"), timeFrame, resp.Command("HELLO", "2"))
	queueFrame = slices.Concat(multiFrame, timeFrame, resp.Command("DISCARD"))
)

// probed is what the probes of a node have found.
type probed struct {
	kick signal
	// known ends with the first probe, however that goes.
	known     context.Context
	markKnown context.CancelFunc
	probing   atomic.Bool
	probes    atomic.Int64
	probeLink atomic.Pointer[link]
	// runID is nil until INFO has told it.
	runID atomic.Pointer[string]

	// busy holds the error of a node that answers but does not serve, such as LOADING.
	busy                     atomic.Pointer[string]
	clockAhead, leastLatency atomic.Int64
	timeRefused              atomic.Bool
	// natives are those of Upstream.Natives that this server runs.
	natives atomic.Pointer[[]*call.Native]
	// pinsScripts is set where SCRIPT LOAD is allowed, and better than sending a script by EVAL.
	pinsScripts atomic.Bool
	// limitsOutput is set where Redis is known to close a connection whose replies pile up.
	limitsOutput atomic.Bool
	// outdated holds the version of a server that lacks what came with Redis 6.2.
	outdated atomic.Pointer[string]
}

// roundTrip is the network's part of a round trip to the node.
func (p *probed) roundTrip() time.Duration { return time.Duration(p.leastLatency.Load()) }

// interruptProbe makes the next probe use a new link, in case its own was cut in silence too.
func (p *probed) interruptProbe() {
	if l := p.probeLink.Load(); l != nil {
		l.close()
	}
}

// prober watches one node until it is retired. Only a probe ends an outage, so callers never queue behind dials to a dead server.
type prober struct {
	*node
	link *link
	// latencies are the latest round trips, of which the shortest had the least wait inside Redis.
	latencies []time.Duration
	// limitsAsked is when the output limits were last read. limitsHidden is set if this link may not read them.
	limitsAsked  time.Time
	limitsHidden bool
}

func (p *prober) run() {
	for first := true; p.ctx.Err() == nil; first = false {
		p.probing.Store(true)
		err := p.probe()
		if err != nil && p.link != nil && p.link.closed.Load() {
			p.hangUp() // It was interrupted, which says nothing of the node.
			continue
		}
		pause := probeEvery
		if err != nil {
			p.hangUp()
			p.markDown(err)
			pause = hurriedEvery
			if isTimeout(err) { // A stalled node always has a probe to answer when it wakes.
				pause = 0
			}
		} else if p.endOutage() || first {
			p.up.log.Info("upstream is up", "node", p.addr)
			p.up.metrics.UpstreamUp.WithLabelValues(p.addr).Set(1)
			p.up.learnAgain.raise()
		}
		p.probing.Store(false)
		p.probes.Add(1)
		p.markKnown()
		p.closeIdle(idleLinkLife)
		p.kick.wait(p.ctx, pause)
	}
	p.hangUp()
	p.closeIdle(0)
	p.up.metrics.UpstreamUp.DeleteLabelValues(p.addr)
	p.up.metrics.UpstreamReplica.DeleteLabelValues(p.addr)
}

// endOutage reports whether there was one. Dials that failed during it say nothing of the next.
func (p *prober) endOutage() bool {
	if p.health.Load() == nil {
		return false
	}
	p.refusedLink.Store(0)
	for _, l := range p.allLanes() {
		l.failedDial.Store(&outage{})
	}
	p.health.Store(nil)
	return true
}

func (p *prober) hangUp() {
	if p.link != nil {
		p.link.discard()
		p.link = nil
	}
}

func (p *prober) probe() (err error) {
	if p.link != nil && p.link.stale(time.Now()) {
		p.hangUp()
		p.up.learnAgain.raise()
	}
	isNew := p.link == nil
	if isNew {
		if p.link, err = p.connect(p.ctx, Mode{}); err != nil {
			if provesGone(err) {
				p.process.renew(p.ctx)
			}
			return err
		}
		p.probeLink.Store(p.link)
	}
	defer context.AfterFunc(p.ctx, p.link.close)()
	if isNew {
		err = p.identify()
	}
	if err == nil && (isNew || (!p.limitsHidden && time.Since(p.limitsAsked) > learnEvery)) {
		err = p.readLimits()
	}
	if err == nil && p.outOfMemory.Load() {
		err = p.tryQueuing()
	}
	if err != nil {
		return err
	}
	return p.ping()
}

// provesGone tells a host that says no from one that says nothing, as a frozen server or a slow network does.
func provesGone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENOENT)
}

// identify finds out whether another process now has the address, and how it takes scripts.
func (p *prober) identify() error {
	if p.isNewProcess(p.link) {
		p.process.renew(p.ctx)
	}
	if err := p.findNatives(); err != nil {
		return err
	}
	if runID := p.link.runID; runID != "" {
		p.runID.Store(&runID)
	}
	version := string(p.link.hello.Field("version").Text())
	if err := p.checkVersion(version); err != nil {
		return err
	}
	// Redis 6.2 evicts no script, and would copy each SCRIPT LOAD to its replicas.
	if isBefore(version, evictingMajor, 0) {
		p.pinsScripts.Store(false)
		return nil
	}
	loaded, err := p.link.ask(resp.Command("SCRIPT", "LOAD", "return"))
	p.pinsScripts.Store(err == nil && !refusedForGood(loaded))
	return err
}

func (p *prober) readLimits() error {
	const setting = "client-output-buffer-limit"
	reply, err := p.link.ask(resp.Command("CONFIG", "GET", setting))
	if err != nil {
		return err
	}
	p.limitsAsked = time.Now()
	// Asking again would only add to Redis's ACL LOG.
	p.limitsHidden = refusedForGood(reply)
	if !reply.IsError() {
		limits := string(reply.Field(setting).Text())
		p.limitsOutput.Store(strings.HasPrefix(limits, "normal ") && !strings.HasPrefix(limits, "normal 0 0 "))
	}
	return nil
}

// checkVersion also asks for a command of Redis 6.2, since other servers have versions of their own.
func (p *prober) checkVersion(version string) error {
	var outdated *string
	if isBefore(version, 6, 2) {
		reply, err := p.link.ask(resp.Command("GETEX"))
		if err != nil {
			return err
		}
		if bytes.Contains(reply, []byte("unknown command")) {
			outdated = &version
		}
	}
	if before := p.outdated.Swap(outdated); before != nil || outdated != nil {
		p.up.learnAgain.raise()
	}
	return nil
}

func isBefore(version string, major, minor int) bool {
	numbers := make([]int, 2)
	_, _ = fmt.Sscanf(version, "%d.%d", &numbers[0], &numbers[1]) // What is no number counts as 0.
	return slices.Compare(numbers, []int{major, minor}) < 0
}

func refusedForGood(reply resp.Raw) bool {
	word := string(reply.Word())
	return word == "NOPERM" || word == "ERR"
}

func (p *prober) tryQueuing() error {
	if _, err := p.link.ask(queueFrame); err != nil {
		return err
	}
	queued, err := p.link.read()
	if err != nil {
		return err
	}
	p.outOfMemory.Store(string(queued.Word()) == "OOM")
	_, err = p.link.read()
	return err
}

func (p *prober) ping() error {
	sent := time.Now()
	pong, err := p.link.ask(probeFrame)
	if err != nil {
		return err
	}
	switch text := string(pong.Text()); string(pong.Word()) {
	case "LOADING", "BUSY", "MASTERDOWN":
		p.busy.Store(&text)
	default:
		p.busy.Store(nil)
	}
	clock, err := p.link.read()
	if err != nil {
		return err
	}
	took := time.Since(sent)
	if !clock.IsError() {
		p.clockAhead.Store(int64(time.UnixMicro(clock.Micros()).Sub(sent.Add(took / 2))))
	}
	p.timeRefused.Store(refusedForGood(clock))
	p.noteLatency(took)
	hello, err := p.link.read()
	if err == nil {
		p.noteRole(hello)
	}
	return err
}

func (p *prober) noteLatency(took time.Duration) {
	const remembered = 120
	p.latencies = append(p.latencies[max(len(p.latencies)-remembered, 0):], took)
	p.leastLatency.Store(int64(slices.Min(p.latencies)))
}

// Package dispatch schedules the commands of one connection: it admits each, gathers
// those that can go to Redis together, and hands the others to their handlers in turn.
package dispatch

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/blocking"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/fanout"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/session"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// A pipeline goes upstream in batches of at most this many commands or bytes.
const (
	maxBatch      = 512
	maxBatchBytes = 1 << 20
	// A batch grows past each leanBatch commands only if there is memory for it.
	leanBatch = 16
)

// Dispatcher is the wire.Peer of one connection.
type Dispatcher struct {
	client *session.Session
	// wasSlow is set if the last batch took long enough to have held a slow command.
	wasSlow bool
	// askedRedis is set if a batch since the last Flush had a call.
	askedRedis bool
	// work is held only while there are commands to answer.
	*work
}

// New returns the dispatcher of a client.
func New(client *session.Session) *Dispatcher { return &Dispatcher{client: client} }

// HandleFrame implements wire.Peer.
func (d *Dispatcher) HandleFrame(frame []byte) {
	if !d.client.Closing() {
		d.begin()
		d.Handle(d.scratch.Arena.Keep(frame))
	}
}

// Handle implements wire.Peer.
func (d *Dispatcher) Handle(command wire.Command) {
	c := d.client
	if c.Closing() {
		return
	}
	defer d.survive()
	d.begin()
	if len(d.pending) == 0 {
		c.BeginBatch()
	}
	if c.User != nil {
		d.pace()
	}
	// Answered requests are cleared, so the next place needs only its command.
	next := len(d.pending)
	d.pending = slices.Grow(d.pending, 1)[:next+1]
	p := &d.pending[next]
	p.Command = command
	d.received += len(command.Frame)
	d.schedule(p)
	if d.batchIsFull() {
		d.send()
	}
}

func (d *Dispatcher) batchIsFull() bool {
	n := len(d.pending)
	if n >= maxBatch || d.received >= maxBatchBytes {
		return true
	}
	return n > 0 && n%leanBatch == 0 && !d.client.Wire.Memory.Fits(n*requestOverhead+2*d.received)
}

// pace holds the next command back while its user is over max_rate. Those before it are answered first.
func (d *Dispatcher) pace() {
	c := d.client
	if wait := c.Usage.Count(c.User, c.Scratch.Began); wait > 0 {
		d.runBatch()
		c.Pause(wait)
		c.BeginBatch()
	}
}

// schedule admits the last pending request, and runs it now unless it can go with the rest.
func (d *Dispatcher) schedule(p *pending) {
	c := d.client
	err := d.admit(&p.Request)
	c.Cache.Mark(&p.Request)
	switch {
	case err != nil:
		p.refusal = c.Tx.Refuse(&p.Request, err)
		if d.foreignOutage(p, p.refusal) != nil {
			d.runLast()
		}
	case p.Route == gate.Batched:
	case p.Route == gate.Queued, p.Route == gate.Remembered, d.isInstant(p.Entry):
		d.runEarly(p)
	case p.Entry.Has(registry.Executes):
		p.exec = c.Tx.Prepare(&p.Request)
		if p.exec == nil {
			d.runLast()
		}
	case p.Route == gate.FannedOut && p.Entry.Fanout.Scope == registry.BySlot:
		p.parts = fanout.Split(&p.Request)
	case p.Route == gate.Blocking, p.Route == gate.Waiting, p.Entry.Has(registry.WaitsLong):
		d.travelLight()
		d.runLast()
	default:
		d.runLast()
	}
}

// isInstant reports whether a command can be answered before the earlier ones have been.
func (d *Dispatcher) isInstant(e *registry.Entry) bool {
	asksRedis := e.Has(registry.ChecksFeeds) && d.client.HasPushes()
	return e.Has(registry.Instant) && !asksRedis
}

func (d *Dispatcher) admit(r *gate.Request) error {
	c := d.client
	err := c.Admit(r, c.Tx.State(), c.Subs.Active())
	if err == nil || !errors.Is(err, gate.ErrNeedsTable) {
		return err
	}
	// One wait serves a whole pipeline.
	if before := len(d.pending) - 2; before < 0 || d.pending[before].refusal == nil {
		c.Services.Upstream.AwaitFacts()
	}
	c.Adopt(c.Services.Current())
	if !c.Snapshot.KnowsUpstream {
		return errs.Unavailable(c.Services.Upstream.Trouble())
	}
	*r = gate.Request{Command: r.Command, ToldKeys: r.ToldKeys}
	return c.Admit(r, c.Tx.State(), c.Subs.Active())
}

// runEarly answers a request now, and keeps the reply for its turn, so that a pipeline needs no round trip for it.
func (d *Dispatcher) runEarly(p *pending) {
	out := &d.client.Out.Writer
	start, kept := len(out.Buf), len(d.early)
	if err := d.run(&p.Request); err != nil {
		d.client.Fail(&p.Request, err)
	}
	d.early = append(d.early, out.Buf[start:]...)
	p.early = d.early[kept:]
	out.Buf = out.Buf[:start]
}

// runLast answers what came before the last pending request, and then that one.
func (d *Dispatcher) runLast() {
	c := d.client
	last := len(d.pending) - 1
	p := &d.pending[last]
	d.pending = d.pending[:last]
	d.runBatch()
	if !c.Closing() {
		began := time.Now()
		c.Out.BeginReply()
		err := p.refusal
		if err == nil {
			err = d.run(&p.Request)
		}
		d.conclude(p, err, time.Since(began), nil)
	}
	*p = pending{}
}

func (d *Dispatcher) run(r *gate.Request) error {
	c := d.client
	switch r.Route {
	case gate.Queued:
		return c.Tx.Enqueue(r)
	case gate.Remembered:
		c.Reply(r)
		return nil
	case gate.Waiting:
		return c.Waits.Run(c.Conn, r)
	case gate.Blocking:
		defer c.Cache.Disown(r)
		return blocking.Run(c.Conn, r)
	case gate.FannedOut:
		return fanout.Run(c.Conn, r)
	}
	return c.RunLocal(r)
}

// send answers all commands so far.
func (d *Dispatcher) send() {
	d.runBatch()
	d.scratch.Meter.Flush()
	d.client.Usage.Flush()
	d.recount()
	d.client.Out.Send()
	d.reset()
}

// Flush implements wire.Peer.
func (d *Dispatcher) Flush() {
	if d.work == nil {
		return
	}
	defer d.survive()
	d.send()
	d.rest()
	// After the others' turn the next command is often there, which saves a read that finds nothing, and a poll.
	// Go polls the network only when no goroutine can run, so only one that has waited for Redis may stay runnable.
	if d.askedRedis && d.Busy() {
		runtime.Gosched()
	}
	d.askedRedis = false
}

// Busy implements wire.Peer.
func (d *Dispatcher) Busy() bool { return d.client.Services.Load.Busy() }

// survive keeps a bug that one client finds from ending the process for all.
func (d *Dispatcher) survive() {
	if cause := recover(); cause != nil {
		d.client.Services.Log.Error("panic while serving a client", "cause", cause, "stack", string(debug.Stack()))
		d.work = nil // Its state is unknown, so nobody else gets it.
		d.client.Scratch = nil
		d.client.Drop("panic")
	}
}

// Evicted implements wire.Peer.
func (d *Dispatcher) Evicted(reason string) { d.client.CountDrop(reason) }

// Finish implements wire.Peer.
func (d *Dispatcher) Finish(cause error) {
	c := d.client
	c.End()
	bad, isProtocol := errors.AsType[wire.ProtocolError](cause)
	if !isProtocol || c.Closing() {
		return
	}
	text := bad.Error()
	if c.Anonymous() {
		text += fmt.Sprintf("; before AUTH, a command has at most %d bytes", conn.AnonymousRequest)
	}
	if bad.OverLimit() {
		c.NoteUnsupported("(any)", "raise limits.max_request, or send less at once")
	}
	c.Services.Metrics.ClientsDropped.WithLabelValues("protocol").Inc()
	_ = c.Wire.Reply(resp.Error(text)) // The connection ends either way.
}

package dispatch

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/fanout"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/tx"
)

// A pending request costs about this much memory beyond its bytes.
const (
	requestOverhead = 600
	wordOverhead    = 24
)

// shortBatch is the most commands of which all that may be slow are timed.
const shortBatch = 4

// pending is a request that waits for its turn to be answered. At most one of the other fields is set.
type pending struct {
	gate.Request
	// refusal is the reply of one that did not pass the gate, and early that of one that has been run.
	refusal error
	early   resp.Raw
	// parts are the calls of one that was split by slot, and exec that of a transaction.
	parts []call.Call
	exec  *tx.Prepared
}

// runBatch sends the pending requests together, and writes their replies to the output.
func (d *Dispatcher) runBatch() {
	if len(d.pending) == 0 {
		return
	}
	c := d.client.Conn
	c.Out.HoldPushes()
	d.sample()
	var size, transactions int
	for i := range d.pending {
		p := &d.pending[i]
		for part := range p.calls {
			c.Scratch.Batch.Add(part)
			d.askedRedis = true
		}
		size += p.size()
		if p.exec != nil {
			transactions += p.exec.Charged
		}
	}
	c.Wire.Memory.Charge(size)
	c.SendAndCount()
	took := time.Since(c.Scratch.Began)
	for i := 0; i < len(d.pending) && !c.Closing(); i++ {
		p := &d.pending[i]
		c.Out.BeginReply()
		err := p.answer(c)
		if c.Scratch.Batch.Lingered() {
			took = time.Since(c.Scratch.Began)
		}
		d.conclude(p, err, took, d.pending[i+1:])
	}
	d.wasSlow = took > time.Duration(c.Snapshot.Config.Budget.Limit)
	c.Scratch.Batch.Reset()
	d.overtaken = false
	c.Wire.Memory.Release(size + transactions)
	clear(d.pending)
	d.pending = d.pending[:0]
}

// sample picks one request to stand for the batch, and those ordinary commands that are to be timed.
// In a long pipeline, a reading of the clock for each would cost Redis about as much as the commands.
func (d *Dispatcher) sample() {
	picked := rand.IntN(len(d.pending))
	if p := &d.pending[picked]; p.refusal == nil {
		d.client.SampleHot(&p.Request, len(d.pending))
	}
	timed := d.pending[picked : picked+1]
	if d.wasSlow || len(d.pending) <= shortBatch {
		timed = d.pending
	}
	for i := range timed {
		if p := &timed[i]; p.Entry.Has(registry.MayBeSlow) {
			p.Plan.Call.Timed = true
		}
	}
}

// size counts the copies of a command. A large frame is not copied, and lies in the input buffer, which is charged.
func (p *pending) size() int {
	copies := min(len(p.Frame), maxBatchBytes) + len(p.Plan.Call.Args.Buf)
	return requestOverhead*(1+len(p.parts)) + wordOverhead*len(p.Args) + 2*copies
}

// calls yields what p sends to Redis.
func (p *pending) calls(yield func(*call.Call) bool) {
	switch {
	case p.refusal != nil, p.early != nil:
	case p.exec != nil:
		yield(&p.exec.Call)
	case p.parts != nil:
		for i := range p.parts {
			if !yield(&p.parts[i]) {
				return
			}
		}
	default:
		yield(&p.Plan.Call)
	}
}

// answer writes the reply, or returns the error that is the reply.
func (p *pending) answer(c *conn.Conn) error {
	switch {
	case p.refusal != nil:
		return p.refuse(c)
	case p.early != nil:
		c.Out.Raw(p.early)
		return nil
	case p.parts != nil:
		return fanout.Gather(c, &p.Request, p.parts)
	}
	large, ok := c.Await()
	switch {
	case !ok:
		return nil
	case p.exec == nil:
		return c.AnswerOrFail(&p.Request, large)
	}
	if err := p.exec.Call.Outage(); err != nil {
		return err
	}
	p.exec.Answer(c, large)
	return nil
}

// refuse returns the refusal, unless that is an outage for which the plan has a reply.
func (p *pending) refuse(c *conn.Conn) error {
	_, outage := errors.AsType[*errs.Outage](p.refusal)
	if !outage || p.Plan.Fallback == nil {
		return p.refusal
	}
	p.Plan.FallBack(&c.Out.Writer)
	c.Scratch.Meter.Outcome(&p.Plan, commands.Done)
	return nil
}

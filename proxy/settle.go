package proxy

import (
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
)

// settle sends the pending requests as one batch, and puts their replies in c.out.
func (c *client) settle() {
	if len(c.pending) == 0 {
		return
	}
	c.holdMessages()
	for i := range c.pending {
		switch r := &c.pending[i]; {
		case r.refusal != nil:
		case r.parts != nil:
			for i := range r.parts {
				c.batch.Add(&r.parts[i])
			}
		default:
			c.batch.Add(&r.plan.Call)
		}
	}
	c.batch.MaxReply = int(c.view.cfg.Limits.MaxClientOutput)
	if c.batch.Do(c.server.up, c.mode); c.batch.Overflowed() {
		c.drop("max_client_output")
	} else {
		took := time.Since(c.began)
		for i := range c.pending {
			r, start := &c.pending[i], len(c.out.Buf)
			c.reply(r)
			c.tally.command(r.entry.metrics, metrics.ResultOf(c.out.Buf[start:]), took)
		}
	}
	c.batch.Reset()
	clear(c.pending)
	c.pending = c.pending[:0]
}

// reply writes the reply of a request whose calls are done.
func (c *client) reply(r *request) {
	switch {
	case r.refusal != nil:
		c.out.Error(r.refusal)
		return
	case r.parts != nil:
		c.gather(r)
		return
	}
	if outcome := r.plan.Reply(&c.out); outcome == commands.LockLost {
		c.server.metrics.LocksLost.Inc()
	} else if outcome != commands.Done && r.plan.Quota != "" {
		c.tally.decision(c.server.metrics, r.plan.Quota, outcome == commands.Allowed)
	}
	if e := r.entry; r.script != nil {
		c.spend(r, &r.plan.Call)
	} else if c.view.rules.Follows(e.rules) {
		c.view.rules.Saw(&c.trail, &policy.Use{Command: e.name, Traits: e.rules, Args: r.args}, r.plan.Call.Reply, c.began)
	}
}

// spend charges the time of a call to the script of r.
func (c *client) spend(r *request, timed *call.Call) {
	if timed.Sharers == 0 || (timed.Foreign && string(timed.Reply.Word()) == "NOSCRIPT") {
		return
	}
	label, meter := r.script.Name, r.entry.metrics
	if r.script.Origin == budget.Client {
		label, meter = "(client)", c.view.clientScripts
	}
	if c.tally.script(r.script, meter, timed.Took, timed.Sharers); !timed.Leads {
		return
	}
	overran := c.server.budget.Judge(r.script, c.user, timed.Took)
	if overran {
		c.server.metrics.BudgetExceeded.WithLabelValues(label).Inc()
	}
	if log := &c.server.budget.Log; log.Wants(timed.Took, overran) {
		args := r.args
		if r.entry.own != nil {
			args = r.entry.own.Redact(args)
		}
		log.Add(timed.Took, args, c.guard.RemoteAddr().String(), c.name)
	}
}

// alone answers what came before the last pending request, and then has run answer that one.
func (c *client) alone(run func(r *request) error) {
	last := len(c.pending) - 1
	r := c.pending[last]
	c.pending[last] = request{}
	c.pending = c.pending[:last]
	if c.settle(); c.closing {
		return
	}
	began, start := time.Now(), len(c.out.Buf)
	if err := run(&r); err != nil {
		c.out.Error(err)
	}
	// A command that waited has written the earlier replies meanwhile.
	if c.sentEarly {
		start, c.sentEarly = 0, false
	}
	c.tally.command(r.entry.metrics, metrics.ResultOf(resp.Raw(c.out.Buf[start:])), time.Since(began))
}

// sendEarly writes the replies so far, for a command that is about to wait.
func (c *client) sendEarly() {
	c.write(c.out.Buf)
	c.out.Buf, c.sentEarly = c.out.Buf[:0], true
}

func (c *client) runLocal(r *request) error { return r.entry.local(c, &c.out, r.args) }

// runBlocking gives a command such as BLPOP a connection of its own, which is closed if the client leaves.
func (c *client) runBlocking(r *request) error {
	ctx, done := c.block()
	defer done()
	session := c.server.up.NewSession(ctx)
	defer session.Close()
	session.Block(c.mode, &r.plan.Call)
	// Redis says nothing to a client that left while blocked, and ioredis, which only half closes, would report an error.
	if ctx.Err() != nil && c.server.expired.Err() == nil && r.plan.Call.Reply.IsError() {
		c.hangUp()
		return nil
	}
	c.out.Raw(r.plan.Call.Reply)
	return nil
}

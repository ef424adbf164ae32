package conn

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/denials"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/meter"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// BeginBatch applies the snapshot in force to the commands that follow.
func (c *Conn) BeginBatch() {
	c.Scratch.Began = time.Now()
	c.Scratch.Gate.BeginBatch()
	c.Activity.lastBatch.Store(c.Scratch.Began.UnixNano())
	if current := c.Services.Current(); current != c.Snapshot {
		c.Adopt(current)
	}
	c.describeCaller()
}

func (c *Conn) describeCaller() {
	c.Scratch.caller = gate.Caller{User: c.User, Client: c.client, DB: c.Identity.Mode.DB, Rules: c.rules, Cluster: c.Services.Upstream.Cluster(), History: &c.history, Now: c.Scratch.Began}
}

// Admit passes r through the gate, and asks Redis for its keys if the gate needs that.
func (c *Conn) Admit(r *gate.Request, tx gate.Tx, subscribed bool) error {
	c.Scratch.caller.PubSubOnly = subscribed && !c.Identity.Mode.RESP3
	c.Scratch.caller.Tx = tx
	err := c.Scratch.Gate.Admit(&c.Snapshot.Snapshot, &c.Scratch.caller, r)
	if last := &c.Activity.lastCommand; last.Load() != r.Entry && tx.Phase != gate.Executing {
		last.Store(r.Entry)
	}
	if err == nil || !errors.Is(err, gate.ErrNeedsKeys) {
		return err
	}
	if r.ToldKeys, err = c.askKeys(r.Args); err != nil {
		return err
	}
	return c.Scratch.Gate.Admit(&c.Snapshot.Snapshot, &c.Scratch.caller, r)
}

// AdmitAgain makes a new plan for a command that has been admitted, after the connection has changed its scratch.
func (c *Conn) AdmitAgain(r *gate.Request) error {
	c.Scratch.Began = time.Now()
	c.describeCaller()
	caller := c.Scratch.caller
	caller.Judged = true
	return c.Scratch.Gate.Admit(&c.Snapshot.Snapshot, &caller, r)
}

func (c *Conn) askKeys(args [][]byte) (resp.Raw, error) {
	question := slices.Concat([][]byte{[]byte("COMMAND"), []byte("GETKEYS")}, args)
	ask := call.Call{Frame: resp.Command(question...), ReadOnly: true, Ordinary: true}
	c.Do(&ask, nil)
	if ask.Reply.IsError() {
		refusal := errs.Bad("the keys of this command could not be found, so it was not sent: " + ask.Problem())
		if strings.Contains(ask.Problem(), "Invalid") { // Redis would have found the same fault in the arguments.
			return nil, refusal
		}
		return nil, errs.Limited(refusal, "its keys are found by COMMAND GETKEYS; allow that, or send it to Redis directly")
	}
	return ask.Reply, ask.Err()
}

// SendBatch starts the calls of Batch, through a lease if one is given.
func (c *Conn) SendBatch(lease *upstream.Lease) {
	c.Scratch.Batch.Send(c.Services.Upstream, upstream.Route{Mode: c.Identity.Mode, Caller: &c.Sender, Lease: lease})
}

// Do sends one call while Batch is free, and holds its reply whole.
func (c *Conn) Do(only *call.Call, lease *upstream.Lease) {
	defer c.Scratch.Batch.Reset()
	c.Fetch(only, lease)
	only.Reply = slices.Clone(only.Reply)
}

// Fetch is Do for a reply that may be large. It is charged to the client, and lasts until the Batch is reset.
func (c *Conn) Fetch(only *call.Call, lease *upstream.Lease) {
	only.Verbatim = false
	c.Scratch.Batch.Reset()
	c.Scratch.Batch.Add(only)
	c.SendBatch(lease)
	c.Await()
}

// Await is Batch.Await. It reports whether the client can still be answered, and drops it if not.
func (c *Conn) Await() (large *upstream.LargeReply, ok bool) {
	large = c.Scratch.Batch.Await()
	if err := c.Scratch.Batch.Overflow(); err != nil {
		c.dropFor(err)
		return nil, false
	}
	return large, true
}

// Finish closes a large reply, and reports whether all of it was passed on. If not, nothing may follow it.
func (c *Conn) Finish(large *upstream.LargeReply) bool {
	err := large.Close()
	if err != nil {
		c.dropFor(err)
	}
	return err == nil
}

func (c *Conn) dropFor(err error) {
	switch {
	case errors.Is(err, upstream.ErrReplyLimit):
		c.Drop("max_client_output")
	case errors.Is(err, upstream.ErrNoMemory):
		c.Drop("memory")
	default:
		c.Drop("broken_reply")
	}
	c.Out.Flush()
	c.Out.mute = true
}

// AnswerOrFail is Answer, but returns the error of an ordinary command that has no reply: that may end the connection instead.
func (c *Conn) AnswerOrFail(r *gate.Request, large *upstream.LargeReply) error {
	if err := r.Plan.Call.Outage(); err != nil {
		return err
	}
	c.Answer(r, large)
	return nil
}

// Answer writes the reply of a request whose call is done, or has the given large reply.
func (c *Conn) Answer(r *gate.Request, large *upstream.LargeReply) {
	done := &r.Plan.Call
	size := max(len(r.Frame), len(done.Reply))
	var waited time.Duration
	if large != nil || size >= policy.BigValue {
		waited = time.Since(c.Scratch.Began)
	}
	switch {
	case large != nil:
		size = max(size, c.passOn(large))
	case r.Entry.Redact != nil && done.Reply.IsList():
		r.Entry.Redact(&c.Out.Writer, r.Args, done.Reply)
	case len(done.Reply) > flushAt && (done.Verbatim || done.UserScript) && r.Plan.Relays():
		_ = c.Out.Write(done.Reply) // It hangs up on an error.
	default:
		c.Reply(r)
	}
	if r.Script != nil {
		c.Scratch.Meter.Spend(r, done, c.Origin())
		return
	}
	if e := r.Entry; c.rules.Follows(e.Rules) {
		c.rules.Saw(&c.history, e.Name, e.Rules, r.Args, done.Reply, c.Scratch.Began)
	}
	if done.Timed || size >= keys.LeastBig {
		c.observe(r, size, waited)
	}
}

// passOn returns the size of the reply.
func (c *Conn) passOn(large *upstream.LargeReply) (size int) {
	large.Copy(func(piece []byte) error {
		size += len(piece)
		return c.Out.Write(piece)
	})
	c.Finish(large)
	return size
}

// Reply writes the reply of a request whose call is done and held whole.
func (c *Conn) Reply(r *gate.Request) {
	outcome := r.Plan.Reply(&c.Out.Writer)
	c.Scratch.Meter.Outcome(&r.Plan, outcome)
	if outcome == commands.Denied {
		c.noteDecision(r, commands.Decision{Quota: r.Plan.Quota, Outcome: outcome})
	}
	for _, decision := range r.Plan.Decisions() {
		c.noteDecision(r, decision)
	}
	if r.KeepIn != nil {
		r.KeepIn.Keep(denials.Take{DB: c.Identity.Mode.DB, Frame: r.Frame}, &r.Plan, c.Scratch.Began)
	}
	if warning := r.Plan.Warning; warning != nil {
		c.rules.Warn(warning.Rule, c.useOf(r), warning.Fix)
	}
	if r.Plan.Breaks {
		c.logBreak(r)
	}
}

// settleWrites comes before any reply leaves, so that no client learns of returned units while their denials are remembered.
func (c *Conn) settleWrites() {
	if s := c.Scratch; s != nil && s.Gate.Writes.Any() {
		s.Gate.Writes.Settle(c.Services.Current().Denials, s.Batch.Uncertain)
	}
}

// Origin names the connection to the meter.
func (c *Conn) Origin() meter.Origin {
	return meter.Origin{Sender: budget.Sender{User: c.Identity.User, Who: c.client.Who, Label: c.Label()}, Name: c.Identity.Name, Conn: c.Wire}
}

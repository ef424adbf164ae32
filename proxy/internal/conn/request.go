package conn

import (
	"errors"
	"slices"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/meter"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// BeginBatch applies the snapshot in force to the commands that follow.
func (c *Conn) BeginBatch() {
	c.Began = time.Now()
	if current := c.Current(); current != c.Snapshot {
		c.Adopt(current)
	}
	c.describeCaller()
}

func (c *Conn) describeCaller() {
	c.caller = gate.Caller{Account: c.Account, Client: c.client, Rules: c.rules, Cluster: c.Upstream.Cluster(), Trail: &c.trail, Now: c.Began}
}

// Admit passes r through the gate, and asks Redis for its keys if the gate needs that.
func (c *Conn) Admit(r *gate.Request, tx gate.Tx, subscribed bool) error {
	c.caller.PubSubOnly = subscribed && !c.Mode.RESP3
	c.caller.Tx = tx
	err := c.Gate.Admit(&c.Snapshot.Snapshot, &c.caller, r)
	if err == nil || !errors.Is(err, gate.ErrNeedsKeys) {
		return err
	}
	if r.ToldKeys, err = c.askKeys(r.Args); err != nil {
		return err
	}
	return c.Gate.Admit(&c.Snapshot.Snapshot, &c.caller, r)
}

func (c *Conn) askKeys(args [][]byte) (resp.Raw, error) {
	question := slices.Concat([][]byte{[]byte("COMMAND"), []byte("GETKEYS")}, args)
	ask := call.Call{Frame: resp.Command(question...), ReadOnly: true, Ordinary: true}
	c.Do(&ask, nil)
	if ask.Reply.IsError() {
		return nil, errs.Bad("the keys of this command could not be found, so it was not sent: " + ask.Problem())
	}
	return ask.Reply, ask.Err()
}

// SendBatch starts the calls of Batch, through a session if one is given.
func (c *Conn) SendBatch(session *upstream.Session) {
	c.Batch.Send(c.Upstream, upstream.Route{Mode: c.Mode, Caller: &c.Sender, Session: session})
}

// Do sends one call while Batch is free, and holds its reply whole.
func (c *Conn) Do(only *call.Call, session *upstream.Session) {
	only.Verbatim = false
	c.Batch.Add(only)
	defer c.Batch.Reset()
	c.SendBatch(session)
	c.Await()
	only.Reply = slices.Clone(only.Reply)
}

// Await is Batch.Await. It reports whether the client can still be answered, and drops it if not.
func (c *Conn) Await() (large *upstream.LargeReply, ok bool) {
	large = c.Batch.Await()
	if err := c.Batch.Overflow(); err != nil {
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
	c.Flush()
	c.mute = true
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
		waited = time.Since(c.Began)
	}
	switch {
	case large != nil:
		size = max(size, c.passOn(large))
	case r.Entry.Redact != nil && done.Reply.IsList():
		r.Entry.Redact(&c.Out, r.Args, done.Reply)
	case len(done.Reply) > flushAt && (done.Verbatim || done.UserScript) && r.Plan.Relays():
		_ = c.Write(done.Reply) // It hangs up on an error.
	default:
		c.Reply(r)
	}
	if r.Script != nil {
		c.Meter.Spend(r, done, c.Client())
		return
	}
	if e := r.Entry; c.rules.Follows(e.Rules) {
		c.rules.Saw(&c.trail, e.Name, e.Rules, r.Args, done.Reply, c.Began)
	}
	if done.Timed || size >= keys.LeastBig {
		c.observe(r, size, waited)
	}
}

// passOn returns the size of the reply.
func (c *Conn) passOn(large *upstream.LargeReply) (size int) {
	large.Copy(func(piece []byte) error {
		size += len(piece)
		return c.Write(piece)
	})
	c.Finish(large)
	return size
}

// Reply writes the reply of a request whose call is done and held whole.
func (c *Conn) Reply(r *gate.Request) {
	c.Meter.Outcome(&r.Plan, r.Plan.Reply(&c.Out))
	if warning := r.Plan.Warning; warning != nil {
		c.rules.Warn(warning.Rule, c.useOf(r), warning.Fix)
	}
}

// Client names the connection to the meter.
func (c *Conn) Client() meter.Client { return meter.Client{User: c.User, Name: c.Name, Conn: c.Guard} }

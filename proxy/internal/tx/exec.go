package tx

import (
	"bytes"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/scripts"
)

// Prepared is a transaction as one call, which can go to Redis with the commands around it.
type Prepared struct {
	Call   call.Call
	parts  call.Transaction
	exec   *registry.Entry
	queued []gate.Request
	// Charged is what the client's account holds for it, which the caller of Prepare must release.
	Charged int
	// answerLocal answers a queued command that has a handler.
	answerLocal func(*gate.Request)
}

// Prepare ends a transaction that needs nothing but its one call. It returns nil for any other, which is left to Exec.
func (t *Transaction) Prepare(exec *gate.Request) *Prepared {
	plain := t.phase == gate.Queuing && !t.failed && !t.unwatched && !t.local && t.lease == nil
	if !plain || t.admitAgain() != nil {
		return nil
	}
	p := t.assemble(exec)
	p.Charged = t.charged
	t.charged = 0
	t.End()
	return p
}

// Exec runs EXEC.
func (t *Transaction) Exec(exec *gate.Request) error {
	if t.phase != gate.Queuing {
		return errs.Bad("EXEC without MULTI")
	}
	t.phase = gate.Executing
	t.Subs.InExec = true
	defer t.finish()
	if t.failed {
		return errs.ErrExecAbort
	}
	if err := t.admitAgain(); err != nil {
		return errs.ExecAbort(err.Error())
	}
	if t.unwatched {
		t.Conn.Out.NilArray()
		return nil
	}
	wasSubscribed := t.Subs.Active()
	ran, err := t.run(exec)
	if !ran && !wasSubscribed {
		t.Subs.End()
	}
	return err
}

func (t *Transaction) finish() {
	t.End()
	t.Subs.InExec = false
	if t.Subs.Connected() {
		t.Conn.Out.Send() // Messages that were held go out before their subscriptions end.
		t.Subs.EndIfIdle()
	}
}

func (t *Transaction) admitAgain() error {
	for i := range t.queued {
		r := &t.queued[i]
		*r = gate.Request{Command: r.Command, ToldKeys: r.ToldKeys}
		if err := t.Conn.Admit(r, gate.Tx{Phase: gate.Executing}, false); err != nil {
			return err
		}
		if r.Route == gate.Waiting {
			return r.Plan.Wait.InMulti
		}
	}
	return nil
}

// run reports whether Redis ran the transaction.
func (t *Transaction) run(exec *gate.Request) (bool, error) {
	c := t.Conn
	c.Out.HoldPushes()
	t.runAhead()
	if c.Closing() {
		return false, nil
	}
	p := t.assemble(exec)
	p.answerLocal = t.answerLocal
	c.Scratch.Batch.Add(&p.Call)
	defer c.Scratch.Batch.Reset()
	c.SendBatch(t.lease)
	large, ok := c.Await()
	if t.lease != nil && p.Call.Outcome == call.NotRun {
		// The WATCH is gone, so a resend of MULTI alone would not be safe. Nil makes clients start over.
		c.Out.NilArray()
		return false, nil
	}
	if err := p.Call.Outage(); err != nil || !ok {
		return false, err
	}
	return p.Answer(c, large), nil
}

// assemble joins in one call the commands that Redis is to run.
func (t *Transaction) assemble(exec *gate.Request) *Prepared {
	p := &Prepared{exec: exec.Entry, queued: t.queued}
	whole := &p.Call
	*whole = call.Call{Transaction: &p.parts, Verbatim: true, ReadOnly: true, Key: t.firstKey, Frame: make([]byte, 0, t.size)}
	whole.Caching = exec.Plan.Call.Caching
	var sent []*scripts.Script
	for i := range p.queued {
		if p.queued[i].Route == gate.Local {
			continue
		}
		part := &p.queued[i].Plan.Call
		script := part.ScriptAlone()
		withText := script != nil && !slices.Contains(sent, script)
		if withText {
			sent = append(sent, script)
			p.parts.Carries = append(p.parts.Carries, script)
		}
		if part.FlushesScripts {
			sent = nil
			whole.FlushesScripts = true
		}
		whole.Frame = part.AppendQueued(whole.Frame, withText)
		p.parts.Queued++
		p.parts.HasOwn = p.parts.HasOwn || !part.Ordinary
		whole.Ordinary = whole.Ordinary || part.Ordinary
		whole.ReadOnly = whole.ReadOnly && part.ReadOnly
		whole.Timed = whole.Timed || part.Timed
		whole.Unbounded = whole.Unbounded || part.Unbounded
		whole.Pausable = whole.Pausable || part.Pausable || part.UserScript || script != nil
	}
	whole.Ordinary = whole.Ordinary || !p.parts.HasOwn
	return p
}

// runAhead runs the AheadOfExec commands, and keeps their replies for their places.
func (t *Transaction) runAhead() {
	out := &t.Conn.Out.Writer
	for i := range t.queued {
		if r := &t.queued[i]; r.Entry.Has(registry.AheadOfExec) {
			start := len(out.Buf)
			t.runLocal(r)
			r.Plan.Call.Reply = bytes.Clone(out.Buf[start:])
			out.Buf = out.Buf[:start]
		}
	}
}

func (t *Transaction) runLocal(r *gate.Request) {
	if err := t.RunLocal(r); err != nil {
		t.Conn.Fail(r, err)
	}
}

func (t *Transaction) answerLocal(r *gate.Request) {
	if r.Entry.Has(registry.AheadOfExec) {
		t.Conn.Out.Raw(r.Plan.Call.Reply)
	} else {
		t.runLocal(r)
	}
}

// Answer writes the reply of EXEC, once the call is done or has the given large reply. It reports whether Redis ran the transaction.
func (p *Prepared) Answer(c *conn.Conn, large *upstream.LargeReply) bool {
	n, replies := p.Call.Reply.Open()
	if large == nil && (!p.Call.Reply.IsList() || n != p.parts.Queued) {
		p.Call.WriteReply(&c.Out.Writer)
		return false
	}
	c.Out.Array(len(p.queued))
	for i := range p.queued {
		r := &p.queued[i]
		part := &r.Plan.Call
		switch {
		case r.Route == gate.Local:
			p.answerLocal(r)
		case large == nil:
			part.Reply = part.Unwrap(replies.Next())
			c.Answer(r, nil)
		case part.Verbatim:
			large.Copy(c.Out.Write)
		default:
			if element := large.Next(); element != nil {
				part.Reply = part.Unwrap(element)
				c.Answer(r, nil)
			}
		}
		if large != nil && large.Err() != nil {
			return c.Finish(large)
		}
	}
	if large != nil {
		c.Finish(large)
	}
	c.Scratch.Meter.SpendTransaction(p.exec, p.queued, &p.Call, c.Origin())
	return true
}

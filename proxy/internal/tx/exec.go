package tx

import (
	"bytes"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/scripts"
)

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
	if ran := t.run(exec); !ran && !wasSubscribed {
		t.Subs.End()
	}
	return nil
}

func (t *Transaction) finish() {
	t.End()
	t.Subs.InExec = false
	if t.Subs.Connected() {
		t.Conn.Send() // Messages that were held go out before their subscriptions end.
		t.Subs.EndIfIdle()
	}
}

func (t *Transaction) admitAgain() error {
	for i := range t.queued {
		r := &t.queued[i]
		if err := t.Conn.Admit(r, t.State(), false); err != nil {
			return err
		}
		if r.Route == gate.Waiting {
			return r.Plan.Wait.InMulti
		}
	}
	return nil
}

// run reports whether Redis ran the transaction.
func (t *Transaction) run(exec *gate.Request) bool {
	c := t.Conn
	c.HoldPushes()
	t.runAhead()
	if c.Closing() {
		return false
	}
	whole := assemble(t.queued, t.anchor)
	if t.session != nil {
		t.session.Do(c.Mode, whole)
	} else {
		c.Upstream.Do(c.Mode, whole)
	}
	n, replies := whole.Reply.Open()
	switch {
	case t.session != nil && whole.Outcome == call.NotRun:
		// The WATCH is gone, so a resend of MULTI alone would not be safe. Nil makes clients start over.
		c.Out.NilArray()
		return false
	case !whole.Reply.IsList() || n != whole.Queued:
		whole.WriteReply(&c.Out)
		return false
	}
	t.answer(replies)
	c.Meter.SpendTransaction(exec.Entry, t.queued, whole, c.Client())
	return true
}

// assemble joins in one call the commands that Redis is to run.
func assemble(queued []gate.Request, anchor []byte) *call.Call {
	whole := &call.Call{Transaction: true, Key: anchor, ReadOnly: true}
	sent := map[*scripts.Script]bool{}
	for i := range queued {
		r := &queued[i]
		if r.Route == gate.Local {
			continue
		}
		part := &r.Plan.Call
		whole.Frame = part.AppendQueued(whole.Frame, !sent[part.Script])
		whole.Queued++
		whole.ReadOnly = whole.ReadOnly && part.ReadOnly
		whole.Timed = whole.Timed || part.Timed
		sent[part.Script] = true
		if r.Entry.Has(registry.FlushesScripts) {
			clear(sent)
		}
	}
	return whole
}

// runAhead runs the AheadOfExec commands, and keeps their replies for their places.
func (t *Transaction) runAhead() {
	out := &t.Conn.Out
	for i := range t.queued {
		if r := &t.queued[i]; r.Entry.Has(registry.AheadOfExec) {
			start := len(out.Buf)
			t.answerLocal(r)
			r.Plan.Call.Reply = bytes.Clone(out.Buf[start:])
			out.Buf = out.Buf[:start]
		}
	}
}

func (t *Transaction) answerLocal(r *gate.Request) {
	if err := t.RunLocal(r); err != nil {
		t.Conn.Out.Error(err)
	}
}

func (t *Transaction) answer(replies resp.Cursor) {
	c := t.Conn
	c.Out.Array(len(t.queued))
	for i := range t.queued {
		switch r := &t.queued[i]; {
		case r.Route != gate.Local:
			r.Plan.Call.Reply = r.Plan.Call.Unwrap(replies.Next())
			c.Answer(r)
		case r.Entry.Has(registry.AheadOfExec):
			c.Out.Raw(r.Plan.Call.Reply)
		default:
			t.answerLocal(r)
		}
	}
}

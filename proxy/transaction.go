package proxy

import (
	"bytes"
	"strings"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/wire"
	"github.com/atomgate/atomgate/scripts"
)

// queuedOverhead is about the memory of a queued request beyond its bytes.
const queuedOverhead = 400

var errWaitInMulti = errs.Bad("LOCK.ACQUIRE cannot wait inside MULTI; leave out WAIT, and give REPLICAS 0 if locks.replicas is set")

// transaction is a client's MULTI and WATCH. Its commands stay here until EXEC
// and then go in one piece, so only WATCH needs a connection of its own.
type transaction struct {
	open, failed bool
	// running is set during EXEC, whose reply must be written in one piece.
	running      bool
	unsubscribes bool
	queued       []request
	size         int
	// settings are those in force at MULTI.
	settings *settings
	// anchor is the first key, which picks the slot.
	anchor []byte

	session *upstream.Session
	// unwatched is set when a WATCH failed, after which EXEC must not run.
	unwatched bool
}

func (tx *transaction) end() {
	if tx.session != nil {
		tx.session.Close()
	}
	*tx = transaction{}
}

// refused notes a command that did not pass the gate.
func (tx *transaction) refused(r *request) {
	switch {
	case r.entry.name == "EXEC" && tx.open:
		r.refusal = errs.ExecAbort(strings.TrimPrefix(r.refusal.Error(), "ERR "))
		tx.end()
	case tx.open:
		tx.failed, tx.queued = true, nil
	case r.entry.name == "WATCH" && len(r.args) > 1:
		tx.unwatched = true
	}
}

func (tx *transaction) anchorAt(key []byte) {
	if tx.anchor == nil {
		tx.anchor = bytes.Clone(key)
	}
}

func (c *client) multi(w *resp.Writer, _ [][]byte) error {
	if c.tx.open {
		return errs.Bad("MULTI calls can not be nested")
	}
	c.tx.open, c.tx.settings = true, c.view.settings
	w.Raw(resp.OK)
	return nil
}

func (c *client) discard(w *resp.Writer, _ [][]byte) error {
	if !c.tx.open {
		return errs.Bad("DISCARD without MULTI")
	}
	c.tx.end()
	w.Raw(resp.OK)
	return nil
}

func (c *client) watch(w *resp.Writer, args [][]byte) error {
	if c.tx.open {
		return errs.Bad("WATCH inside MULTI is not allowed")
	}
	if c.tx.session == nil {
		c.tx.session = c.server.up.NewSession(c.server.expired)
	}
	watch := call.Call{Frame: resp.Command(args...), Key: args[1], ReadOnly: true}
	c.tx.session.Watch(c.mode, &watch)
	c.tx.anchorAt(args[1])
	c.tx.unwatched = c.tx.unwatched || watch.Reply.IsError()
	w.Raw(watch.Reply)
	return nil
}

func (c *client) unwatch(w *resp.Writer, _ [][]byte) error {
	if !c.tx.running {
		c.tx.end()
	}
	w.Raw(resp.OK)
	return nil
}

func (c *client) enqueue(r *request) error {
	tx := &c.tx
	// The request must outlive the memory that it was read into.
	kept := new(wire.Arena).Keep(resp.Command(r.args...))
	r.args, r.plan.Call.Frame = kept.Args, kept.Raw
	tx.size += len(kept.Raw) + queuedOverhead + 24*len(r.args)
	switch {
	case r.plan.Wait != nil:
		r.refusal = errWaitInMulti
	case r.entry.spread != nil && !r.entry.spread.bySlot && c.server.up.Cluster():
		r.refusal = errs.Bad(r.entry.name + " goes to every master of the cluster, so it cannot be part of a transaction")
	case r.entry.traits&aheadOfExec != 0 && (c.subs != nil || tx.unsubscribes):
		r.refusal = errs.Bad(r.entry.name + " inside MULTI needs a connection that has no subscriptions yet, and must come before any UNSUBSCRIBE")
	case !tx.failed && tx.size > int(c.view.cfg.Limits.MaxRequest):
		r.refusal = errs.Bad("the transaction is larger than limits.max_request")
	}
	if r.refusal != nil {
		tx.refused(r)
		return r.refusal
	}
	if !tx.failed {
		tx.anchorAt(r.plan.Call.Key)
		tx.queued = append(tx.queued, *r)
		tx.unsubscribes = tx.unsubscribes || strings.HasSuffix(r.entry.name, "UNSUBSCRIBE")
	}
	c.out.Raw(resp.Queued)
	return nil
}

func (c *client) exec(w *resp.Writer, _ [][]byte) error {
	if !c.tx.open {
		return errs.Bad("EXEC without MULTI")
	}
	tx := c.tx
	c.tx = transaction{running: true}
	defer func() {
		tx.end()
		if c.tx.running = false; c.subs != nil {
			c.sendEarly() // Messages that were held go out before their subscriptions end.
			c.endIdleSubscriptions()
		}
	}()
	if tx.failed {
		return errs.ErrExecAbort
	}
	whole, err := c.assemble(&tx)
	switch {
	case err != nil:
		return errs.ExecAbort(err.Error())
	case tx.unwatched:
		w.NilArray()
		return nil
	}
	ran, wasSubscribed := false, c.subscribed()
	defer func() {
		if !ran && !wasSubscribed {
			c.endSubscriptions()
		}
	}()
	if c.holdMessages(); !c.runAhead(tx.queued) {
		return nil
	} else if tx.session != nil {
		tx.session.Do(c.mode, whole)
	} else {
		c.server.up.Do(c.mode, whole)
	}

	n, replies := whole.Reply.Open()
	switch {
	case tx.session != nil && string(whole.Reply.Word()) == "UNAVAILABLE":
		// The WATCH is gone, so a resend of MULTI alone would not be safe. Nil makes clients start over.
		w.NilArray()
	case !whole.Reply.IsList() || n != whole.Queued:
		w.Raw(whole.Reply)
	default:
		ran = true
		c.answerQueued(w, tx.queued, replies)
		c.spendWhole(tx.queued, whole)
	}
	return nil
}

// runAhead runs the aheadOfExec commands, keeps their replies, and reports whether the client is still there.
func (c *client) runAhead(queued []request) bool {
	for i := range queued {
		if r, start := &queued[i], len(c.out.Buf); r.entry.traits&aheadOfExec != 0 {
			c.answerLocal(r)
			r.plan.Call.Reply, c.out.Buf = bytes.Clone(c.out.Buf[start:]), c.out.Buf[:start]
		}
	}
	return !c.closing
}

func (c *client) answerLocal(r *request) {
	if err := c.runLocal(r); err != nil {
		c.out.Error(err)
	}
}

// assemble joins the queued commands in one call. Own commands are planned
// again, since their plans are gone and the calendar may have moved on.
func (c *client) assemble(tx *transaction) (*call.Call, error) {
	whole := &call.Call{Transaction: true, Key: tx.anchor, ReadOnly: true}
	loaded := map[*scripts.Script]bool{}
	for i := range tx.queued {
		r := &tx.queued[i]
		if tx.settings != c.view.settings {
			if err := c.permitAgain(r); err != nil {
				return nil, err
			}
		}
		if r.entry.local != nil {
			continue
		}
		if r.entry.own != nil {
			r.plan = commands.Plan{}
			if err := c.planner.Plan(c.view.table, c.server.clock, r.entry.own, r.args, &r.plan); err != nil {
				return nil, err
			}
		}
		queued := &r.plan.Call
		whole.Frame, whole.Queued = queued.AppendQueued(whole.Frame, !loaded[queued.Script]), whole.Queued+1
		if loaded[queued.Script] = true; r.entry.name == "SCRIPT|FLUSH" {
			clear(loaded)
		}
		whole.ReadOnly, whole.Timed = whole.ReadOnly && queued.ReadOnly, whole.Timed || queued.Timed
	}
	return whole, nil
}

// permitAgain keeps an open MULTI from holding on to a right or a command that a reload took away.
func (c *client) permitAgain(r *request) error {
	e, err := c.view.lookUp(r.args)
	if err != nil {
		return err
	}
	*r = request{entry: e, args: r.args}
	r.plan.Call.Frame = resp.Command(r.args...)
	if err = c.permit(r); err == nil && r.plan.Wait != nil {
		return errWaitInMulti
	}
	return err
}

func (c *client) answerQueued(w *resp.Writer, queued []request, replies resp.Cursor) {
	w.Array(len(queued))
	for i := range queued {
		if r := &queued[i]; r.entry.local == nil {
			r.plan.Call.Reply = r.plan.Call.Unwrap(replies.Next())
			c.reply(r)
		} else if r.entry.traits&aheadOfExec != 0 {
			w.Raw(r.plan.Call.Reply)
		} else {
			c.answerLocal(r)
		}
	}
}

// spendWhole charges a transaction, which can only be timed whole: to its one command, or else to EXEC and its scripts.
func (c *client) spendWhole(queued []request, whole *call.Call) {
	if !whole.Timed {
		return
	}
	names := [][]byte{[]byte("EXEC")}
	var only *request
	for i := range queued {
		if names = append(names, queued[i].args[0]); queued[i].entry.local == nil {
			only = &queued[i]
		}
	}
	if whole.Queued > 1 {
		only = &request{entry: c.view.entries["EXEC"], args: names, script: c.server.budget.Own("EXEC", budget.Builtin, 0)}
		c.spendShares(queued, whole)
	}
	c.spend(only, whole)
}

// spendShares divides a transaction's time among its scripts in proportion to their budgets, so that
// MULTI is no way around a quarantine: all overrun if it took longer than their budgets together.
func (c *client) spendShares(queued []request, whole *call.Call) {
	if whole.Sharers == 0 {
		return
	}
	accounts, calls, allowed := c.server.budget, map[*budget.Script]int{}, 0.0
	for i := range queued {
		if r := &queued[i]; r.script != nil && string(r.plan.Call.Reply.Word()) != "NOSCRIPT" {
			calls[r.script]++
			allowed += float64(accounts.Limit(r.script))
		}
	}
	for script, n := range calls {
		if script.Origin != budget.Builtin {
			share := time.Duration(float64(whole.Took) * float64(accounts.Limit(script)) / allowed)
			script.Spend(share, n)
			accounts.Judge(script, c.user, share)
		}
	}
}

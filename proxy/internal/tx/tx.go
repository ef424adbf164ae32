// Package tx is a client's MULTI and WATCH. Its commands stay here until EXEC
// and then go in one piece, so only WATCH needs a connection of its own.
package tx

import (
	"bytes"
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/pubsub"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// A queued command costs about this much memory beyond its bytes.
const (
	commandOverhead = 400
	wordOverhead    = 24
)

// Transaction is the transaction side of one client.
type Transaction struct {
	Conn *conn.Conn
	Subs *pubsub.Subscriber
	// RunLocal answers a queued command that has a handler.
	RunLocal func(*gate.Request) error

	state
}

// state is what lasts from the first WATCH or MULTI until the transaction ends.
type state struct {
	phase    gate.Phase
	firstKey []byte
	queued   []gate.Request
	// size is about the memory of the queue, and charged what the client's account holds for it.
	size, charged int
	// failed is set when a command could not be queued, and unwatched when a WATCH failed. EXEC then runs nothing.
	failed, unwatched bool
	// local is set once a command with a handler is queued, and unsubscribes once such a command does that.
	local, unsubscribes bool
	lease               *upstream.Lease
}

// State returns what the gate needs to know.
func (t *Transaction) State() gate.Tx {
	return gate.Tx{Phase: t.phase, Watching: t.lease != nil, FirstKey: t.firstKey}
}

// End forgets the queued commands and the watched keys.
func (t *Transaction) End() {
	if t.lease != nil {
		t.lease.Close()
	}
	t.Conn.Wire.Memory.Release(t.charged)
	t.Conn.Activity.Transaction.Store(0)
	t.state = state{}
}

// Refuse notes that a request was refused, and returns the error that its client is due.
func (t *Transaction) Refuse(r *gate.Request, refusal error) error {
	queuing := t.phase == gate.Queuing
	switch {
	case queuing && r.Entry.Has(registry.Executes):
		t.End()
		return errs.ExecAbort(strings.TrimPrefix(refusal.Error(), "ERR "))
	case queuing:
		t.failed = true
		t.queued = nil
		t.Conn.Wire.Memory.Release(t.charged)
		t.charged = 0
	case r.Entry.Has(registry.Watches) && len(r.Args) > 1:
		t.unwatched = true
	}
	return refusal
}

func (t *Transaction) noteKey(key []byte) {
	if t.firstKey == nil {
		t.firstKey = bytes.Clone(key)
	}
}

// Multi runs MULTI.
func (t *Transaction) Multi() error {
	if t.phase == gate.Queuing {
		return errs.Bad("MULTI calls can not be nested")
	}
	t.phase = gate.Queuing
	t.Conn.Activity.Transaction.Store(1)
	t.Conn.Out.Raw(resp.OK)
	return nil
}

// Discard runs DISCARD.
func (t *Transaction) Discard() error {
	if t.phase != gate.Queuing {
		return errs.Bad("DISCARD without MULTI")
	}
	t.End()
	t.Conn.Out.Raw(resp.OK)
	return nil
}

// Watch runs WATCH.
func (t *Transaction) Watch(r *gate.Request) error {
	if t.phase == gate.Queuing {
		return errs.Bad("WATCH inside MULTI is not allowed")
	}
	c := t.Conn
	if t.lease == nil {
		t.lease = c.Services.Upstream.NewLease(c.Services.Expired, link.Held)
	}
	watch := &r.Plan.Call
	watch.ReadOnly = true
	c.Do(watch, t.lease)
	t.noteKey(watch.Key)
	if watch.Failed() {
		t.unwatched = true
		return watch.Err()
	}
	t.lease.Watched(&c.Sender)
	c.Out.Raw(watch.Reply)
	return nil
}

// Unwatch runs UNWATCH.
func (t *Transaction) Unwatch() error {
	if t.phase != gate.Executing {
		t.End()
	}
	t.Conn.Out.Raw(resp.OK)
	return nil
}

// Enqueue keeps an admitted request for EXEC.
func (t *Transaction) Enqueue(r *gate.Request) error {
	t.size += len(r.Frame) + commandOverhead + wordOverhead*len(r.Args)
	if err := t.whyNotQueued(r); err != nil {
		return t.Refuse(r, err)
	}
	if !t.failed {
		t.charge()
		// The command must outlive the memory that it was read into. Its plan does not: EXEC admits it again.
		t.queued = append(t.queued, gate.Request{Command: new(wire.Arena).Keep(r.Frame), ToldKeys: r.ToldKeys})
		t.Conn.Activity.Transaction.Add(1)
		t.noteKey(r.Plan.Call.Key)
		t.local = t.local || r.Entry.Kind == registry.Local
		t.unsubscribes = t.unsubscribes || r.Entry.Has(registry.Unsubscribes)
	}
	t.Conn.Out.Raw(resp.Queued)
	return nil
}

// charge covers the queue, and the copy of it that EXEC sends.
func (t *Transaction) charge() {
	account := t.Conn.Wire.Memory
	more := 2*t.size - t.charged
	if t.size <= memory.Allowance || !account.Reserve(more) { // That fails only for a client that has left.
		account.Charge(more)
	}
	t.charged += more
}

func (t *Transaction) whyNotQueued(r *gate.Request) error {
	c, e := t.Conn, r.Entry
	namesNoSlot := e.Fanout.Scope == registry.EveryMaster || e.Fanout.Scope == registry.MastersInTurn
	switch {
	case r.Plan.Wait != nil:
		return r.Plan.Wait.InMulti
	case namesNoSlot && c.Services.Upstream.Cluster():
		return errs.Unsupported(e.Name+" goes to every master of the cluster, so it cannot be part of a transaction", "send it outside MULTI")
	case e.Has(registry.AheadOfExec) && (t.Subs.Connected() || t.unsubscribes):
		return errs.Unsupported(e.Name+" inside MULTI needs a connection that has no subscriptions yet, and must come before any UNSUBSCRIBE",
			"send it outside MULTI")
	case !t.failed && t.size > int(c.Snapshot.Config.Limits.MaxRequest):
		return errs.Unsupported("the transaction is larger than limits.max_request", "raise limits.max_request, or split the transaction")
	}
	return nil
}

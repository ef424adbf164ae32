// Package gate decides whether a request may run, and what it comes to. Nothing reaches Redis without
// passing it. It does no I/O: what only Redis can tell it, it asks of its caller by an error.
package gate

import (
	"errors"
	"strings"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/denials"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// These are not refusals: the request is to be admitted again with what was lacking.
var (
	ErrNeedsTable = errors.New("the upstream's COMMAND table has not come")
	ErrNeedsKeys  = errors.New("only COMMAND GETKEYS can tell the keys")
)

var errInMulti = errs.Bad("Command not allowed inside a transaction")

// Gate holds the memory of the requests that it has admitted. The zero Gate is ready.
type Gate struct {
	planner commands.Planner
	keys    [][]byte
	// found and use are reused by each Admit, so that it allocates nothing.
	found catalog.Keys
	use   policy.Use
	// Writes are those admitted so far, and behindWrite is set while any write is unanswered.
	Writes      denials.Writes
	behindWrite bool
}

// Reset ends the life of all requests so far.
func (g *Gate) Reset() {
	g.planner.Reset()
	g.found.Reset()
	g.use = policy.Use{}
	g.Writes.Reset()
	clear(g.keys)
	g.keys = g.keys[:0]
}

// Admit completes r, which has only its Command and ToldKeys, or returns why it may not run and leaves it no call.
func (g *Gate) Admit(s *Snapshot, caller *Caller, r *Request) error {
	err := g.admit(s, caller, r)
	if err != nil {
		r.Plan.Call = call.Call{}
		return err
	}
	g.noteWrite(s, r)
	return nil
}

func (g *Gate) admit(s *Snapshot, caller *Caller, r *Request) error {
	if err := lookUp(s, caller, r); err != nil {
		return err
	}
	if err := checkState(caller, r.Entry); err != nil {
		return err
	}
	if err := permitCommand(caller, r); err != nil {
		return err
	}
	keys, err := g.plan(s, caller, r)
	if err != nil {
		return err
	}
	if err := permitKeys(caller, r, keys); err != nil {
		return err
	}
	if caller.Tx.Phase != NoMulti {
		r.Plan.Fallback = nil
	}
	if err := checkVersion(s, r); err != nil {
		return err
	}
	r.Route = routeOf(caller, r)
	if caller.Tx.Phase == Executing || caller.Judged {
		return nil
	}
	if err := g.checkPolicy(caller, r, keys); err != nil {
		return err
	}
	if r.Script != nil {
		return s.Budget.Admit(r.Script, caller.Client.User)
	}
	return nil
}

func lookUp(s *Snapshot, caller *Caller, r *Request) error {
	e, err := s.Commands.LookUp(r.Args)
	r.Entry = e
	anonymous := caller.User == nil && len(s.Users) > 0
	unsure := !s.KnowsUpstream && e.Has(registry.Unconfirmed)
	switch {
	case unsure && anonymous:
		return errs.ErrNoAuth
	case unsure:
		return ErrNeedsTable
	case err != nil:
		return err
	case !catalog.Fits(e.Arity, len(r.Args)):
		return errs.Arity(e.Name)
	case anonymous && !e.Has(registry.BeforeAuth):
		return errs.ErrNoAuth
	}
	return nil
}

// checkState refuses what the connection cannot do as it stands.
func checkState(caller *Caller, e *registry.Entry) error {
	misplaced := caller.Tx.Phase != NoMulti && e.Has(registry.NotInMulti)
	switch {
	case e.Kind == registry.Refused:
		return e.Refusal
	case misplaced && e.Kind == registry.Local:
		return errs.Limited(errInMulti, "send it before MULTI")
	case misplaced:
		return errInMulti
	case caller.PubSubOnly && !e.Has(registry.WhileSubscribed):
		return errs.Bad("Can't execute '" + strings.ToLower(e.Name) +
			"': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context")
	}
	return nil
}

// checkVersion refuses what the upstream is too old for, since Redis does not roll back a script that fails.
func checkVersion(s *Snapshot, r *Request) error {
	switch {
	case !r.Plan.NeedsRedis62:
	case !s.KnowsUpstream:
		return ErrNeedsTable
	case s.Outdated != "":
		return errs.Bad("this use of " + r.Entry.Name + " needs Redis 6.2 or later, and the upstream is " + errs.Printable(s.Outdated) + "; nothing was written")
	}
	return nil
}

func routeOf(caller *Caller, r *Request) Route {
	switch e := r.Entry; {
	case r.Route == Remembered:
		return Remembered
	case caller.Tx.Phase == Queuing && !e.Has(registry.NotQueued):
		return Queued
	case e.Kind == registry.Local:
		return Local
	case r.Plan.Wait != nil:
		return Waiting
	case e.Kind == registry.Own:
		return Batched
	case e.Redis.MayBlock(r.Args):
		return Blocking
	case caller.Cluster && e.Fanout.Scope != registry.OneSlot:
		return FannedOut
	}
	return Batched
}

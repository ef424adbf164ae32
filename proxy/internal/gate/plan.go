package gate

import (
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// plan makes r's call, and returns its keys, which last until the next plan.
func (g *Gate) plan(s *Snapshot, caller *Caller, r *Request) (*catalog.Keys, error) {
	g.found.Reset()
	switch {
	case r.Entry.Kind == registry.Own:
		return &g.found, g.planOwn(s, caller, r)
	case r.Entry.Redis != nil:
		return &g.found, g.planRelayed(s, caller, r)
	}
	return &g.found, nil
}

func (g *Gate) planOwn(s *Snapshot, caller *Caller, r *Request) error {
	if !g.recall(s, caller, r) {
		if err := g.planner.Plan(s.Table, s.Clock, r.Entry.Command, r.Args, &r.Plan); err != nil {
			return err
		}
		r.Script = r.Entry.Script
	}
	for _, key := range r.Plan.Keys {
		g.found.Add(key, r.Plan.GivenKey)
	}
	r.Plan.Call.Unbounded = r.Entry.Command.Unbounded
	return nil
}

func (g *Gate) planRelayed(s *Snapshot, caller *Caller, r *Request) error {
	e := r.Entry
	if !g.found.Find(e.Redis, r.Args) {
		if r.ToldKeys == nil {
			return ErrNeedsKeys
		}
		for _, key := range r.ToldKeys.List() {
			g.found.Add(key.Text(), e.Redis.Writes)
		}
		g.found.GuessWritten(e.Redis)
	}
	first := len(g.keys)
	g.keys = append(g.keys, g.found.All...)
	r.Plan.Keys = g.keys[first:]

	relay := &r.Plan.Call
	relay.Frame = r.Frame
	relay.ReadOnly = e.Redis.ReadOnly || e.Has(registry.OnlyReads)
	relay.Pausable = e.Has(registry.Pausable)
	relay.Ordinary = true
	relay.Verbatim = e.Redact == nil
	relay.Unbounded = !hasShortReply(e, r.Args)
	relay.FlushesScripts = e.Has(registry.FlushesScripts)
	if len(r.Plan.Keys) > 0 {
		relay.Key = r.Plan.Keys[0]
	}
	if e.Rules&policy.RawScript != 0 {
		relay.UserScript = true
		relay.Timed = true
		relay.Declared = r.Plan.Keys
		r.Script = clientScript(s, caller, e, r.Args[1])
	} else if e.Has(registry.LoadsScript) && len(r.Args) == 3 {
		clientScript(s, caller, e, r.Args[2])
	}
	return nil
}

// clientScript returns a script's record in the budget, and tells that what the command shows of it.
func clientScript(s *Snapshot, caller *Caller, e *registry.Entry, arg []byte) *budget.Script {
	script := s.Budget.ClientScript(scriptName(e, arg), caller.Client.Who)
	if !e.Has(registry.NamesSHA|registry.NamesFunction) && !script.Described() {
		script.Describe(arg, policy.HidesKeys(arg))
	}
	return script
}

func hasShortReply(e *registry.Entry, args [][]byte) bool {
	if e.Has(registry.ShortWithoutGet) {
		return len(args) < 3 || !slices.ContainsFunc(args[3:], func(arg []byte) bool { return catalog.Is(arg, "GET") })
	}
	return e.Has(registry.ShortReply)
}

// scriptName is the SHA-1 of a script, however it is sent, or the name of a function.
func scriptName(e *registry.Entry, arg []byte) string {
	switch {
	case e.Has(registry.NamesFunction):
		return "function:" + errs.Printable(arg)
	case e.Has(registry.NamesSHA):
		return strings.ToLower(errs.Printable(arg))
	}
	sum := sha1.Sum(arg)
	return hex.EncodeToString(sum[:])
}

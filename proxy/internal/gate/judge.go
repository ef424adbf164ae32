package gate

import (
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

func (g *Gate) checkPolicy(caller *Caller, r *Request, keys *catalog.Keys) error {
	e, rules := r.Entry, caller.Rules
	keysAreOurs := e.Kind == registry.Own && !r.Plan.GivenKey
	inlineLimit := (r.Plan.InlineLimit != "" || r.Plan.InlineMax || r.Plan.InlineRate) && rules.WatchesInlineLimits()
	inTransaction := caller.Tx.Phase == Queuing || e.Has(registry.Watches)
	if keysAreOurs && !inlineLimit && !inTransaction {
		return nil
	}
	// The fields are set one by one, since clearing the whole would show in the cost of a GET.
	use := &g.use
	use.Command, use.Traits, use.Args = e.Name, e.Rules, r.Args
	use.Keys, use.Written = keys.All, keys.Written
	use.Client, use.Cluster, use.History = caller.Client, caller.Cluster, caller.History
	use.InTransaction, use.FirstKey = inTransaction, nil
	if inTransaction {
		use.FirstKey = caller.Tx.FirstKey
	}
	if inlineLimit {
		if err := checkInline(rules, use, r); err != nil {
			return err
		}
	}
	if keysAreOurs {
		return rules.CheckSlots(use)
	}
	if !caller.Tx.Watching {
		rules.CheckHistory(use, caller.Now)
	}
	if r.Script != nil && r.Script.HidesKeys() {
		rules.NoteUndeclared(use)
	}
	return rules.Check(use)
}

func checkInline(rules *policy.Rules, use *policy.Use, r *Request) error {
	switch {
	case r.Plan.InlineRate:
		rules.NoteInlineRate(use)
		return nil
	case r.Plan.InlineMax:
		return rules.CheckInlineMax(use)
	}
	return rules.CheckInlineLimit(use, r.Plan.InlineLimit)
}

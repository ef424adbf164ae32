package meter

import (
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// SpendTransaction charges a transaction, which can only be timed whole: to its one command, or else to EXEC and its scripts.
func (m *Meter) SpendTransaction(exec *registry.Entry, queued []gate.Request, whole *call.Call, by Origin) {
	if whole.Sharers == 0 {
		return
	}
	names := [][]byte{[]byte(exec.Name)}
	var charged *gate.Request
	for i := range queued {
		names = append(names, queued[i].Args[0])
		if queued[i].Route != gate.Local {
			charged = &queued[i]
		}
	}
	if whole.Transaction.Queued > 1 {
		charged = &gate.Request{Command: wire.Command{Args: names}, Entry: exec, Script: m.Budget.Own(exec.Name, budget.Builtin, 0)}
		m.spendShares(queued, whole, by.Sender)
	}
	m.Spend(charged, whole, by)
}

// spendShares divides a transaction's time among its scripts in proportion to their budgets, so that
// MULTI is no way around a quarantine: all overrun if it took longer than their budgets together.
func (m *Meter) spendShares(queued []gate.Request, whole *call.Call, by budget.Sender) {
	calls := map[*budget.Script]int{}
	var allowed float64
	for i := range queued {
		if r := &queued[i]; r.Script != nil && !r.Plan.Call.ScriptMissing() {
			calls[r.Script]++
			allowed += float64(m.Budget.Limit(r.Script))
		}
	}
	for script, n := range calls {
		if script.Origin != budget.Builtin {
			share := time.Duration(float64(whole.Took) * float64(m.Budget.Limit(script)) / allowed)
			script.Spend(share, n)
			if m.Budget.Believes(script, share, whole.Doubtful) {
				m.Budget.Judge(script, by, budget.Span{Took: share, Ended: whole.Ended})
			}
		}
	}
}

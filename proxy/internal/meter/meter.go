// Package meter records answered requests in the metrics, the budget and the slow log.
package meter

import (
	"net"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// Meter counts runs of like commands, so that a pipeline touches the shared counters a few times and not once a command.
type Meter struct {
	Metrics *metrics.Metrics
	Budget  *budget.Budget

	commands commandRun
	scripts  scriptRun
	quotas   quotaRuns
}

// Origin is who sent a request.
type Origin struct {
	budget.Sender
	Name string
	Conn net.Conn
}

// Command records a command whose reply starts the given bytes.
func (m *Meter) Command(e *registry.Entry, reply resp.Raw, took time.Duration) {
	m.commands.add(e.Metrics, metrics.ResultOf(reply), took)
	if reply.IsError() {
		m.Metrics.Failures.Note(e.Metrics.Name(), reply)
	}
}

// Outcome records what the reply of an own command came to.
func (m *Meter) Outcome(plan *commands.Plan, outcome commands.Outcome) {
	switch {
	case outcome == commands.LockLost:
		m.Metrics.LocksLost.Inc()
	case outcome != commands.Done && plan.Quota != "":
		m.quotas.add(m.Metrics, commands.Decision{Quota: plan.Quota, Outcome: outcome})
	}
	for _, decision := range plan.Decisions() {
		m.quotas.add(m.Metrics, decision)
	}
}

// Spend charges the time of a call to the script of r.
func (m *Meter) Spend(r *gate.Request, timed *call.Call, by Origin) {
	if timed.Sharers == 0 || (timed.UserScript && timed.ScriptMissing()) {
		return
	}
	series := r.Entry.ScriptMetrics
	m.scripts.add(r.Script, series, timed.Took, timed.Sharers)
	if !timed.Leads || !m.Budget.Believes(r.Script, timed.Took, timed.Doubtful) {
		return
	}
	overran := m.Budget.Judge(r.Script, by.Sender, budget.Span{Took: timed.Took, Ended: timed.Ended})
	if overran {
		m.Metrics.BudgetExceeded.WithLabelValues(series.Name()).Inc()
	}
	if log := &m.Budget.Log; log.Wants(timed.Took, overran) {
		log.Add(timed.Took, loggable(r), by.Conn.RemoteAddr().String(), by.Name)
	}
}

func loggable(r *gate.Request) [][]byte {
	if r.Entry.Kind == registry.Own {
		return r.Entry.Command.Redact(r.Args)
	}
	return r.Args
}

// Flush passes on all that has been counted.
func (m *Meter) Flush() {
	m.commands.flush()
	m.scripts.flush()
	m.quotas.flush()
	*m = Meter{Metrics: m.Metrics, Budget: m.Budget, quotas: m.quotas}
}

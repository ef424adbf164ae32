package meter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// commandRun is n commands that had the same result and took as long.
type commandRun struct {
	series *metrics.Command
	result metrics.Result
	took   time.Duration
	n      int
}

func (r *commandRun) add(series *metrics.Command, result metrics.Result, took time.Duration) {
	if r.series != series || r.result != result || r.took != took {
		r.flush()
		*r = commandRun{series: series, result: result, took: took}
	}
	r.n++
}

func (r *commandRun) flush() {
	if r.n > 0 {
		r.series.Observe(r.result, r.took, r.n)
	}
}

// scriptRun is n of the callers of one script call.
type scriptRun struct {
	script     *budget.Script
	series     *metrics.Command
	took       time.Duration
	sharers, n int
}

func (r *scriptRun) add(script *budget.Script, series *metrics.Command, took time.Duration, sharers int) {
	if r.script != script || r.took != took || r.sharers != sharers {
		r.flush()
		*r = scriptRun{script: script, series: series, took: took, sharers: sharers}
	}
	r.n++
}

func (r *scriptRun) flush() {
	if r.n > 0 {
		each := r.took / time.Duration(r.sharers)
		r.script.Spend(each, r.n)
		r.series.InRedis.Observe(each, r.n)
	}
}

// quotaRuns counts the decisions of a few quotas, since the takes of a group alternate between them.
// The runs outlast a flush, which spares the next commands the search for their counters.
type quotaRuns struct {
	of   *metrics.Metrics
	runs []quotaRun
}

const maxQuotaRuns = 16

type quotaRun struct {
	commands.Decision
	counter prometheus.Counter
	n       int
}

func (r *quotaRuns) add(m *metrics.Metrics, decision commands.Decision) {
	for i := range r.runs {
		if run := &r.runs[i]; run.Decision == decision && r.of == m {
			run.n++
			return
		}
	}
	if len(r.runs) == maxQuotaRuns || r.of != m {
		r.flush()
		*r = quotaRuns{of: m, runs: r.runs[:0]}
	}
	r.runs = append(r.runs, quotaRun{decision, counterOf(m, decision), 1})
}

func (r *quotaRuns) flush() {
	for i := range r.runs {
		if run := &r.runs[i]; run.n > 0 {
			run.counter.Add(float64(run.n))
			run.n = 0
		}
	}
}

func counterOf(m *metrics.Metrics, d commands.Decision) prometheus.Counter {
	switch d.Outcome {
	case commands.Allowed:
		return m.QuotaDecisions.WithLabelValues(d.Quota, "allowed")
	case commands.ShadowDenied:
		return m.QuotaDecisions.WithLabelValues(d.Quota, "shadow_denied")
	case commands.UncheckedAllowed:
		return m.QuotaUnchecked.WithLabelValues(d.Quota, "allowed")
	case commands.UncheckedDenied:
		return m.QuotaUnchecked.WithLabelValues(d.Quota, "denied")
	case commands.UnknownPlan:
		return m.UnknownPlans.WithLabelValues(d.Quota)
	}
	return m.QuotaDecisions.WithLabelValues(d.Quota, "denied")
}

package meter

import (
	"time"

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
	account    *budget.Script
	series     *metrics.Command
	took       time.Duration
	sharers, n int
}

func (r *scriptRun) add(account *budget.Script, series *metrics.Command, took time.Duration, sharers int) {
	if r.account != account || r.took != took || r.sharers != sharers {
		r.flush()
		*r = scriptRun{account: account, series: series, took: took, sharers: sharers}
	}
	r.n++
}

func (r *scriptRun) flush() {
	if r.n > 0 {
		each := r.took / time.Duration(r.sharers)
		r.account.Spend(each, r.n)
		r.series.InRedis.Observe(each, r.n)
	}
}

// quotaRun is takes of one quota.
type quotaRun struct {
	name            string
	allowed, denied int
}

func (r *quotaRun) add(m *metrics.Metrics, quota string, allowed bool) {
	if r.name != quota {
		r.flush(m)
		*r = quotaRun{name: quota}
	}
	if allowed {
		r.allowed++
	} else {
		r.denied++
	}
}

func (r *quotaRun) flush(m *metrics.Metrics) {
	if r.allowed > 0 {
		m.QuotaDecisions.WithLabelValues(r.name, "allowed").Add(float64(r.allowed))
	}
	if r.denied > 0 {
		m.QuotaDecisions.WithLabelValues(r.name, "denied").Add(float64(r.denied))
	}
}

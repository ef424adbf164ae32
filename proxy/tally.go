package proxy

import (
	"time"

	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// tally counts runs of like commands, so that a pipeline touches the shared counters a few times and not once a command.
type tally struct {
	commands commandRun
	scripts  scriptRun
	quota    quotaRun
}

type commandRun struct {
	meter  *metrics.Command
	result metrics.Result
	took   time.Duration
	n      int
}

type scriptRun struct {
	account    *budget.Script
	meter      *metrics.Command
	took       time.Duration
	sharers, n int
}

type quotaRun struct {
	name            string
	allowed, denied int
}

func (t *tally) command(meter *metrics.Command, result metrics.Result, took time.Duration) {
	if run := &t.commands; run.meter != meter || run.result != result || run.took != took {
		run.flush()
		*run = commandRun{meter: meter, result: result, took: took}
	}
	t.commands.n++
}

func (r *commandRun) flush() {
	if r.n > 0 {
		r.meter.Observe(r.result, r.took, r.n)
	}
}

func (t *tally) script(account *budget.Script, meter *metrics.Command, took time.Duration, sharers int) {
	if run := &t.scripts; run.account != account || run.took != took || run.sharers != sharers {
		run.flush()
		*run = scriptRun{account: account, meter: meter, took: took, sharers: sharers}
	}
	t.scripts.n++
}

func (r *scriptRun) flush() {
	if r.n > 0 {
		each := r.took / time.Duration(r.sharers)
		r.account.Spend(each, r.n)
		r.meter.InRedis.Observe(each, r.n)
	}
}

func (t *tally) decision(m *metrics.Metrics, quota string, allowed bool) {
	if t.quota.name != quota {
		t.quota.flush(m)
		t.quota = quotaRun{name: quota}
	}
	if allowed {
		t.quota.allowed++
	} else {
		t.quota.denied++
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

func (t *tally) flush(m *metrics.Metrics) {
	t.commands.flush()
	t.scripts.flush()
	t.quota.flush(m)
	*t = tally{}
}

package policy

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// maxFindings bounds the report. Past it, new findings are counted under their rule and command alone.
const maxFindings = 1000

// Report gathers violations. It outlives reloads.
type Report struct {
	log     *slog.Logger
	metrics *metrics.Metrics
	shared  *sharedHistory
	// WouldRefuse counts the uses that only an audit let pass.
	WouldRefuse atomic.Int64

	mu       sync.Mutex
	findings map[finding.Kind]*line
}

type line struct {
	finding.Finding
	last time.Time
}

// NewReport returns an empty report, which also counts in the metrics and logs each new finding.
func NewReport(log *slog.Logger, m *metrics.Metrics) *Report {
	return &Report{log: log, metrics: m, shared: new(sharedHistory), findings: map[finding.Kind]*line{}}
}

func (r *Report) count(f finding.Finding, refused bool) (action config.Mode) {
	switch {
	case f.Level == finding.Exempt:
		r.metrics.PolicyExempt.WithLabelValues(f.Rule).Inc()
		return config.Off
	case refused:
		action = config.Deny
	case f.Level == finding.WouldRefuse:
		r.metrics.WouldRefuse.Inc()
		r.WouldRefuse.Add(1)
		fallthrough
	default:
		action = config.Warn
	}
	r.metrics.PolicyViolations.WithLabelValues(f.Rule, string(action)).Inc()
	return action
}

func (r *Report) add(f finding.Finding, refused bool) {
	action := r.count(f, refused)
	r.mu.Lock()
	if r.findings[f.Kind] == nil && len(r.findings) >= maxFindings {
		f.Shape, f.Who = "(more)", ""
	}
	known := r.findings[f.Kind]
	isNew := known == nil
	if isNew {
		known = &line{Finding: f}
		r.findings[f.Kind] = known
	}
	f.Count = 1
	known.Add(f)
	known.last = time.Now()
	r.mu.Unlock()
	if isNew && action != config.Off {
		r.log.Warn("new policy finding", "rule", f.Rule, "action", action, "command", f.Command, "keys", f.Shape, "who", f.Who, "fix", f.Fix)
	}
}

// Findings lists the findings, the most pressing first.
func (r *Report) Findings() []finding.Finding {
	r.mu.Lock()
	all := make([]finding.Finding, 0, len(r.findings))
	for _, known := range r.findings {
		f := known.Finding
		f.Age = int64(time.Since(known.last).Seconds())
		all = append(all, f)
	}
	r.mu.Unlock()
	return finding.Merge(all)
}

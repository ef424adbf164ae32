// Package metrics declares every Prometheus metric. Labels come from bounded
// sets only: nothing that a client types becomes a label.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics holds the metrics of one server.
type Metrics struct {
	Registry *prometheus.Registry

	BudgetExceeded   *prometheus.CounterVec
	PolicyViolations *prometheus.CounterVec
	PolicyExempt     *prometheus.CounterVec
	WouldRefuse      prometheus.Counter
	QuotaDecisions   *prometheus.CounterVec
	QuotaUnchecked   *prometheus.CounterVec
	UnknownPlans     *prometheus.CounterVec
	LocksLost        prometheus.Counter
	LockWaiters      prometheus.Gauge
	Renewals         prometheus.Gauge
	Clients          prometheus.Gauge
	ClientsDropped   *prometheus.CounterVec
	LaneDepth        prometheus.Gauge
	BatchSize        prometheus.Histogram
	MergedCalls      prometheus.Counter
	UpstreamUp       *prometheus.GaugeVec
	UpstreamReplica  *prometheus.GaugeVec
	UpstreamErrors   *prometheus.CounterVec
	Reloads          *prometheus.CounterVec
	ConfigRefused    prometheus.Gauge
	ConfigInfo       *prometheus.GaugeVec
	FleetErrors      prometheus.Counter
	Users            Users

	// Failures, and Pings of the masters, are only for the status page.
	Failures Failures
	Pings    Histogram

	commands commandSet
}

// Users are the metrics that have the label user.
type Users struct {
	Commands, Slowed, Rejected, FailedLogins *prometheus.CounterVec
	Clients                                  *prometheus.GaugeVec
}

// New registers all metrics.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	auto := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	// A series that exists from the start lets increase() see its first event.
	preset := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := counters(name, help, label)
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	gauge := func(name, help string) prometheus.Gauge {
		return auto.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m := &Metrics{
		Registry:         registry,
		BudgetExceeded:   counters("atomgate_budget_exceeded_total", "Calls that took longer than their budget inside Redis.", "script"),
		PolicyViolations: counters("atomgate_policy_violations_total", "Commands that broke a policy rule.", "rule", "action"),
		PolicyExempt:     counters("atomgate_policy_exempt_total", "Commands that broke a rule and were exempt from it.", "rule"),
		WouldRefuse:      counters("atomgate_policy_would_refuse_total", "Commands that only an audit let pass.").WithLabelValues(),
		QuotaDecisions:   counters("atomgate_quota_decisions_total", "Takes that a quota allowed or denied, or as a shadow would have denied.", "quota", "result"),
		QuotaUnchecked:   counters("atomgate_quota_unchecked_total", "Takes and peeks that on_unavailable answered without Redis.", "quota", "result"),
		UnknownPlans:     counters("atomgate_quota_unknown_plans_total", "Takes with a plan that none of their quotas lists.", "quota"),
		LocksLost:        counters("atomgate_locks_lost_total", "Releases, extends and finishes by a token that holds nothing, and renewals that found their hold lost.").WithLabelValues(),
		LockWaiters:      gauge("atomgate_lock_waiters", "Connections that wait for a lock, a semaphore or a once-record."),
		Renewals:         gauge("atomgate_renewals", "Holds that RENEW keeps fresh."),
		Clients:          gauge("atomgate_clients", "Open client connections."),
		ClientsDropped: preset("atomgate_clients_dropped_total", "Connections that the sidecar refused or closed.",
			"reason", "max_clients", "max_client_output", "memory", "broken_reply", "protocol", "subscription", "tracking", "upstream", "panic"),
		LaneDepth: gauge("atomgate_lane_depth", "Calls that are queued for Redis or in flight."),
		BatchSize: auto.NewHistogram(prometheus.HistogramOpts{
			Name: "atomgate_batch_size", Help: "Calls in one write to Redis.", Buckets: prometheus.ExponentialBuckets(1, 4, 7),
		}),
		MergedCalls: counters("atomgate_merged_calls_total", "Calls that shared one call to Redis with others.").WithLabelValues(),
		UpstreamUp: auto.NewGaugeVec(prometheus.GaugeOpts{
			Name: "atomgate_upstream_up", Help: "Whether a Redis master answers.",
		}, []string{"node"}),
		UpstreamReplica: auto.NewGaugeVec(prometheus.GaugeOpts{
			Name: "atomgate_upstream_replica", Help: "Whether a server that should be a master is a replica.",
		}, []string{"node"}),
		UpstreamErrors: preset("atomgate_upstream_errors_total", "Failed dials, broken links, redirects, and calls that Redis turned away for now.",
			"kind", "dial", "link", "redirect", "refused"),
		Reloads:       preset("atomgate_reloads_total", "Reloads of the config.", "result", "ok", "error"),
		ConfigRefused: gauge("atomgate_config_refused", "Whether the last reload failed, which leaves an earlier config in force."),
		ConfigInfo: auto.NewGaugeVec(prometheus.GaugeOpts{
			Name: "atomgate_config_info", Help: "Always 1. The hash covers the settings that the sidecars of one Redis must agree on.",
		}, []string{"hash", "fleet", "mode"}),
		FleetErrors: counters("atomgate_fleet_errors_total", "Summaries that could not be written to Redis.").WithLabelValues(),
		Users: Users{
			Commands:     counters("atomgate_user_commands_total", "Commands that a user sent.", "user"),
			Slowed:       counters("atomgate_user_slowed_seconds_total", "Time that a user's connections waited for max_rate.", "user"),
			Rejected:     counters("atomgate_user_rejected_total", "Logins that a user's max_clients refused.", "user"),
			FailedLogins: counters("atomgate_failed_logins_total", "Logins with a wrong name or password.", "user"),
			Clients:      auto.NewGaugeVec(prometheus.GaugeOpts{Name: "atomgate_user_clients", Help: "A user's connections."}, []string{"user"}),
		},
	}
	m.Users.FailedLogins.WithLabelValues("(unknown)")
	auto.NewGauge(prometheus.GaugeOpts{
		Name: "atomgate_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	registry.MustRegister(&m.commands, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// ReportMemory adds the gauges of the memory budget.
func (m *Metrics) ReportMemory(limit int64, used func() int64) {
	auto := promauto.With(m.Registry)
	auto.NewGauge(prometheus.GaugeOpts{Name: "atomgate_memory_limit_bytes", Help: "limits.memory, of which buffers may take five eighths."}).Set(float64(limit))
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "atomgate_memory_used_bytes", Help: "Bytes in buffers for requests and replies."},
		func() float64 { return float64(used()) })
}

// ReportReady adds the gauge that follows /readyz. It exists even when no master
// has ever been found, which atomgate_upstream_up does not.
func (m *Metrics) ReportReady(ready func() bool) {
	promauto.With(m.Registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "atomgate_ready", Help: "Whether /readyz passes."}, func() float64 {
		if ready() {
			return 1
		}
		return 0
	})
}

package metrics

import "github.com/prometheus/client_golang/prometheus"

// Event is a kind of thing that is counted.
type Event uint8

// The events. Each comment says what its series are named by.
const (
	// By command.
	Calls Event = iota
	Errors
	CallMicros
	// By the Cause of a Failure.
	Failed
	// By quota.
	Allowed
	Denied
	ShadowDenied
	Unchecked
	// By reason.
	Dropped
	// By nothing.
	Lost
	Pings
	PingMicros
)

// Series names one count.
type Series struct {
	Event Event
	Name  string
}

// Counts are totals since the start, or their growth over some time. None is 0.
type Counts map[Series]uint64

func (c Counts) add(event Event, name string, n uint64) {
	if n > 0 {
		c[Series{event, name}] += n
	}
}

// Of returns one count.
func (c Counts) Of(event Event, name string) uint64 { return c[Series{event, name}] }

// Sum adds up the series of an event.
func (c Counts) Sum(event Event) (sum uint64) {
	for series, n := range c {
		if series.Event == event {
			sum += n
		}
	}
	return sum
}

// Since returns what has been added to earlier counts.
func (c Counts) Since(earlier Counts) Counts {
	more := Counts{}
	for series, n := range c {
		more.add(series.Event, series.Name, n-min(earlier[series], n))
	}
	return more
}

// Counts reads the totals that the status page follows.
func (m *Metrics) Counts() Counts {
	counts := Counts{}
	m.commands.each(func(c *Command) {
		for result := range c.results {
			n := c.results[result].Load()
			counts.add(Calls, c.name, n)
			if Result(result) != succeeded {
				counts.add(Errors, c.name, n)
			}
		}
		counts.add(CallMicros, c.name, uint64(c.duration.micros.Load()))
	})
	for i := range m.Failures {
		counts.add(Failed, causes[i], m.Failures[i].count.Load())
	}
	for i := range m.Pings.buckets {
		counts.add(Pings, "", m.Pings.buckets[i].Load())
	}
	counts.add(PingMicros, "", uint64(m.Pings.micros.Load()))
	decisions := map[string]Event{"allowed": Allowed, "denied": Denied, "shadow_denied": ShadowDenied}
	read(m.QuotaDecisions, func(labels map[string]string, n uint64) { counts.add(decisions[labels["result"]], labels["quota"], n) })
	read(m.QuotaUnchecked, func(labels map[string]string, n uint64) { counts.add(Unchecked, labels["quota"], n) })
	read(m.ClientsDropped, func(labels map[string]string, n uint64) { counts.add(Dropped, labels["reason"], n) })
	read(m.LocksLost, func(_ map[string]string, n uint64) { counts.add(Lost, "", n) })
	return counts
}

// read visits the series of some counters, which only a registry can list.
func read(counters prometheus.Collector, visit func(labels map[string]string, n uint64)) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(counters)
	families, _ := registry.Gather() // Counters cannot fail.
	for _, family := range families {
		for _, series := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			visit(labels, uint64(series.GetCounter().GetValue()))
		}
	}
}

package metrics

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/atomgate/atomgate/internal/resp"
)

// Result classifies a reply.
type Result uint8

const (
	succeeded Result = iota
	failed
	refused
	unavailable
	uncertain
)

var resultNames = [...]string{succeeded: "ok", failed: "error", refused: "refused", unavailable: "unavailable", uncertain: "uncertain"}

// ResultOf classifies a reply by its first word.
func ResultOf(reply resp.Raw) Result {
	if !reply.IsError() {
		return succeeded
	}
	switch string(reply.Word()) {
	case "POLICY", "CROSSSLOT", "BUDGET", "NOAUTH", "WRONGPASS", "NOPERM":
		return refused
	case "UNAVAILABLE":
		return unavailable
	case "UNCERTAIN":
		return uncertain
	}
	return failed
}

var bounds = [...]time.Duration{
	10 * time.Microsecond, 50 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, time.Second, 5 * time.Second,
}

// Histogram takes many equal observations at once, which client_golang's cannot.
// The commands of a pipeline share one duration.
type Histogram struct {
	buckets [len(bounds) + 1]atomic.Uint64
	micros  atomic.Int64
}

// Observe records n durations of d.
func (h *Histogram) Observe(d time.Duration, n int) {
	bucket, _ := slices.BinarySearch(bounds[:], d)
	h.buckets[bucket].Add(uint64(n))
	h.micros.Add((d * time.Duration(n)).Round(time.Microsecond).Microseconds())
}

func (h *Histogram) collect(out chan<- prometheus.Metric, desc *prometheus.Desc, label string) {
	var count uint64
	cumulative := make(map[float64]uint64, len(bounds))
	for i := range h.buckets {
		if count += h.buckets[i].Load(); i < len(bounds) {
			cumulative[bounds[i].Seconds()] = count
		}
	}
	if count > 0 {
		out <- prometheus.MustNewConstHistogram(desc, count, float64(h.micros.Load())/1e6, cumulative, label)
	}
}

// Command holds the metrics under one name.
type Command struct {
	name     string
	results  [len(resultNames)]atomic.Uint64
	duration Histogram
	// InRedis is the time that the command's script spent inside Redis.
	InRedis Histogram
}

// Name returns the label.
func (c *Command) Name() string { return c.name }

// Observe records n commands that had the same result and took d.
func (c *Command) Observe(result Result, d time.Duration, n int) {
	c.results[result].Add(uint64(n))
	c.duration.Observe(d, n)
}

var (
	commandsDesc = prometheus.NewDesc("atomgate_commands_total", "Commands answered.", []string{"command", "result"}, nil)
	durationDesc = prometheus.NewDesc("atomgate_command_duration_seconds", "Time from reading a command to having its reply.", []string{"command"}, nil)
	scriptDesc   = prometheus.NewDesc("atomgate_script_duration_seconds", "Time inside Redis; a merged call is divided among its callers.", []string{"script"}, nil)
)

type commandSet struct {
	mu     sync.Mutex
	byName map[string]*Command
}

// Command returns the metrics of a command. The name must come from a command table.
func (m *Metrics) Command(name string) *Command {
	set := &m.commands
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.byName == nil {
		set.byName = map[string]*Command{}
	}
	if set.byName[name] == nil {
		set.byName[name] = &Command{name: name}
	}
	return set.byName[name]
}

func (s *commandSet) each(visit func(*Command)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.byName {
		visit(c)
	}
}

func (s *commandSet) Describe(out chan<- *prometheus.Desc) {
	out <- commandsDesc
	out <- durationDesc
	out <- scriptDesc
}

func (s *commandSet) Collect(out chan<- prometheus.Metric) {
	s.each(func(c *Command) {
		var counts [len(resultNames)]uint64
		for i := range counts {
			counts[i] = c.results[i].Load()
		}
		// A command in use shows all its results, so that increase() sees its first failure.
		for i, count := range counts {
			if counts != [len(resultNames)]uint64{} {
				out <- prometheus.MustNewConstMetric(commandsDesc, prometheus.CounterValue, float64(count), c.name, resultNames[i])
			}
		}
		c.duration.collect(out, durationDesc, c.name)
		c.InRedis.collect(out, scriptDesc, c.name)
	})
}

// Package history remembers a sidecar's counts over the last ten minutes.
package history

import (
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// The history has so many Steps of one Step each.
const (
	Step  = 10 * time.Second
	Steps = 60
)

// Sample is the totals at one time.
type Sample struct {
	At time.Time
	metrics.Counts
}

// Recorder keeps the latest samples. The zero Recorder is ready.
type Recorder struct {
	mu      sync.Mutex
	samples []Sample
}

// Add takes the next sample.
func (r *Recorder) Add(s Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.samples = append(r.samples[max(len(r.samples)+1-Steps, 0):], s)
}

// Until returns the history that ends with a fresh sample. There must be an earlier one.
func (r *Recorder) Until(now Sample) History {
	r.mu.Lock()
	defer r.mu.Unlock()
	samples := slices.Clone(r.samples)
	// A last step that has only just begun would give wild rates.
	if last := len(samples) - 1; last > 0 && now.At.Sub(samples[last].At) < Step/2 {
		samples = samples[:last]
	}
	return append(samples, now)
}

// History has two samples or more, the oldest first.
type History []Sample

// Now is the latest sample.
func (h History) Now() Sample { return h[len(h)-1] }

// Change is how the counts grew over some time.
type Change struct {
	Over time.Duration
	metrics.Counts
}

func between(from, to Sample) Change { return Change{to.At.Sub(from.At), to.Since(from.Counts)} }

// PerSecond makes a rate of one of the change's counts.
func (c Change) PerSecond(n uint64) float64 { return float64(n) / max(c.Over, time.Second).Seconds() }

// Last returns the change over about so long, or since the start.
func (h History) Last(span time.Duration) Change {
	from := slices.IndexFunc(h, func(s Sample) bool { return h.Now().At.Sub(s.At) <= span+Step/2 })
	return between(h[min(from, len(h)-2)], h.Now())
}

// Changes has one for each step.
func (h History) Changes() (all []Change) {
	for i := 1; i < len(h); i++ {
		all = append(all, between(h[i-1], h[i]))
	}
	return all
}

// Quiet returns how long a count has not grown, to within a step.
func (h History) Quiet(event metrics.Event, name string) time.Duration {
	reached := slices.IndexFunc(h, func(s Sample) bool { return s.Of(event, name) == h.Now().Of(event, name) })
	return h.Now().At.Sub(h[reached].At)
}

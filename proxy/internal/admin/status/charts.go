package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/proxy/internal/admin/history"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// unknown is the value of a step in which Redis answered no ping.
const unknown = -1

// chart has a bar for each step of the history. Bars and Gaps are SVG paths, in a box that is 100 high and 1 wide for each step.
type chart struct {
	ID, Title, Latest, Peak string
	Bars, Gaps              string
}

// Charts shows what has changed.
func (v *view) Charts() []chart {
	rate := func(event metrics.Event) func(history.Change) float64 {
		return func(c history.Change) float64 { return c.PerSecond(c.Sum(event)) }
	}
	ping := func(c history.Change) float64 {
		if c.Sum(metrics.Pings) == 0 {
			return unknown
		}
		return float64(c.Sum(metrics.PingMicros)) / float64(c.Sum(metrics.Pings)) / 1000
	}
	changes := v.history.Changes()
	return []chart{
		newChart("calls", "Calls", "/s", changes, rate(metrics.Calls)),
		newChart("errors", "Errors", "/s", changes, rate(metrics.Errors)),
		newChart("denials", "Denials", "/s", changes, rate(metrics.Denied)),
		newChart("latency", "Redis's latency", " ms", changes, ping),
	}
}

func newChart(id, title, unit string, changes []history.Change, value func(history.Change) float64) chart {
	var values []float64
	for _, change := range changes {
		values = append(values, value(change))
	}
	peak := max(slices.Max(values), 0)
	var bars, gaps strings.Builder
	for i, n := range values {
		x := history.Steps - len(values) + i
		if n == unknown {
			fmt.Fprintf(&gaps, "M%d 100V0h1V100z", x)
		} else if n > 0 {
			fmt.Fprintf(&bars, "M%d 100v-%.0fh.8V100z", x, max(100*n/peak, 3))
		}
	}
	c := chart{ID: id, Title: title, Latest: "no answer", Peak: figure(peak) + unit, Bars: bars.String(), Gaps: gaps.String()}
	if latest := values[len(values)-1]; latest != unknown {
		c.Latest = figure(latest) + unit
	}
	return c
}

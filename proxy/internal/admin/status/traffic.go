package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/proxy/internal/admin/history"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// takes are a quota's decisions over some time. Shadowed ones would have been denied, and Unchecked ones were answered without Redis.
type takes struct{ Allowed, Denied, Shadowed, Unchecked uint64 }

func takesOf(quota string, c metrics.Counts) takes {
	return takes{c.Of(metrics.Allowed, quota), c.Of(metrics.Denied, quota), c.Of(metrics.ShadowDenied, quota), c.Of(metrics.Unchecked, quota)}
}

// Decided counts those that Redis saw.
func (t takes) Decided() uint64 { return t.Allowed + t.Denied + t.Shadowed }

// Unfit counts those that were denied, or would have been.
func (t takes) Unfit() uint64 { return t.Denied + t.Shadowed }

// Percent is the share of those.
func (t takes) Percent() uint64 { return 100 * t.Unfit() / max(t.Decided(), 1) }

type quotaRow struct {
	Name, Limit   string
	Recent, Total takes
}

// quotaRows lists the quotas that are declared or used, those that deny most first.
func quotaRows(declared map[string]config.Quota, entries map[string]string, past history.History) (rows []quotaRow) {
	names := map[string]bool{}
	for name, quota := range declared {
		names[name] = quota.All == nil
	}
	for series := range past.Now().Counts {
		if slices.Contains([]metrics.Event{metrics.Allowed, metrics.Denied, metrics.ShadowDenied, metrics.Unchecked}, series.Event) {
			names[series.Name] = true
		}
	}
	lately := past.Last(recent)
	for name, listed := range names {
		if listed {
			rows = append(rows, quotaRow{name, limitIn(entries["quotas."+name]), takesOf(name, lately.Counts), takesOf(name, past.Now().Counts)})
		}
	}
	slices.SortFunc(rows, func(a, b quotaRow) int {
		return cmp.Or(cmp.Compare(b.Recent.Denied, a.Recent.Denied), cmp.Compare(b.Recent.Decided(), a.Recent.Decided()), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

// limitIn returns what follows the hash in one of a config's entries.
func limitIn(entry string) string {
	_, limit, _ := strings.Cut(entry, " ")
	return limit
}

type commandRow struct {
	Name string
	// Rate and Errors are of the last minute.
	Rate                       float64
	Errors, Calls, TotalErrors uint64
	Mean                       time.Duration
}

// commandRows lists the commands that have been answered, those that fail most first, and then the busiest.
func commandRows(past history.History) (rows []commandRow) {
	total, minute := past.Now(), past.Last(time.Minute)
	for series, calls := range total.Counts {
		if name := series.Name; series.Event == metrics.Calls {
			rows = append(rows, commandRow{
				Name: name, Rate: minute.PerSecond(minute.Of(metrics.Calls, name)), Errors: minute.Of(metrics.Errors, name),
				Calls: calls, TotalErrors: total.Of(metrics.Errors, name), Mean: time.Duration(total.Of(metrics.CallMicros, name)/calls) * time.Microsecond,
			})
		}
	}
	slices.SortFunc(rows, func(a, b commandRow) int {
		return cmp.Or(cmp.Compare(b.Errors, a.Errors), cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

// scriptRows puts first the scripts that need attention.
func scriptRows(scripts []budget.Summary, now time.Time) []budget.Summary {
	return first(scripts, func(s budget.Summary) bool { return quarantined(s) || overranLately(s, now) })
}

func quarantined(s budget.Summary) bool { return s.State != "ok" }

func overranLately(s budget.Summary, now time.Time) bool {
	return s.Latest != nil && now.Sub(s.Latest.At) < recent
}

// first moves some rows ahead of the others, and keeps the order of each kind.
func first[T any](rows []T, ahead func(T) bool) []T {
	return append(only(rows, ahead), slices.DeleteFunc(slices.Clone(rows), ahead)...)
}

func only[T any](rows []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(rows), func(row T) bool { return !wanted(row) })
}

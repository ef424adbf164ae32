package status

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/admin/history"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/fleet"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// after returns the view some time after a burst of each kind of event, which came half an hour after the start.
func after(quiet time.Duration) *view {
	start := time.Unix(1e9, 0)
	burst := start.Add(30*time.Minute + time.Second)
	now := burst.Add(quiet)
	counts := metrics.Counts{}
	for event, name := range map[metrics.Event]string{
		metrics.Calls: "SET", metrics.Errors: "SET", metrics.Failed: "OOM", metrics.Denied: "api", metrics.Unchecked: "api", metrics.Dropped: "memory", metrics.Lost: "",
	} {
		counts[metrics.Series{Event: event, Name: name}] = 150
	}
	var recorder history.Recorder
	for at := start; at.Before(now); at = at.Add(history.Step) {
		if at.Before(burst) {
			recorder.Add(history.Sample{At: at})
		} else {
			recorder.Add(history.Sample{At: at, Counts: counts})
		}
	}
	past := recorder.Until(history.Sample{At: now, Counts: counts})
	race := finding.Finding{Kind: finding.Kind{Level: finding.Race}, Age: int64(quiet.Seconds())}
	v := &view{
		Now: now, history: past, failures: []metrics.Failure{{Cause: "OOM", Command: "SET", At: burst}},
		Quotas:   newTable("quotas", quotaRows(nil, nil, past), fewRows, ""),
		Scripts:  newTable("scripts", []budget.Summary{{Name: "SLOW", State: "ok", Latest: &budget.Overrun{At: burst}}}, fewRows, ""),
		Findings: newFindingsView([]finding.Finding{race}, false, ""),
	}
	v.judge()
	return v
}

func TestEveryAlertHasAnAgeAndClears(t *testing.T) {
	if got := after(2 * time.Second).Verdict(); got.Heading != outOfMemory {
		t.Errorf("at once: %+v", got)
	}
	later := after(3 * time.Minute)
	if got := later.Verdict(); got.Tone != "warn" || len(later.Alerts) != 7 {
		t.Errorf("after 3 minutes: %+v, %+v", got, later.Alerts)
	}
	for _, a := range later.Alerts {
		if (3*time.Minute - a.Quiet).Abs() > history.Step {
			t.Errorf("after 3 minutes: %+v", a)
		}
	}
	var page strings.Builder
	cleared := after(8 * time.Minute)
	if err := layout.Execute(&page, cleared); err != nil {
		t.Fatal(err)
	}
	if cleared.Alerts != nil || !strings.Contains(page.String(), "last overran 8m ago") || strings.Contains(page.String(), `warn"`) || strings.Contains(page.String(), `bad"`) {
		t.Errorf("after 8 minutes: %+v\n%s", cleared.Alerts, page.String())
	}
}

func TestBusyNeighboursHideNoAlert(t *testing.T) {
	v := after(8 * time.Minute)
	for range mostOfAKind {
		v.Holds.All = append(v.Holds.All, holdRow{Key: keys.Key{Name: "busy", Waiting: 2, Since: v.Now}})
		v.Quotas.All = append(v.Quotas.All, quotaRow{Name: "busy", Recent: takes{Allowed: 1e6, Denied: 500}})
	}
	v.Holds.All = append(v.Holds.All, holdRow{Key: keys.Key{Name: "report", Waiting: 1, Since: v.Now.Add(-time.Hour)}})
	v.Quotas.All = append(v.Quotas.All, quotaRow{Name: "web", Recent: takes{Allowed: 100, Denied: 150}})
	v.history = history.History{v.history.Now(), v.history.Now()}
	v.judge()
	if len(v.Alerts) != 2 || !strings.Contains(v.Alerts[0].Text, "report") || !strings.Contains(v.Alerts[1].Text, "web") {
		t.Errorf("got %+v", v.Alerts)
	}
}

func TestChartsCoverTenMinutes(t *testing.T) {
	for quiet, bar := range map[time.Duration]string{9 * time.Second: "M59 100v-100h.8V100z", 5*time.Minute + 9*time.Second: "M29 100v-100h.8V100z", 11 * time.Minute: ""} {
		charts := after(quiet).Charts()
		if calls := charts[0]; calls.Bars != bar || (bar != "" && calls.Peak != "15.0/s") {
			t.Errorf("after %v: %+v", quiet, calls)
		}
		if latency := charts[3]; latency.Latest != "no answer" || strings.Count(latency.Gaps, "M") < history.Steps-1 {
			t.Errorf("without pings: %+v", latency)
		}
	}
}

func TestTheOddSidecarIsNamedEvenIfItIsThisOne(t *testing.T) {
	read := reading[fleet.Overview]{Value: fleet.Overview{Members: []fleet.Member{{ID: "a-1", Hash: "x"}, {ID: "b-1", Hash: "y", Listen: "b:6380"}, {ID: "c-1", Hash: "x"}}}}
	rows := newFleetView("shop", "b-1", read, "").Members.All
	if rows[0].Name() != "b (b:6380)" || len(rows[0].Differs) != 1 || !strings.Contains(rows[0].Differs[0], "earlier release") || rows[1].Differs != nil {
		t.Errorf("got %+v", rows)
	}
}

func TestAViewOutwaitsNoRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan int)
		defer close(answers)
		r := newReader(func(context.Context) (int, error) { return <-answers, nil })
		go r.run(t.Context())
		ask := func() func() reading[int] {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			t.Cleanup(cancel)
			return r.ask(ctx)
		}
		await := ask()
		answers <- 1
		if got := await(); got.Value != 1 || got.Problem != nil {
			t.Errorf("got %+v", got)
		}
		for range 3 {
			began := time.Now()
			if got := ask()(); got.Value != 1 || !errors.Is(got.Problem, errNoAnswer) || time.Since(began) != patience {
				t.Errorf("while Redis hangs: %+v after %v", got, time.Since(began))
			}
		}
	})
}

func TestCountsAreGrouped(t *testing.T) {
	for n, want := range map[int]string{0: "0", 999: "999", 1000: "1,000", 123456789: "123,456,789"} {
		if got := grouped(n); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

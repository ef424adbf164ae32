package calendar

import (
	"archive/zip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testredis"
)

func TestKnownPeriods(t *testing.T) {
	for _, c := range []struct {
		zone           string
		unit           Unit
		at, start, end string
	}{
		{"America/Santiago", Day, "2026-09-06T12:00-03:00", "2026-09-06T01:00-03:00", "2026-09-07T00:00-03:00"},
		{"America/Santiago", Day, "2026-09-05T23:30-04:00", "2026-09-05T00:00-04:00", "2026-09-06T01:00-03:00"},
		{"Atlantic/Azores", Day, "2018-10-28T00:30-01:00", "2018-10-28T00:00+00:00", "2018-10-29T00:00-01:00"},
		{"Asia/Kathmandu", Hour, "2026-12-25T10:00+00:00", "2026-12-25T15:00+05:45", "2026-12-25T16:00+05:45"},
		{"Asia/Kathmandu", Month, "2028-01-31T18:15+00:00", "2028-02-01T00:00+05:45", "2028-03-01T00:00+05:45"},
		{"Europe/Berlin", Week, "2026-03-29T23:59+02:00", "2026-03-23T00:00+01:00", "2026-03-30T00:00+02:00"},
		{"Europe/Berlin", Hour, "2026-10-25T02:30+02:00", "2026-10-25T02:00+02:00", "2026-10-25T02:00+01:00"},
		{"Europe/Berlin", Year, "2026-12-31T23:30+00:00", "2027-01-01T00:00+01:00", "2028-01-01T00:00+01:00"},
		{"Pacific/Apia", Day, "2011-12-29T12:00-10:00", "2011-12-29T00:00-10:00", "2011-12-31T00:00+14:00"},
	} {
		parse := func(text string) time.Time {
			at, err := time.Parse("2006-01-02T15:04-07:00", text)
			testredis.Must(t, err)
			return at
		}
		zone, err := LoadZone(c.zone)
		testredis.Must(t, err)
		if got := (Calendar{Unit: c.unit, Zone: zone}).At(parse(c.at)); !same(got, Period{parse(c.start), parse(c.end)}) {
			t.Errorf("%v: got %v", c, got)
		}
	}
}

func TestAnchoredPeriodsTurnOnTheirDayOrTheLast(t *testing.T) {
	zone, err := LoadZone("America/Santiago")
	testredis.Must(t, err)
	for _, text := range []string{"2026-01-01", "2026-09-06", "2024-02-29", "2026-01-30", "2026-12-31"} {
		anchor, err := ParseAnchor(text)
		testredis.Must(t, err)
		for _, unit := range []Unit{Month, Year} {
			c := Calendar{Unit: unit, Zone: zone, Anchor: anchor}
			noon := time.Date(2026, 1, 1, 12, 0, 0, 0, zone)
			for before := c.At(noon.AddDate(0, 0, -1)); noon.Year() < 2030; noon = noon.AddDate(0, 0, 1) {
				last := noon.AddDate(0, 0, 1).Day() == 1
				onDay := noon.Day() == anchor.Days+1 || (last && noon.Day() <= anchor.Days)
				turns := onDay && (unit == Month || int(noon.Month()) == anchor.Months+1)
				period := c.At(noon)
				if !period.Holds(noon) || period.Start.Equal(before.End) != turns || same(period, before) == turns {
					t.Fatalf("%s from %s at %v: %v follows %v", unit, text, noon, period, before)
				}
				before = period
			}
		}
	}
}

func same(a, b Period) bool { return a.Start.Equal(b.Start) && a.End.Equal(b.End) }

func TestLabels(t *testing.T) {
	for unit, labels := range map[Unit]map[string]bool{
		Day:   {"2028-02-29": true, "2026-02-29": false, "2026-1-5": false, "": false},
		Week:  {"2026-W53": true, "2025-W01": true, "2025-W53": false, "2026-W00": false, "2026-W5": false, "2026-W05x": false},
		Month: {"2026-12": true, "2026-13": false, "2026-12-01": false},
	} {
		for label, want := range labels {
			if _, got := (Calendar{Unit: unit, Zone: time.UTC}).Find(label); got != want {
				t.Errorf("%s %q: found is %v", unit, label, got)
			}
		}
	}
}

// ordinal numbers the day, week or month that the wall clock shows at t.
func ordinal(unit Unit, t time.Time) int {
	year, month, day := t.Date()
	switch unit {
	case Week:
		year, week := t.ISOWeek()
		return year*100 + week
	case Month:
		return year*100 + int(month)
	}
	return (year*100+int(month))*100 + day
}

// walk is the oracle. It only reads the wall clock, step by step, and returns
// the instants at which a period begins.
func walk(unit Unit, from, to time.Time, step time.Duration) (starts []time.Time) {
	highest := ordinal(unit, from)
	for t := from.Add(step); t.Before(to); t = t.Add(step) {
		var begins bool
		if unit == Hour || unit == Minute {
			_, before := t.Add(-step).Zone()
			_, after := t.Zone()
			begins = unit == Minute || t.Minute() == 0 || before != after
		} else if now := ordinal(unit, t); now > highest {
			begins, highest = true, now
		}
		if begins {
			starts = append(starts, t)
		}
	}
	return starts
}

func TestEveryTransitionOfEveryZone(t *testing.T) {
	root, err := exec.Command(testredis.Need(t, "go"), "env", "GOROOT").Output()
	testredis.Must(t, err)
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		testredis.Missing(t, "Go's zoneinfo.zip: "+err.Error())
	}
	defer func() { _ = archive.Close() }()

	type change struct {
		at            int64
		before, after int
	}
	seen := map[change]bool{}
	for _, file := range archive.File {
		zone, err := LoadZone(file.Name)
		if err != nil {
			t.Fatalf("%s: %v", file.Name, err)
		}
		// Until 1972 some offsets were not whole minutes, which the oracle's steps would miss.
		for at := time.Date(1973, 1, 1, 0, 0, 0, 0, zone); ; {
			if _, at = at.ZoneBounds(); at.IsZero() || at.Year() > 2036 {
				break
			}
			_, before := at.Add(-time.Second).Zone()
			_, after := at.Zone()
			if c := (change{at.Unix(), before, after}); !seen[c] {
				seen[c] = true
				checkAround(t, at)
			}
		}
	}
	if len(seen) < 5000 {
		t.Errorf("only %d different transitions were found", len(seen))
	}
}

func checkAround(t *testing.T, change time.Time) {
	step := time.Minute
	if _, offset := change.Add(-time.Second).Zone(); change.Unix()%900 == 0 && offset%900 == 0 && change.Minute()%15 == 0 {
		step = 15 * time.Minute
	}
	for unit, reach := range map[Unit]time.Duration{Minute: 2 * time.Minute, Hour: 3 * time.Hour, Day: 50 * time.Hour, Week: 26 * time.Hour, Month: 26 * time.Hour} {
		c, step := Calendar{Unit: unit, Zone: change.Location()}, min(step, reach/2)
		from, to := change.Add(-reach), change.Add(reach)
		starts := walk(unit, from, to, step)
		for _, at := range []time.Time{change.Add(-time.Millisecond), change, change.Add(step)} {
			period := c.At(at)
			for _, start := range starts {
				if start.After(period.Start) && start.Before(period.End) || !period.Holds(at) {
					t.Fatalf("%s in %s at %v: got %v, but one begins at %v", unit, c.Zone, at, period, start)
				}
			}
		}
		period := c.At(from)
		for _, start := range starts {
			next := c.At(start)
			if !period.End.Equal(start) || !next.Start.Equal(start) || !same(c.At(start.Add(-time.Millisecond)), period) {
				t.Fatalf("%s in %s: got %v and then %v, want a boundary at %v", unit, c.Zone, period, next, start)
			}
			if unit != Minute && unit != Hour {
				if found, ok := c.Find(c.Label(next)); !ok || !same(found, next) || !same(c.Shift(next, -1), period) || !same(c.Shift(period, 1), next) {
					t.Fatalf("%s in %s: Find or Shift disagrees with At about %v", unit, c.Zone, next)
				}
			}
			period = next
		}
		if period.End.Before(to) {
			t.Fatalf("%s in %s: %v ends where no period begins", unit, c.Zone, period)
		}
	}
}

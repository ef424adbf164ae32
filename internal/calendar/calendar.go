// Package calendar finds where minutes, hours, days, weeks, months and years begin in a time zone.
package calendar

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"time"
	_ "time/tzdata" // A container image often has no zone files.
)

// Unit is a calendar unit. The zero Unit is none.
type Unit string

// The units.
const (
	Minute Unit = "minute"
	Hour   Unit = "hour"
	Day    Unit = "day"
	Week   Unit = "week"
	Month  Unit = "month"
	Year   Unit = "year"
)

// ParseUnit reads a unit's name, in any case.
func ParseUnit(text string) (Unit, bool) {
	switch unit := Unit(strings.ToLower(text)); unit {
	case Minute, Hour, Day, Week, Month, Year:
		return unit, true
	}
	return "", false
}

// LoadZone finds an IANA zone. "Local" is refused because sidecars could disagree on it.
func LoadZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	// A file system would also find a zone by a name such as Asia//./Kolkata.
	if err != nil || name != path.Clean(name) || name == "Local" || name == "localtime" {
		return nil, errors.New("must be an IANA time zone, spelled and capitalised as in Asia/Kolkata or UTC")
	}
	return zone, nil
}

// Calendar cuts time into periods of one unit in one zone.
type Calendar struct {
	Unit Unit
	Zone *time.Location
	// Anchor moves the start of months and years.
	Anchor Anchor
}

// Anchor is the date on which a year begins, and whose day begins each month; in a
// month that is too short, its last day stands in. The zero Anchor is January 1.
type Anchor struct {
	// Months and Days are counted from January 1.
	Months, Days int
}

// ParseAnchor reads a date such as 2026-03-17, whose year does not matter.
func ParseAnchor(text string) (Anchor, error) {
	date, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return Anchor{}, errors.New("must be a date such as 2026-03-17")
	}
	return Anchor{int(date.Month() - time.January), date.Day() - 1}, nil
}

// in returns the anchor's day in a month, which may lie outside the year.
func (a Anchor) in(year int, month time.Month) time.Time {
	first := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	length := first.AddDate(0, 1, -1).Day()
	return first.AddDate(0, 0, min(a.Days, length-1))
}

// Period is the time from Start up to, and not including, End.
type Period struct{ Start, End time.Time }

// Holds reports whether t is in p.
func (p Period) Holds(t time.Time) bool { return !t.Before(p.Start) && t.Before(p.End) }

// At returns the period that holds t.
//
// A day or a longer period begins the first time that the wall clock reaches it, so
// a skipped midnight starts it at the jump and a repeated one at the first. A
// minute or hour also begins where the clock jumps to another, or repeats its start.
func (c Calendar) At(t time.Time) Period {
	t = t.In(c.Zone)
	if c.Unit == Minute || c.Unit == Hour {
		return c.clockPeriod(t)
	}
	date := c.floor(wall(t))
	period := c.datePeriod(date)
	if !period.Holds(t) { // The clock went back across midnight, and the new day has already begun.
		return c.datePeriod(c.add(date, 1))
	}
	return period
}

// Shift returns the day, week or month n periods after p.
func (c Calendar) Shift(p Period, n int) Period {
	date := c.add(c.floor(wall(p.Start.In(c.Zone))), n)
	shifted := c.datePeriod(date)
	if n < 0 && shifted.Start.Equal(shifted.End) { // A zone that crosses the date line skips a whole day.
		return c.datePeriod(c.add(date, -1))
	}
	return c.At(shifted.Start)
}

// Label names a day, week or month: 2026-12-25, 2026-W52 or 2026-12.
func (c Calendar) Label(p Period) string {
	start := p.Start.In(c.Zone)
	switch c.Unit {
	case Week:
		year, week := start.ISOWeek()
		return fmt.Sprintf("%04d-W%02d", year, week)
	case Month:
		return start.Format("2006-01")
	}
	return start.Format(time.DateOnly)
}

// Find is the inverse of Label.
func (c Calendar) Find(label string) (Period, bool) {
	var date time.Time
	var err error
	switch c.Unit {
	case Week:
		var year, week int
		_, err = fmt.Sscanf(label, "%4d-W%2d", &year, &week)
		date = time.Date(year, time.January, 4+7*(week-1), 0, 0, 0, 0, time.UTC) // January 4 is always in week 1.
	case Month:
		date, err = time.Parse("2006-01", label)
	default:
		date, err = time.Parse(time.DateOnly, label)
	}
	period := c.datePeriod(c.floor(date))
	return period, err == nil && c.Label(period) == label
}

// wall returns what the clock on the wall reads at t, as a UTC time, where arithmetic has no gaps.
func wall(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

func (c Calendar) floor(wall time.Time) time.Time {
	year, month, day := wall.Date()
	start := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch c.Unit {
	case Week:
		start = start.AddDate(0, 0, -((int(wall.Weekday()) + 6) % 7))
	case Month:
		start = c.Anchor.in(year, month)
	case Year:
		start = c.Anchor.in(year, time.January+time.Month(c.Anchor.Months))
	}
	if start.After(wall) {
		return c.add(start, -1)
	}
	return start
}

// add moves the date on which a period begins by n periods.
func (c Calendar) add(date time.Time, n int) time.Time {
	switch c.Unit {
	case Week:
		return date.AddDate(0, 0, 7*n)
	case Month:
		return c.Anchor.in(date.Year(), date.Month()+time.Month(n))
	case Year:
		return c.Anchor.in(date.Year()+n, date.Month())
	}
	return date.AddDate(0, 0, n)
}

func (c Calendar) datePeriod(date time.Time) Period {
	return Period{c.firstReaches(date), c.firstReaches(c.add(date, 1))}
}

// firstReaches returns the first instant at which the wall clock reads target or
// later. time.Date cannot do this: it may pick either side of a clock change.
func (c Calendar) firstReaches(target time.Time) time.Time {
	t := target.Add(-24 * time.Hour).In(c.Zone) // No zone is a day ahead of UTC.
	for {
		reached := t.Add(max(target.Sub(wall(t)), 0))
		change, changes := offsetChange(t, reached)
		if !changes {
			return reached
		}
		t = change
	}
}

// offsetChange returns the instant in (from, to] at which the zone's offset
// changes, if it does. Zones never change twice within the spans asked about here.
func offsetChange(from, to time.Time) (time.Time, bool) {
	_, before := from.Zone()
	if _, after := to.Zone(); after == before {
		return to, false
	}
	low, high := from.Unix(), to.Unix()
	for high-low > 1 {
		middle := (low + high) / 2
		if _, offset := time.Unix(middle, 0).In(from.Location()).Zone(); offset == before {
			low = middle
		} else {
			high = middle
		}
	}
	return time.Unix(high, 0).In(from.Location()), true
}

func (c Calendar) clockPeriod(t time.Time) Period {
	size := time.Minute
	if c.Unit == Hour {
		size = time.Hour
	}
	start := t.Add(-wall(t).Sub(wall(t).Truncate(size)))
	period := Period{start, start.Add(size)}
	if change, changes := offsetChange(start, t); changes {
		period.Start = change
	}
	period.End, _ = offsetChange(t, period.End)
	return period
}

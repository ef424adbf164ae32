package commands

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/calendar"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
)

// window is how long a quota's units stay used. Equal windows of one Table compare equal.
type window struct {
	millis   int64
	calendar *periods
}

// periods is a calendar that remembers its current period, which is slow to find.
type periods struct {
	calendar.Calendar
	latest atomic.Pointer[nearby]
	// anchored has the latest of this calendar's variants for each day of the month.
	anchored [31]atomic.Pointer[periods]
}

// nearby is one period and its neighbours.
type nearby struct {
	previous, current, next calendar.Period
	// boundaries is the form that lib/window.lua reads.
	boundaries string
	// spaced is the form that lib/quota/zoned.lua reads, which may have to skip a boundary.
	spaced string
}

// calendars holds one periods for each unit and zone in use. Zone names are
// checked before they are added, so it is bounded by the zone database.
type calendars struct{ known sync.Map }

func (c *calendars) of(unit calendar.Unit, zoneName string) (*periods, error) {
	key := [2]string{string(unit), cmp.Or(zoneName, "UTC")}
	known, ok := c.known.Load(key)
	if !ok {
		zone, err := calendar.LoadZone(key[1])
		if err != nil {
			return nil, err
		}
		key[1] = zone.String()
		known, _ = c.known.LoadOrStore(key, &periods{Calendar: calendar.Calendar{Unit: unit, Zone: zone}})
	}
	return known.(*periods), nil
}

// lengths has the length of each unit when no clock changes; for a month or a year, the longest.
var lengths = map[calendar.Unit]time.Duration{
	calendar.Minute: time.Minute, calendar.Hour: time.Hour, calendar.Day: units.Day,
	calendar.Week: 7 * units.Day, calendar.Month: 31 * units.Day, calendar.Year: 366 * units.Day,
}

// from returns the same months or years, begun on another day.
func (p *periods) from(anchor calendar.Anchor) *periods {
	if p.Unit == calendar.Month {
		anchor.Months = 0
	}
	known := &p.anchored[anchor.Days]
	moved := known.Load()
	if moved == nil || moved.Anchor != anchor {
		moved = &periods{Calendar: calendar.Calendar{Unit: p.Unit, Zone: p.Zone, Anchor: anchor}}
		known.Store(moved)
	}
	return moved
}

func (p *periods) around(now time.Time) *nearby {
	if n := p.latest.Load(); n != nil && n.current.Holds(now) {
		return n
	}
	n := &nearby{current: p.At(now)}
	n.previous, n.next = p.At(n.current.Start.Add(-time.Second)), p.At(n.current.End)
	n.boundaries = fmt.Sprint(n.previous.Start.UnixMilli(), n.current.Start.UnixMilli(), n.next.Start.UnixMilli(), n.next.End.UnixMilli())
	n.spaced = fmt.Sprint(lengths[p.Unit].Milliseconds()*3/4, " ", n.boundaries, " ", p.At(n.next.End).End.UnixMilli())
	p.latest.Store(n)
	return n
}

func (t *Table) newWindow(w config.Window, zone string) (window, error) {
	if w.Unit == "" {
		return window{millis: units.Millis(w.Duration)}, nil
	}
	c, err := t.calendars.of(w.Unit, zone)
	return window{calendar: c}, err
}

func (w window) String() string {
	if w.calendar == nil {
		return units.FormatDuration(time.Duration(w.millis) * time.Millisecond)
	}
	return string(w.calendar.Unit) + " in " + w.calendar.Zone.String()
}

// addWindow adds the argument that lib/window.lua reads.
func (p *Planner) addWindow(w window, key []byte) {
	if w.calendar == nil {
		p.args.AddInt(w.millis)
	} else {
		p.args.AddString(w.calendar.around(p.clock(key)).boundaries)
	}
}

// window reads a window. With bareSeconds, a number without a unit is seconds.
func (p *parser) window(name string, bareSeconds bool) config.Window {
	if bareSeconds && p.more() {
		if _, bare := resp.ParseInt(p.rest[0]); bare {
			return config.Window{Duration: time.Duration(p.integer(name, 1, int64(units.MaxDuration/time.Second))) * time.Second}
		}
	}
	arg := p.next(name)
	w, err := config.ParseWindow(string(arg[:min(len(arg), maxNameBytes)]))
	if err != nil {
		p.reject(name, arg, err.Error())
	}
	return w
}

package commands_test

import (
	"math"
	"time"
)

// modelWindow is the window of every modelled quota.
const modelWindow = 20 * time.Hour

// count models one algorithm.
type count interface {
	// at brings the count to a time, under a limit. A limit of 0 is one that the command was not told.
	at(now time.Duration, limit int64)
	used() int64
	// charge adds units to a share, which is new or has been asked what it holds.
	charge(s *share, units int64)
	held(s *share) float64
	release(s *share, units float64)
}

// share is one take's part of a count.
type share struct {
	own float64
	// of is the count that it went to, until that is reset.
	of count
	// place is its window or slot.
	place time.Duration
	// refilled and charged are a bucket's totals at that time.
	refilled, charged float64
}

type fixedCount struct {
	now, ends time.Duration
	units     int64
}

func (c *fixedCount) at(now time.Duration, _ int64) {
	c.now = now
	if now >= c.ends {
		c.units = 0
	}
}

func (c *fixedCount) used() int64 { return c.units }

func (c *fixedCount) charge(s *share, units int64) {
	own := c.held(s) + float64(units)
	if c.now >= c.ends {
		c.ends = c.now + modelWindow
	}
	c.units += units
	*s = share{own: own, of: c, place: c.ends}
}

func (c *fixedCount) held(s *share) float64 {
	if s.of != count(c) || c.now >= s.place {
		return 0
	}
	return s.own
}

func (c *fixedCount) release(_ *share, units float64) { c.units -= int64(units) }

// slidingCount has the units of each slot, by the time at which they come back.
type slidingCount struct {
	now   time.Duration
	slots map[time.Duration]int64
}

func (c *slidingCount) at(now time.Duration, _ int64) { c.now = now }

func (c *slidingCount) used() (units int64) {
	for back, n := range c.slots {
		if back > c.now {
			units += n
		}
	}
	return units
}

func (c *slidingCount) charge(s *share, units int64) {
	const slot = modelWindow / 20
	if c.held(s) == 0 {
		*s = share{of: c, place: c.now.Truncate(slot) + slot + modelWindow}
	}
	s.own += float64(units)
	c.slots[s.place] += units
}

func (c *slidingCount) held(s *share) float64 {
	if s.of != count(c) || c.now >= s.place {
		return 0
	}
	return s.own
}

func (c *slidingCount) release(s *share, units float64) { c.slots[s.place] -= int64(units) }

// bucketCount has the bucket as it was last written, and as the present command sees it.
type bucketCount struct {
	saved, seen bucket
	// limit is that of the present command.
	limit float64
}

type bucket struct {
	when time.Duration
	// drain is how many units pass in a window.
	drain                    float64
	level, refilled, charged float64
}

func (c *bucketCount) at(now time.Duration, limit int64) {
	b := c.saved
	c.limit = float64(limit)
	b.drain = max(b.drain, c.limit)
	refill := min(float64(now-b.when)/float64(modelWindow)*b.drain, b.level)
	b.level -= refill
	b.refilled += refill
	b.when = now
	if b.level <= 0 {
		b.drain = max(c.limit, 1)
	}
	c.seen = b
}

func (c *bucketCount) used() int64 { return int64(math.Ceil(c.seen.level)) }

func (c *bucketCount) save() {
	c.saved = c.seen
	if c.seen.level <= 0 {
		c.saved.drain = 0
	}
}

// slow puts new units under the present limit, while a level above it keeps its time.
func (c *bucketCount) slow(units float64) {
	switch level := c.seen.level; {
	case c.limit == 0:
	case level <= c.limit:
		c.seen.drain = c.limit
	default:
		c.seen.drain = (level + units) / (level/c.seen.drain + units/c.limit)
	}
}

func (c *bucketCount) charge(s *share, units int64) {
	held := c.held(s)
	c.slow(float64(units))
	c.seen.level += float64(units)
	c.seen.charged += math.Ceil(held) + float64(units)
	*s = share{own: held + float64(units), of: c, refilled: c.seen.refilled, charged: c.seen.charged}
	c.save()
}

// held is what has not refilled since the share was charged, or what no later charge accounts for.
func (c *bucketCount) held(s *share) float64 {
	if s.of != count(c) {
		return 0
	}
	b := c.seen
	surely := max(s.own-(b.refilled-s.refilled), b.level-(b.charged-s.charged))
	return max(min(surely, s.own, b.level), 0)
}

func (c *bucketCount) release(_ *share, units float64) {
	c.seen.level -= units
	c.save()
}

package commands

import (
	"math/bits"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/scripts"
)

const microsPerSecond = 1_000_000

var throttle = scripts.Builtin("throttle")

var throttleCommands = []Command{{
	Name: "CL.THROTTLE", Group: "quota", Writes: true, plan: planThrottle,
	Summary: "Applies a smooth rate limit, with the arguments and replies of redis-cell.",
	Args: []Arg{
		{Name: "key", Type: "key"}, integer("max_burst"), integer("count"), integer("period_seconds"), integer("quantity").optional(),
	},
}}

func planThrottle(p *Planner, plan *Plan) {
	key := p.mainKey(template{}, p.next("key"))
	limit := p.integer("max_burst", 0, maxExact-1) + 1
	count := p.integer("count", 1, maxExact)
	period := p.integer("period_seconds", 1, maxExact/microsPerSecond) * microsPerSecond
	quantity := int64(1)
	if p.more() {
		quantity = p.integer("quantity", 0, maxExact)
	}
	if max(limit, quantity) > (maxExact-p.clock(key).UnixMicro())/(pace{period, count}).span(1) {
		p.fail(errs.Bad("max_burst or quantity is too large for this rate: it reaches a time past 2^53 microseconds"))
		return
	}
	pace := pace{period, count}.forBurst(limit, quantity)
	adds, holds := pace.span(quantity), pace.span(limit)
	p.keys.Add(key)
	p.args.AddInt(adds, holds)
	p.script(&plan.Call, throttle, call.Share)
	plan.GivenKey = true
	plan.InlineRate = true
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		_, fields := reply.Open()
		limited := fields.Next().Int() == 1
		filled := fields.Next().Int()
		retry := int64(-1)
		if limited && adds <= holds {
			retry = wholeSeconds(filled + adds - holds)
		}
		w.Array(5)
		w.Bool(limited)
		w.Int(limit)
		w.Int(pace.remaining(limit, filled))
		w.Int(retry)
		w.Int(wholeSeconds(filled))
		return Done
	}
}

// pace is a rate, as the microseconds that some units take.
type pace struct{ micros, units int64 }

// span is the time of n units, rounded up to the whole microseconds that a key holds.
func (p pace) span(n int64) int64 { return scale(n, p.micros, p.units, p.units-1) }

// remaining is how much of a burst is left. It forgives the rounding of one span.
func (p pace) remaining(limit, filled int64) int64 {
	if filled == 0 {
		return limit
	}
	if filled >= p.span(limit) {
		return 0
	}
	return max(limit-scale(filled-1, p.units, p.micros, 0)-1, 0)
}

// forBurst returns the pace at which a whole burst of calls of this quantity fits, although each is rounded up.
// It stays exact where that would lengthen the burst by both a unit and a millisecond.
func (p pace) forBurst(limit, quantity int64) pace {
	quantity = max(quantity, 1)
	rounded := pace{p.span(quantity), quantity}
	if drift := rounded.span(limit) - p.span(limit); drift < max(p.span(1), 1000) {
		return rounded
	}
	return p
}

// scale returns (n*times + plus) / over without overflow, or maxExact if that is less.
func scale(n, times, over, plus int64) int64 {
	high, low := bits.Mul64(uint64(n), uint64(times))
	low, carry := bits.Add64(low, uint64(plus), 0)
	if high+carry >= uint64(over) {
		return maxExact
	}
	quotient, _ := bits.Div64(high+carry, low, uint64(over))
	return int64(min(quotient, maxExact))
}

// wholeSeconds rounds up, ignoring less than a millisecond.
func wholeSeconds(micros int64) int64 { return (micros/1000 + 999) / 1000 }

package commands

import (
	"math"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/scripts"
)

var (
	counterIncr  = scripts.Builtin("counter_incr")
	counterReset = scripts.Builtin("counter_reset")
)

var counterCommands = []Command{
	{
		Name: "COUNTER.INCR", Group: "counter", Writes: true, plan: planCounterIncr,
		Summary: "Adds to a counter, unless it would leave its bounds.",
		Args: []Arg{
			text("name"), option("BY", integer("n")), option("MIN", integer("n")), option("MAX", integer("n")),
			option("TTL", text("duration")), requestID,
		},
	},
	{
		Name: "COUNTER.GET", Group: "counter", plan: planCounterGet,
		Summary: "Returns a counter's value, 0 if it is missing.",
		Args:    []Arg{text("name")},
	},
	{
		Name: "COUNTER.RESET", Group: "counter", Writes: true, plan: planCounterReset,
		Summary: "Removes a counter and returns the value that it had.",
		Args:    []Arg{text("name"), requestID},
	},
}

// increment is a step, and the bounds of where it may end.
type increment struct {
	by, low, high   int64
	hasLow, hasHigh bool
}

func planCounterIncr(p *Planner, plan *Plan) {
	key := p.mainKey(p.table.layout.counter, p.id("name"))
	step := increment{by: 1, low: math.MinInt64, high: math.MaxInt64}
	var ttl int64
	var id []byte
	for option := p.option(); option != ""; option = p.option() {
		switch option {
		case "BY":
			step.by = p.integer(option, math.MinInt64, math.MaxInt64)
		case "MIN":
			step.low = p.integer(option, math.MinInt64, math.MaxInt64)
			step.hasLow = true
		case "MAX":
			step.high = p.integer(option, math.MinInt64, math.MaxInt64)
			step.hasHigh = true
		case "TTL":
			ttl = units.Millis(p.duration(option))
		case "ID":
			id = p.word(option)
		}
	}
	if step.low > step.high {
		p.fail(errs.Bad("MIN must not be greater than MAX"))
	}
	from, to := step.origins()
	p.keys.Add(key)
	p.args.AddInt(step.by, from, to)
	if ttl > 0 {
		p.args.AddInt(ttl)
	} else {
		p.args.AddString("")
	}
	p.script(&plan.Call, counterIncr, p.receipt(key, id, p.args.Buf))
	plan.read = step.read
}

// origins returns the range of values from which the step is allowed, so that Lua has only to compare.
func (s increment) origins() (from, to int64) {
	from, to = s.low-s.by, s.high-s.by
	fromWraps := (from > s.low) != (s.by < 0)
	toWraps := (to > s.high) != (s.by < 0)
	switch {
	case s.by > 0 && toWraps, s.by < 0 && fromWraps:
		return 1, 0
	case fromWraps:
		from = math.MinInt64
	case toWraps:
		to = math.MaxInt64
	}
	return from, to
}

func (s increment) read(w *resp.Writer, reply resp.Raw, nth int) Outcome {
	_, fields := reply.Open()
	applied := fields.Next().Int()
	before := fields.Next().Int()
	value := before + s.by*min(int64(nth)+1, applied)
	overflows := (value+s.by < value) != (s.by < 0)
	unbounded := (s.by > 0 && !s.hasHigh) || (s.by < 0 && !s.hasLow)
	switch {
	case int64(nth) < applied:
		w.Int(value)
	case overflows && unbounded:
		w.Error(errs.Bad("increment or decrement would overflow"))
	default:
		w.Nil()
	}
	return Done
}

func planCounterGet(p *Planner, plan *Plan) {
	p.keys.Add(p.mainKey(p.table.layout.counter, p.id("name")))
	p.redisCommand(&plan.Call, "GET")
	plan.read = readInt
}

func planCounterReset(p *Planner, plan *Plan) {
	key := p.mainKey(p.table.layout.counter, p.id("name"))
	p.keys.Add(key)
	p.receipt(key, p.onlyRequestID(), []byte("reset"))
	p.script(&plan.Call, counterReset, call.Share)
	plan.read = readInt
}

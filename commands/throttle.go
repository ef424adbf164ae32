package commands

import (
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
	// A fraction of a microsecond would misjudge bursts, so the interval is rounded up.
	interval := (period + count - 1) / count
	if max(limit, quantity) > (maxExact-p.clock(key).UnixMicro())/interval {
		p.fail(errs.Bad("max_burst or quantity is too large for this rate: it reaches a time past 2^53 microseconds"))
		return
	}
	adds, holds := interval*quantity, interval*limit
	p.keys.Add(key)
	p.args.AddInt(adds, holds)
	p.script(&plan.Call, throttle, call.Share)
	plan.GivenKey = true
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
		w.Int(max((holds-filled)/interval, 0))
		w.Int(retry)
		w.Int(wholeSeconds(filled))
		return Done
	}
}

// wholeSeconds rounds up, ignoring less than a millisecond.
func wholeSeconds(micros int64) int64 { return (micros/1000 + 999) / 1000 }

package commands

import (
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
)

// reserving is the wait of a take. Its one try settles when it is due, so it needs no queue.
var reserving = &Waiting{
	Noun:    "units",
	Read:    func(reply resp.Raw) Attempt { return Attempt{Due: readReservation(reply).due} },
	InMulti: errs.Bad("QUOTA.TAKE cannot wait inside MULTI; leave out WAIT"),
}

// reservation is the reply of quota_reserve.lua.
type reservation struct {
	due    time.Duration
	report []byte
}

func readReservation(reply resp.Raw) reservation {
	_, fields := reply.Open()
	due := time.Duration(fields.Next().Int()) * time.Millisecond
	return reservation{due, fields.Next().Text()}
}

// reserve plans a take with WAIT.
func (p quotaPlanner) reserve(plan *Plan, r *quotaRequest, quotas []quota) {
	if cause := whyNoWait(r, quotas); cause != "" {
		p.fail(errs.Bad(cause))
		return
	}
	c, _ := p.countsOf(r, quotas)
	p.addCountKeys(c)
	p.args.AddInt(r.cost, units.Millis(r.wait))
	p.addHashes(r.by)
	p.addTerms(c, mayOpen)
	p.script(&plan.Call, quotaReserve, call.Share)
	plan.NeedsRedis62 = true
	plan.Wait = &Wait{Waiting: reserving}
	plan.startTally()
	reader := p.readerOf(plan, r)
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		reserved := readReservation(reply)
		v := reader.verdict(nil, reserved.report)
		for i := range v.rows {
			v.rows[i].reset = max(v.rows[i].reset-reserved.due.Milliseconds(), 0)
		}
		return v.write(w, reader.detail)
	}
}

func whyNoWait(r *quotaRequest, quotas []quota) string {
	const rule = "WAIT needs a take of exactly one enforcing bucket, but "
	var enforcing []*quota
	for i := range quotas {
		if !quotas[i].shadow {
			enforcing = append(enforcing, &quotas[i])
		}
	}
	switch {
	case r.id != nil:
		return "WAIT cannot go with ID, since a resend would be answered before its turn"
	case len(enforcing) == 0:
		return rule + "this one has only shadows"
	case len(enforcing) > 1:
		return rule + "this one has both " + errs.Quote(enforcing[0].name) + " and " + errs.Quote(enforcing[1].name)
	case enforcing[0].algorithm != bucket:
		return rule + errs.Quote(enforcing[0].name) + " is not declared with algorithm: bucket"
	}
	return ""
}

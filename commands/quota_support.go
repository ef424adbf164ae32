package commands

import (
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
)

// grantsKept is how long a grant's id is remembered without KEEP.
const grantsKept = 30 * units.Day

// reachSome returns the quotas that r can name. It leaves out those that count by a word which r lacks, unless that is all.
func (p quotaPlanner) reachSome(r *quotaRequest) []quota {
	quotas := p.reach(r)
	word := quotas[0].per
	quotas = r.by.reached(quotas)
	if len(quotas) == 0 {
		p.fail(needsValue(r.first.name, word))
	}
	return quotas
}

// addCounts adds the keys and the terms of some quotas.
func (p quotaPlanner) addCounts(r *quotaRequest, quotas []quota, opens windowAccess) {
	c, _ := p.countsOf(r, quotas)
	p.addCountKeys(c)
	p.addTerms(c, opens)
}

func planQuotaReset(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	p.quotaOptions(&r)
	quotas := slices.DeleteFunc(p.reachSome(&r), func(q quota) bool {
		return q.algorithm == balance || (r.by != nil && q.per == "")
	})
	forgetLimits(quotas)
	p.addCounts(&r, quotas, opensNone)
	p.script(&plan.Call, quotaReset, call.Share)
}

// adjusted returns the one quota of an override or a grant.
func (p quotaPlanner) adjusted(r *quotaRequest) []quota {
	name := errs.Quote(r.first.name)
	switch {
	case r.first.parts != nil:
		p.fail(errs.Bad("quota " + name + " is a group; " + r.first.adviseOnParts()))
	case !r.first.adjustable && r.first.algorithm != balance:
		p.fail(errs.Bad("quota " + name + " takes no overrides or grants; declare it in the config with adjustable: true"))
	}
	for _, v := range r.by {
		if r.first.per == "" {
			p.fail(errs.Bad("quota " + name + " has one count for the whole subject; leave out " + optionOf(v.word) + " to change that"))
		} else if v.word != r.first.per {
			p.fail(errs.Bad("quota " + name + " counts for each " + r.first.per + "; leave out " + optionOf(v.word)))
		}
	}
	return p.reachSome(r)
}

func planOverride(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	var limit, ttl int64
	removes := p.nextIs("NONE")
	if removes {
		p.next("NONE")
	} else {
		limit = p.integer("limit", 0, maxExact)
	}
	for option := p.option(); option != ""; option = p.option() {
		if option == "TTL" {
			ttl = units.Millis(p.duration(option))
		} else {
			p.quotaOption(&r, option)
		}
	}
	if removes && ttl > 0 {
		p.fail(errs.Bad("TTL needs a limit; NONE removes the override at once"))
	}
	if r.first.algorithm == balance {
		p.fail(errs.Bad("quota " + errs.Quote(r.first.name) + " is a balance, which has no limit to override; use QUOTA.GRANT"))
	}
	quotas := p.adjusted(&r)
	if p.err != nil {
		return
	}
	c, _ := p.countsOf(&r, quotas)
	p.keys.Add(p.companion(p.countKey(c, 0), overrideKind, nil))
	plan.read = readOK
	if removes {
		p.redisCommand(&plan.Call, "DEL")
		return
	}
	p.args.AddInt(limit)
	if ttl > 0 {
		p.args.AddString("PX")
		p.args.AddInt(ttl)
	}
	p.redisCommand(&plan.Call, "SET")
}

func readOK(w *resp.Writer, _ resp.Raw, _ int) Outcome {
	w.Status("OK")
	return Done
}

func planGrant(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	r.cost = p.integer("units", -maxExact, maxExact)
	p.quotaOptions(&r)
	if r.id == nil {
		p.fail(errs.Bad("a grant needs ID, such as the payment's, so that a repeat adds nothing; the syntax is " + p.command.Syntax()))
	}
	quotas := p.adjusted(&r)
	if p.err != nil {
		return
	}
	kind, signed := bonusKind, "0"
	if r.first.algorithm == balance {
		kind, signed = balanceKind, "1"
	}
	c, owner := p.countsOf(&r, quotas)
	p.keys.Add(p.companion(p.countKey(c, 0), kind, nil))
	p.keys.Add(p.companion(owner, grantKind, r.id))
	hash := fingerprint(r.meaning(quotas))
	p.args.AddInt(r.cost)
	p.args.Add(hash[:])
	p.args.AddInt(r.keptFor(grantsKept.Milliseconds()))
	p.args.AddString(signed)
	p.script(&plan.Call, quotaGrant, call.Share)
	plan.read = readInt
}

func planQuotaInfo(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	p.quotaOptions(&r)
	quotas := slices.Clone(p.reachSome(&r))
	p.addCounts(&r, quotas, mayOpen)
	p.script(&plan.Call, quotaInfo, call.Share)
	planName := slices.Clone(r.plan)
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		_, rows := reply.Open()
		w.Array(len(quotas))
		for i := range quotas {
			writeInfo(w, &quotas[i], planName, rows.Next())
		}
		return Done
	}
}

func writeInfo(w *resp.Writer, q *quota, plan []byte, row resp.Raw) {
	_, fields := row.Open()
	w.Array(6)
	w.String(q.name)
	switch override := fields.Next(); {
	case !q.declared:
		w.Nil()
		w.Nil()
	case !override.IsNil():
		w.Int(override.Int())
		w.String("override")
	case q.lists(plan):
		w.Int(q.limit)
		w.String("plan")
	default:
		w.Int(q.limit)
		w.String("default")
	}
	for range 3 { // Used, granted and the time to its reset.
		w.Int(fields.Next().Int())
	}
}

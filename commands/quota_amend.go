package commands

import (
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/units"
)

// chargesKept is how long a charge's id is remembered without KEEP.
const chargesKept = units.Day

func planSettle(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	r.id = p.word("request-id")
	r.cost = p.integer("cost", 0, maxExact)
	r.late = true
	p.quotaOptions(&r)
	quotas := p.reach(&r)
	// An undeclared quota needs its terms only if an excess has to open a window.
	if r.first.limit >= 0 || r.given != noTerms {
		p.applyTerms(&r, quotas, plan)
	}
	p.applyAnchor(&r, quotas)
	if p.err != nil {
		return
	}
	// Whether a value of MEMBER or BY is needed is for the receipt to say.
	p.addSettling(&r, r.by.reached(quotas))
	p.script(&plan.Call, quotaSettle, call.Share)
	plan.read = readIntOrNil
	plan.NeedsRedis62 = true
}

func planCharge(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	r.cost = p.integer("cost", 0, maxExact)
	p.quotaOptions(&r)
	if r.id == nil {
		p.fail(errs.Bad("a charge needs ID, such as its take's, so that a repeat adds nothing; the syntax is " + p.command.Syntax()))
	}
	quotas := p.admitTake(&r, plan)
	if p.err != nil {
		return
	}
	p.addSettling(&r, quotas)
	p.args.AddInt(r.keptFor(chargesKept.Milliseconds()))
	p.script(&plan.Call, quotaCharge, call.Share)
	plan.read = readInt
	plan.NeedsRedis62 = true
}

// addSettling adds the keys and arguments of quota_settle.lua.
func (p quotaPlanner) addSettling(r *quotaRequest, named []quota) {
	var others []quota
	// A group may have held any declared quota at the time of the take.
	if r.namesGroup() {
		others = p.others(r, named)
		for i := range others {
			q := &others[i]
			q.limit = q.limitFor(r.plan)
			if q.algorithm == zoned {
				p.moveToZone(q, r.given.zone)
			}
		}
		p.applyAnchor(r, others)
	}
	if p.err != nil {
		return
	}
	for _, quotas := range [...][]quota{named, others} {
		for i := range quotas {
			// Besides the plan, an override or a reload may have changed the limit since the take.
			quotas[i].recalls = r.plan == nil
		}
	}
	p.addAmending(r, named, others, mayOpen)
	p.args.AddInt(r.cost)
}

func planRefund(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	r.id = p.word("request-id")
	p.quotaOptions(&r)
	named := r.by.reached(p.reach(&r))
	// Only the receipt knows which quotas the take joined, and a script must declare its keys.
	others := p.others(&r, named)
	forgetLimits(named)
	forgetLimits(others)
	p.addAmending(&r, named, others, opensNone)
	p.script(&plan.Call, quotaRefund, call.Share)
	plan.read = readInt
}

func forgetLimits(quotas []quota) {
	for i := range quotas {
		quotas[i].limit = lastLimit
	}
}

// others lists copies of the declared quotas that r could have joined to those which it names, in the order of their names.
func (p quotaPlanner) others(r *quotaRequest, named []quota) []quota {
	slot := keyslot.Of(p.key(r.first.key, r.subject))
	start := len(p.quotas)
	for _, name := range p.table.quotaNames {
		q := p.table.quotas[name]
		if q.parts == nil && !holdsQuota(named, name) && r.by.reaches(q) && keyslot.Of(p.key(q.key, r.subject)) == slot {
			p.quotas = append(p.quotas, *q)
		}
	}
	return p.quotas[start:]
}

func holdsQuota(quotas []quota, name string) bool {
	return slices.ContainsFunc(quotas, func(q quota) bool { return q.name == name })
}

// addAmending adds the keys and arguments by which lib/quota/charges.lua finds what the take of r's id was charged.
func (p quotaPlanner) addAmending(r *quotaRequest, named, others []quota, opens windowAccess) {
	c, owner := p.countsOf(r, named)
	p.keys.Add(p.companion(owner, receiptKind, r.id))
	rest := counts{quotas: others, by: r.by, keysBefore: p.addCountKeys(c)}
	for i := range others {
		rest.mains = append(rest.mains, p.key(others[i].key, r.subject))
	}
	p.addCountKeys(rest)
	p.addHashes(r.by)
	p.addTerms(c, opens)

	p.text = p.appendTerms(p.text[:0], rest, opens)
	for _, name := range p.table.quotaNames {
		if len(others) > 0 && others[0].name == name {
			others = others[1:]
		} else if q := p.table.quotas[name]; q.parts == nil && !holdsQuota(named, name) {
			p.text = q.appendName(p.text)
		}
	}
	p.args.Add(p.text)
}

package commands

import (
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/keyslot"
)

func planSettle(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	id := p.word("request-id")
	cost := p.integer("cost", 0, maxExact)
	p.quotaOptions(&r)
	quotas := p.reach(&r)
	// An undeclared quota needs its terms only if an excess has to open a window.
	if r.first.limit >= 0 || r.given != noTerms {
		p.applyTerms(&r, quotas, plan)
	}
	if p.err != nil {
		return
	}
	for i := range quotas {
		quotas[i].recalls = r.plan == nil && quotas[i].plans != nil
	}
	// Whether a member is needed is for the receipt to say.
	c, owner := p.countsOf(&r, withoutMembers(&r, quotas))
	p.keys.Add(p.companion(owner, receiptKind, id))
	p.addCountKeys(c)
	p.addMemberHash(c)
	p.addTerms(c, mayOpen)
	p.args.AddInt(cost)
	p.script(&plan.Call, quotaSettle, call.Share)
	plan.read = readIntOrNil
	plan.NeedsRedis62 = true
}

func planRefund(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	id := p.word("request-id")
	p.quotaOptions(&r)
	_, owner := p.countsOf(&r, p.reach(&r))

	c := counts{quotas: p.quotas[:0], member: r.member}
	add := func(q quota) {
		key := p.key(q.key, r.subject)
		reachable := q.parts == nil && (r.member != nil || !q.perMember)
		if reachable && keyslot.Of(key) == keyslot.Of(owner) {
			q.limit = lastLimit
			c.quotas = append(c.quotas, q)
			c.mains = append(c.mains, key)
		}
	}
	add(r.first)
	// Only the receipt knows which quotas the take joined, and a script must declare its keys.
	for _, name := range p.table.quotaNames {
		if name != r.first.name {
			add(*p.table.quotas[name])
		}
	}
	p.keys.Add(p.companion(owner, receiptKind, id))
	p.addCountKeys(c)
	p.addMemberHash(c)
	p.addTerms(c, opensNone)
	if r.first.plain() {
		p.args.AddInt(1)
	} else {
		p.args.AddInt(0)
	}
	p.script(&plan.Call, quotaRefund, call.Share)
	plan.read = readInt
}

package commands

import (
	"bytes"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

// spinTerms is a planned TRYSPIN and the words after its player. The spins of a
// pipeline nearly always repeat them, and reading them is most of the work.
type spinTerms struct {
	words [][]byte
	plan  Plan
}

func planSpin(p *Planner, plan *Plan) {
	player := p.id("player")
	last, words := &p.lastSpin, p.rest
	if last.plan.read != nil && slices.EqualFunc(words, last.words, bytes.Equal) {
		*plan = last.plan
		p.keys.Add(p.mainKey(p.table.spins.key, player))
		plan.Call.Keys = p.take(&p.keys)
		return
	}
	r := quotaRequest{first: *p.table.spins, subject: player, cost: 1, given: noTerms}
	if p.nextIsNumeric() {
		r.given.limit = p.integer("limit", 0, maxExact)
		r.given.window = p.window("window", true)
	}
	p.quotaOptions(&r)
	quotas := p.admitTake(&r, plan)
	switch {
	case p.err != nil:
	case !r.first.plain():
		p.charge(plan, &r, quotas)
		plan.read = reportReader{table: p.table, tally: plan.tally, cost: 1}.readSpin
	case r.id != nil:
		p.chargePlain(plan, &r, quotas)
		plan.read = readSpinTake
	default:
		p.spin(plan, &quotas[0], player)
		if quotas[0].window.calendar == nil { // Calendar boundaries go stale.
			last.words = words
			last.plan = *plan
		}
	}
}

// spin plans the call of quota_spin.lua.
func (p *Planner) spin(plan *Plan, q *quota, player []byte) {
	key := p.mainKey(q.key, player)
	p.keys.Add(key)
	p.args.AddInt(q.limit)
	p.addWindow(q.window, key)
	p.script(&plan.Call, quotaSpin, call.Fold)
	plan.Quota = q.label()
	plan.read = readSpin
	plan.NeedsRedis62 = true
}

func planTake(p *Planner, plan *Plan) {
	r := p.quotaRequest()
	p.quotaOptions(&r)
	quotas := p.admitTake(&r, plan)
	if p.err != nil {
		return
	}
	if r.first.unavailable != Done {
		plan.Fallback = &Fallback{p.table.quotas[r.first.name], r.joined, r.plan, r.detail}
	}
	cost, peek := r.cost, !p.command.Writes
	// A replay of quota_take.lua does not say which row is which quota's, as DETAIL needs.
	plain := r.first.plain() && !r.detail && !slices.ContainsFunc(r.joined, func(q *quota) bool { return !q.plain() })
	if !plain {
		p.charge(plan, &r, quotas)
		reader := reportReader{table: p.table, tally: plan.tally, cost: cost, peek: peek, detail: r.detail}
		if first := p.table.quotas[r.first.name]; first != nil {
			reader.limit = first.counted()[0].limitFor(r.plan)
		}
		plan.read = reader.readTake
		return
	}
	p.chargePlain(plan, &r, quotas)
	var labels []string
	if peek || len(quotas) > 1 {
		plan.Quota = ""
	}
	if !peek && len(quotas) > 1 {
		plan.startTally()
		for i := range quotas {
			labels = append(labels, quotas[i].label())
		}
	}
	tally := plan.tally
	plan.read = func(w *resp.Writer, reply resp.Raw, nth int) Outcome {
		var room [4]standing
		verdict := plainVerdict(room[:0], reply, int64(nth), cost, peek)
		for i, label := range labels[:min(len(labels), len(verdict.rows))] {
			tally.count(label, verdict, verdict.rows[i])
		}
		return verdict.write(w, false)
	}
}

// admitTake returns the quotas that a take is to charge.
func (p *Planner) admitTake(r *quotaRequest, plan *Plan) []quota {
	quotas := p.reach(r)
	p.applyTerms(r, quotas, plan)
	listed := r.plan == nil
	for i := range quotas {
		q := &quotas[i]
		listed = listed || q.lists(r.plan)
		if q.perMember && !q.shadow && r.member == nil {
			p.fail(needsMember(q.name))
		}
	}
	if !listed && p.command.Writes {
		plan.startTally()
		plan.tally.add(r.first.label(), UnknownPlan)
	}
	return withoutMembers(r, quotas)
}

func (p *Planner) addMode() {
	if p.command.Writes {
		p.args.AddString("take")
	} else {
		p.args.AddString("peek")
	}
}

// chargePlain plans the call of quota_take.lua.
func (p *Planner) chargePlain(plan *Plan, r *quotaRequest, quotas []quota) {
	c, owner := p.countsOf(r, quotas)
	for _, key := range c.mains {
		p.keys.Add(key)
	}
	var meaning []byte
	if r.id != nil {
		for _, key := range c.mains {
			p.keys.Add(p.companion(key, markKind, nil))
		}
		meaning = r.meaning(quotas)
	}
	p.args.AddInt(r.cost)
	p.addMode()
	merge := p.receipt(owner, r.id, meaning)
	for i := range quotas {
		p.args.AddString(quotas[i].name)
		p.args.AddInt(quotas[i].limit)
		p.addWindow(quotas[i].window, owner)
	}
	p.script(&plan.Call, quotaTake, merge)
	plan.Quota = r.first.label()
	byCalendar := slices.ContainsFunc(quotas, func(q quota) bool { return q.window.calendar != nil })
	plan.NeedsRedis62 = p.command.Writes && (r.id != nil || byCalendar)
}

// charge plans the call of quota_charge.lua.
func (p *Planner) charge(plan *Plan, r *quotaRequest, quotas []quota) {
	c, owner := p.countsOf(r, quotas)
	p.addCountKeys(c)
	p.args.AddInt(r.cost)
	p.addMode()
	p.addMemberHash(c)
	p.addTerms(c, mayOpen)
	var meaning []byte
	if r.id != nil {
		meaning = r.meaning(quotas)
	}
	p.receipt(owner, r.id, meaning)
	p.script(&plan.Call, quotaCharge, call.Share)
	plan.NeedsRedis62 = p.command.Writes
	plan.startTally()
}

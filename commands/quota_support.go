package commands

import (
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
)

// grantsKept is how long a grant's id is remembered without KEEP.
const grantsKept = 30 * units.Day

// reachSome returns the quotas that r can name. Without a member it leaves out those that need one, unless that is all.
func (p quotaPlanner) reachSome(r *quotaRequest) []quota {
	quotas := withoutMembers(r, p.reach(r))
	if len(quotas) == 0 {
		p.fail(needsMember(r.first.name))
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
	quotas := p.reachSome(&r)
	if r.member != nil {
		quotas = slices.DeleteFunc(quotas, func(q quota) bool { return !q.perMember })
	}
	for i := range quotas {
		quotas[i].limit = lastLimit
	}
	p.addCounts(&r, quotas, opensNone)
	p.script(&plan.Call, quotaReset, call.Share)
}

// adjusted returns the one quota of an override or a grant.
func (p quotaPlanner) adjusted(r *quotaRequest) []quota {
	name := errs.Quote(r.first.name)
	switch {
	case r.first.parts != nil:
		p.fail(errs.Bad("quota " + name + " is a group; name one of its quotas, such as " + errs.Quote(r.first.parts[0].name)))
	case !r.first.adjustable:
		p.fail(errs.Bad("quota " + name + " takes no overrides or grants; declare it in the config with adjustable: true"))
	case r.member != nil && !r.first.perMember:
		p.fail(errs.Bad("quota " + name + " has one count for the whole subject; leave out MEMBER to change that"))
	}
	return p.reachSome(r)
}

func planOverride(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	var limit, ttl string
	if p.nextIs("NONE") {
		p.next("NONE")
	} else {
		limit = strconv.FormatInt(p.integer("limit", 0, maxExact), 10)
	}
	for option := p.option(); option != ""; option = p.option() {
		if option == "TTL" {
			ttl = strconv.FormatInt(units.Millis(p.duration(option)), 10)
		} else {
			p.quotaOption(&r, option)
		}
	}
	if limit == "" && ttl != "" {
		p.fail(errs.Bad("TTL needs a limit; NONE removes the override at once"))
	}
	quotas := p.adjusted(&r)
	if p.err != nil {
		return
	}
	p.addCounts(&r, quotas, opensNone)
	p.args.AddString(limit, ttl)
	p.script(&plan.Call, quotaOverride, call.Share)
}

func planGrant(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	r.cost = p.integer("units", -maxExact, maxExact)
	keep := grantsKept
	for option := p.option(); option != ""; option = p.option() {
		if option == "KEEP" {
			keep = p.duration(option)
		} else {
			p.quotaOption(&r, option)
		}
	}
	if r.id == nil {
		p.fail(errs.Bad("a grant needs ID, such as the payment's, so that a repeat adds nothing; the syntax is " + p.command.Syntax()))
	}
	quotas := p.adjusted(&r)
	if p.err != nil {
		return
	}
	c, owner := p.countsOf(&r, quotas)
	p.keys.Add(p.companion(p.countKey(c, 0), bonusKind, nil))
	p.keys.Add(p.companion(owner, grantKind, r.id))
	hash := fingerprint(r.meaning(quotas))
	p.args.AddInt(r.cost)
	p.args.Add(hash[:])
	p.args.AddInt(units.Millis(keep))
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

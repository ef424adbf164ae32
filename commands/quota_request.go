package commands

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/calendar"
	"github.com/atomgate/atomgate/internal/errs"
)

// quotaRequest is the facts that a caller sent about one use of some quotas.
type quotaRequest struct {
	// first owns the request id, and may be a group. joined are the names after AND.
	first  quota
	joined []*quota

	subject, member, plan, id []byte
	cost                      int64
	given                     terms
	detail                    bool
}

// quotaRequest reads the name and the subject.
func (p quotaPlanner) quotaRequest() quotaRequest {
	return quotaRequest{first: p.quota("name"), subject: p.id("subject"), cost: 1, given: noTerms}
}

// quotaOptions reads the options that the command declares.
func (p quotaPlanner) quotaOptions(r *quotaRequest) {
	for option := p.option(); option != ""; option = p.option() {
		p.quotaOption(r, option)
	}
}

func (p quotaPlanner) quotaOption(r *quotaRequest, option string) {
	switch option {
	case "COST":
		r.cost = p.integer(option, 1, maxExact)
	case "LIMIT":
		r.given.limit = p.integer(option, 0, maxExact)
	case "WINDOW":
		r.given.window = p.window(option, false)
	case "TZ":
		r.given.zone = string(p.word(option))
	case "PLAN":
		r.plan = p.word(option)
	case "MEMBER":
		r.member = p.member(option)
	case "ID":
		r.id = p.word(option)
	case "DETAIL":
		r.detail = true
	case "AND":
		p.join(r)
	}
}

func (p *parser) member(name string) []byte {
	member := p.id(name)
	if bytes.IndexByte(member, '#') >= 0 {
		p.reject(name, member, "must not hold #, which marks companion keys")
	}
	return member
}

func (p quotaPlanner) join(r *quotaRequest) {
	q := p.quota("AND")
	declared := p.table.quotas[q.name]
	switch {
	case declared == nil:
		p.reject("AND", []byte(q.name), "must be a quota that the config declares")
	case q.name == r.first.name || slices.Contains(r.joined, declared):
		p.reject("AND", []byte(q.name), "names a quota twice")
	case len(r.joined) == config.MaxJoined:
		p.fail(errTooManyQuotas)
	default:
		r.joined = append(r.joined, declared)
	}
}

var errTooManyQuotas = errs.Bad(fmt.Sprintf("one take may join at most %d quotas", config.MaxJoined))

// reach lists copies of the quotas that r names, itself or through a group, with the limits of its plan. They last until the next reach.
func (p quotaPlanner) reach(r *quotaRequest) []quota {
	p.quotas = p.quotas[:0]
	if r.first.parts == nil {
		p.quotas = append(p.quotas, r.first)
	}
	for _, part := range r.first.parts {
		p.quotas = append(p.quotas, *part)
	}
	for _, joined := range r.joined {
		for _, part := range joined.counted() {
			if slices.ContainsFunc(p.quotas, func(q quota) bool { return q.name == part.name }) {
				p.reject("AND", []byte(joined.name), "reaches the quota "+errs.Quote(part.name)+" a second time")
			}
			p.quotas = append(p.quotas, *part)
		}
	}
	if len(p.quotas) > config.MaxJoined {
		p.fail(errTooManyQuotas)
	}
	for i := range p.quotas {
		p.quotas[i].limit = p.quotas[i].limitFor(r.plan)
	}
	return p.quotas
}

func (r *rules) lists(plan []byte) bool {
	_, listed := r.plans[string(plan)]
	return listed
}

func (q *quota) limitFor(plan []byte) int64 {
	if limit, listed := q.plans[string(plan)]; listed {
		return int64(limit)
	}
	return q.limit
}

// applyTerms gives the quotas of a take the caller's zone, and the first its inline terms.
func (p quotaPlanner) applyTerms(r *quotaRequest, quotas []quota, plan *Plan) {
	given := r.given
	// Only the config knows what a group holds, so a zone is always welcome there.
	zoneIsAFact := r.first.parts != nil
	for i := range quotas {
		if q := &quotas[i]; q.algorithm == zoned {
			q.window = p.windowIn(config.Window{Unit: q.window.calendar.Unit}, given.zone)
			zoneIsAFact = true
		}
	}
	inlineCalendar := !r.first.declared && given.window.Unit != ""
	if zoneIsAFact && !inlineCalendar && given.zone != "" {
		p.windowIn(config.Window{Unit: calendar.Day}, given.zone)
		given.zone = ""
	}
	switch {
	case p.err != nil:
	case r.first.parts == nil:
		p.apply(&quotas[0], given, plan)
	case given != noTerms:
		p.fail(errs.Policy("declared_quota", "quota '"+r.first.name+"' is declared as a group", "leave out the limit and window"))
	}
}

// withoutMembers drops the quotas that need a member, if r has none.
func withoutMembers(r *quotaRequest, quotas []quota) []quota {
	if r.member != nil {
		return quotas
	}
	return slices.DeleteFunc(quotas, func(q quota) bool { return q.perMember })
}

func needsMember(name string) error {
	return errs.Bad("quota " + errs.Quote(name) + " counts for each member, so it needs MEMBER")
}

// meaning is what a request id stands for. It leaves out all that a reload or a change of plan may alter between resends.
func (r *quotaRequest) meaning(quotas []quota) []byte {
	meaning := strconv.AppendInt(make([]byte, 0, 64), r.cost, 10)
	if !r.first.declared {
		meaning = append(strconv.AppendInt(append(meaning, '='), quotas[0].limit, 10), "/"+quotas[0].window.String()...)
	}
	var names []string
	for _, q := range r.joined {
		names = append(names, q.name)
	}
	slices.Sort(names)
	for _, name := range names {
		meaning = append(append(meaning, '&'), name...)
	}
	if r.member != nil {
		meaning = append(append(meaning, '#'), r.member...)
	}
	return meaning
}

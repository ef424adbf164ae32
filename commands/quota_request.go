package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/calendar"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/units"
)

// quotaRequest is the facts that a caller sent about one use of some quotas.
type quotaRequest struct {
	// first owns the request id, and may be a group. joined are the names after AND.
	first  quota
	joined []*quota

	subject, plan, id []byte
	by                byValues
	cost              int64
	given             terms
	anchor            *calendar.Anchor
	// keep and wait are 0 unless they were given.
	keep, wait time.Duration
	detail     bool
	// late is set for a settle, whose AND may name a quota that a reload has dropped since the take.
	late bool
}

func (r *quotaRequest) namesGroup() bool {
	return r.first.parts != nil || slices.ContainsFunc(r.joined, func(q *quota) bool { return q.parts != nil })
}

// longestKeep bounds how long Redis holds the receipt of a take or a charge.
const longestKeep = 30 * units.Day

// checkKeep is for a take or a charge. A grant's KEEP has no bound.
func (p quotaPlanner) checkKeep(r *quotaRequest) {
	switch {
	case r.keep > 0 && r.id == nil:
		p.fail(errs.Bad("KEEP needs ID, since it says how long that is remembered"))
	case r.keep > longestKeep:
		p.fail(errs.Bad("KEEP must be at most " + units.FormatDuration(longestKeep)))
	}
}

// keptFor returns the ttl of r's receipt in ms, which is usual without KEEP.
func (r *quotaRequest) keptFor(usual int64) int64 { return cmp.Or(units.Millis(r.keep), usual) }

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
		p.byValue(r, memberWord, option)
	case "BY":
		p.byOption(r)
	case "ANCHOR":
		r.anchor = p.anchor(option)
	case "KEEP":
		r.keep = p.duration(option)
	case "WAIT":
		r.wait = p.duration(option)
	case "ID":
		r.id = p.word(option)
	case "DETAIL":
		r.detail = true
	case "AND":
		p.join(r)
	}
}

func (p quotaPlanner) join(r *quotaRequest) {
	q := p.quota("AND")
	declared := p.table.quotas[q.name]
	switch {
	case declared == nil && r.late:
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
			if holdsQuota(p.quotas, part.name) {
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
	return r.by.appendMeaning(meaning)
}

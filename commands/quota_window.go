package commands

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/calendar"
	"github.com/atomgate/atomgate/internal/errs"
)

// terms are what a caller said about a quota; limit is -1 if it was not given.
type terms struct {
	limit  int64
	window config.Window
	zone   string
}

var noTerms = terms{limit: -1}

// applyTerms gives the quotas of a take the caller's zone, and the first its inline terms.
func (p quotaPlanner) applyTerms(r *quotaRequest, quotas []quota, plan *Plan) {
	given := r.given
	// Only the config knows what a group holds, so a zone is always welcome there.
	zoneIsAFact := r.first.parts != nil
	for i := range quotas {
		if q := &quotas[i]; q.algorithm == zoned {
			p.moveToZone(q, given.zone)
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

func (p quotaPlanner) moveToZone(q *quota, zone string) {
	q.window = p.windowIn(config.Window{Unit: q.window.calendar.Unit}, zone)
}

// applyAnchor gives the caller's anchor to the quotas that take one, once they have their zones.
func (p quotaPlanner) applyAnchor(r *quotaRequest, quotas []quota) {
	if r.anchor == nil || p.err != nil {
		return
	}
	// As with a zone, only the config knows what a group holds.
	if !r.namesGroup() && !slices.ContainsFunc(quotas, func(q quota) bool { return q.anchored }) {
		p.fail(errs.Bad("quota " + errs.Quote(r.first.name) + " takes no ANCHOR; declare it in the config with anchor: caller"))
	}
	for i := range quotas {
		if q := &quotas[i]; q.anchored {
			q.window.calendar = q.window.calendar.from(*r.anchor)
		}
	}
}

func (p *parser) anchor(name string) *calendar.Anchor {
	arg := p.word(name)
	anchor, err := calendar.ParseAnchor(string(arg))
	if err != nil {
		p.reject(name, arg, err.Error())
	}
	return &anchor
}

// apply gives q the caller's terms, or checks them against its declaration.
func (p quotaPlanner) apply(q *quota, given terms, plan *Plan) {
	if given == noTerms && q.limit >= 0 {
		return
	}
	complete := given.limit >= 0 && given.window != config.Window{}
	onlyZone := given == terms{limit: -1, zone: given.zone}
	if !q.declared && !complete && (q.limit < 0 || !onlyZone) {
		p.fail(errs.Bad("quota " + errs.Quote(q.name) + " is not declared in the config, so it needs both LIMIT and WINDOW"))
		return
	}
	limit := q.limit
	if given.limit >= 0 {
		limit = given.limit
	}
	window := p.askedWindow(q.window, given)
	switch {
	case !q.declared:
		q.limit, q.window = limit, window
		plan.InlineLimit = q.name
	case limit != q.limit || window != q.window:
		p.fail(errs.Policy("declared_quota", p.table.quotas[q.name].declaration(), "leave out the limit, window and zone"))
	}
}

func (q *quota) declaration() string {
	if q.algorithm == balance {
		return fmt.Sprintf("quota '%s' is declared as a balance", q.name)
	}
	window := q.window.String()
	if q.algorithm == zoned {
		window = string(q.window.calendar.Unit) + " in the caller's zone"
	}
	return fmt.Sprintf("quota '%s' is declared as %d per %s", q.name, q.limit, window)
}

// askedWindow completes the window that a caller gave from the quota's own.
func (p quotaPlanner) askedWindow(own window, given terms) window {
	if c := own.calendar; c != nil {
		given.window = cmp.Or(given.window, config.Window{Unit: c.Unit})
		if given.window.Unit != "" {
			given.zone = cmp.Or(given.zone, c.Zone.String())
		}
	}
	if given.zone != "" && given.window.Unit == "" {
		p.fail(errs.Bad("TZ needs a calendar window: minute, hour, day, week, month or year"))
	}
	if given.window == (config.Window{}) {
		return own
	}
	return p.windowIn(given.window, given.zone)
}

func (p quotaPlanner) windowIn(w config.Window, zone string) window {
	placed, err := p.table.newWindow(w, zone)
	if err != nil {
		p.reject("TZ", []byte(zone), err.Error())
	}
	return placed
}

package commands

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/units"
)

const (
	spinsName = "spins"
	// undeclaredLabel stands in metrics for every quota name that a caller made up.
	undeclaredLabel = "(undeclared)"
)

// algorithm is a way of counting, which a file of scripts/lib/quota implements.
type algorithm struct {
	name string
	// keys are the kinds of its companions, in its file's order; "" is the count's own key.
	keys []string
	// opensWindows is set if it needs its window only to open one.
	opensWindows bool
}

var (
	fixed   = &algorithm{"fixed", []string{"", markKind}, true}
	zoned   = &algorithm{"zoned", []string{"", markKind, endKind}, true}
	compact = &algorithm{"compact", []string{compactKind}, true}
	sliding = &algorithm{"sliding", []string{slidingKind}, false}
	bucket  = &algorithm{"bucket", []string{bucketKind}, false}
)

// quota is a limit or a group of them. A take works on copies, which get its plan's limit and its zone.
type quota struct {
	name string
	key  template
	// limit is -1 for an undeclared quota other than spins, until a caller gives one.
	limit    int64
	window   window
	declared bool
	// recalls is set if the limit is to come from the receipt of a take.
	recalls bool
	*rules
}

// rules are the settings that only the config can make.
type rules struct {
	algorithm                                  *algorithm
	plans                                      map[string]config.Int
	perMember, countsCalls, adjustable, shadow bool
	// parts is nil unless this is a group.
	parts []*quota
	// unavailable is the outcome of a take that cannot be checked, or Done for an error.
	unavailable Outcome
}

var undeclaredRules = &rules{algorithm: fixed}

// plain reports whether quota_take.lua can serve the quota.
func (r *rules) plain() bool {
	special := r.perMember || r.countsCalls || r.adjustable || r.shadow
	return r.algorithm == fixed && r.parts == nil && !special
}

// label names the quota in metrics.
func (q *quota) label() string {
	if q.declared || q.name == spinsName {
		return q.name
	}
	return undeclaredLabel
}

// counted lists the quotas that a use of q's name reaches.
func (q *quota) counted() []*quota {
	if q.parts != nil {
		return q.parts
	}
	return []*quota{q}
}

func (t *Table) declareQuotas(declared map[string]config.Quota) error {
	t.quotas = map[string]*quota{}
	t.quotaNames = slices.Sorted(maps.Keys(declared))
	for name, cfg := range declared {
		q, err := t.newQuota(name, cfg)
		if err != nil {
			return fmt.Errorf("quotas.%s.timezone %w", name, err)
		}
		t.quotas[name] = q
	}
	for _, name := range t.quotaNames {
		group := t.quotas[name]
		for _, partName := range declared[name].Parts() {
			part := t.quotas[partName]
			if part.key.tag("<id>") != group.key.tag("<id>") {
				return fmt.Errorf("quotas.%s.all needs keys that share a hash tag; write {<id>} in keys.layout.quota and keys.layout.spins", name)
			}
			group.parts = append(group.parts, part)
		}
	}
	daily := &quota{name: spinsName, key: t.layout.spins, limit: 5, window: window{millis: units.Day.Milliseconds()}, rules: undeclaredRules}
	t.spins = cmp.Or(t.quotas[spinsName], daily)
	return nil
}

// tag is the part of the filled template that picks its slot.
func (t template) tag(id string) string { return string(keyslot.Tag(t.fill(nil, []byte(id)))) }

func (t *Table) newQuota(name string, cfg config.Quota) (*quota, error) {
	q := &quota{name: name, key: t.quotaKey(name), declared: true, rules: &rules{
		algorithm: fixed, plans: cfg.PlanLimits(), adjustable: cfg.Adjustable,
		perMember: cfg.Per == "member", countsCalls: cfg.Counts == "calls", shadow: cfg.Mode == "shadow",
	}}
	switch cfg.OnUnavailable {
	case "allow":
		q.unavailable = UncheckedAllowed
	case "deny":
		q.unavailable = UncheckedDenied
	}
	if cfg.All != nil {
		return q, nil
	}
	zone := cfg.Timezone
	switch {
	case cfg.Algorithm == "sliding":
		q.algorithm = sliding
	case cfg.Algorithm == "bucket":
		q.algorithm = bucket
	case cfg.InCallersZone():
		q.algorithm = zoned
		zone = ""
	case q.perMember:
		q.algorithm = compact
	}
	q.limit = int64(*cfg.Limit)
	var err error
	q.window, err = t.newWindow(cfg.Window, zone)
	return q, err
}

func (t *Table) quotaKey(name string) template {
	if name == spinsName {
		return t.layout.spins
	}
	return t.layout.quota.named(name)
}

// knownQuota returns a declared quota or spins, or nil.
func (t *Table) knownQuota(name []byte) *quota {
	if string(name) == spinsName {
		return t.spins
	}
	return t.quotas[string(name)]
}

func isQuotaName(name []byte) bool {
	for _, b := range name {
		letter := ('a' <= b && b <= 'z') || ('A' <= b && b <= 'Z')
		digit := '0' <= b && b <= '9'
		mark := b == '_' || b == '.' || b == '-'
		if !letter && !digit && !mark {
			return false
		}
	}
	return true
}

// quota reads a quota's name.
func (p quotaPlanner) quota(argName string) quota {
	name := p.word(argName)
	if q := p.table.knownQuota(name); q != nil {
		return *q
	}
	if p.err == nil && !isQuotaName(name) {
		p.reject(argName, name, "must hold only letters, digits, '_', '.' and '-'")
	}
	return quota{name: string(name), key: p.table.quotaKey(string(name)), limit: -1, rules: undeclaredRules}
}

// terms are what a caller said about a quota; limit is -1 if it was not given.
type terms struct {
	limit  int64
	window config.Window
	zone   string
}

var noTerms = terms{limit: -1}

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
		p.fail(errs.Bad("TZ needs a calendar window: minute, hour, day, week or month"))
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

package commands

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/atomgate/atomgate/config"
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
	balance = &algorithm{"balance", []string{balanceKind}, false}
	// zonedMember is how zoned is stored for a quota that counts by a word.
	zonedMember = &algorithm{"zoned_member", []string{"", markKind, endKind, compactKind}, true}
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
	algorithm *algorithm
	plans     map[string]config.Int
	// per is the word that it counts by, or "" for the whole subject.
	per                                       string
	countsCalls, adjustable, shadow, anchored bool
	// block is in ms, or 0.
	block int64
	// parts is nil unless this is a group.
	parts []*quota
	// unavailable is the outcome of a take that cannot be checked, or Done for an error.
	unavailable Outcome
	// cacheDenials is how long a denial may be given again, or 0.
	cacheDenials time.Duration
}

var undeclaredRules = &rules{algorithm: fixed}

// plain reports whether quota_take.lua can serve the quota.
func (r *rules) plain() bool {
	special := r.per != "" || r.countsCalls || r.adjustable || r.shadow || r.block > 0
	return r.algorithm == fixed && r.parts == nil && !special
}

func (r *rules) storedAs() *algorithm {
	if r.algorithm == zoned && r.per != "" {
		return zonedMember
	}
	return r.algorithm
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
		countsCalls: cfg.Counts == "calls", shadow: cfg.Mode == "shadow", anchored: cfg.Anchor == "caller",
		cacheDenials: time.Duration(cfg.CacheDenials),
	}}
	if cfg.Per != subjectWord {
		q.per = string(cfg.Per)
	}
	if !q.shadow {
		q.block = units.Millis(time.Duration(cfg.Block))
	}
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
	case cfg.Algorithm == "balance":
		q.algorithm = balance
		return q, nil
	case cfg.Algorithm == "sliding":
		q.algorithm = sliding
	case cfg.Algorithm == "bucket":
		q.algorithm = bucket
	case cfg.InCallersZone():
		q.algorithm = zoned
		zone = ""
	case q.per != "":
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

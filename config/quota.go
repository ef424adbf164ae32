package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/internal/calendar"
)

// MaxJoined bounds the quotas of one group, and of one take.
const MaxJoined = 16

const (
	maxLimit = 1<<53 - 1
	nameRule = "must be named with letters, digits, '_', '.' and '-' only"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,256}$`)

// InCallersZone reports whether each take says which zone places the quota's window.
func (q Quota) InCallersZone() bool {
	return strings.EqualFold(strings.TrimSpace(q.Timezone), "caller")
}

// PlanLimits returns the limit of each plan.
func (q Quota) PlanLimits() map[string]Int {
	if q.Plans == nil {
		return nil
	}
	return *q.Plans
}

// Parts returns the names of a group's quotas.
func (q Quota) Parts() List {
	if q.All == nil {
		return nil
	}
	return *q.All
}

func (c *Config) validateQuotas(p *problems) {
	for _, name := range slices.Sorted(maps.Keys(c.Quotas)) {
		quota := c.Quotas[name]
		key := "quotas." + name
		p.addIf(!namePattern.MatchString(name), key, nameRule)
		p.oneOf(key+".on_unavailable", quota.OnUnavailable, "error", "allow", "deny")
		if quota.All != nil {
			c.validateGroup(p, key, quota)
		} else {
			quota.validate(p, key)
		}
	}
}

func (q Quota) validate(p *problems, key string) {
	p.oneOf(key+".algorithm", q.Algorithm, "fixed", "sliding", "bucket", "balance")
	p.addIf(q.Per != "" && !namePattern.MatchString(string(q.Per)), key+".per", "must be one word of letters, digits, '_', '.' and '-', such as member or ip")
	p.oneOf(key+".counts", q.Counts, "cost", "calls")
	p.oneOf(key+".mode", q.Mode, "enforce", "shadow")
	p.addIf(q.Mode == "shadow" && q.OnUnavailable == "deny", key+".on_unavailable", "cannot be deny, since a shadow never denies")
	if q.Algorithm == "balance" {
		q.validateBalance(p, key)
	} else {
		q.validateLimits(p, key)
		q.validateWindow(p, key)
	}
}

func (q Quota) validateBalance(p *problems, key string) {
	const (
		noLimit  = "cannot go with a balance, which holds only what QUOTA.GRANT adds"
		noWindow = "cannot go with a balance, whose units never expire or come back"
	)
	p.addIf(q.Limit != nil, key+".limit", noLimit)
	p.addIf(q.Plans != nil, key+".plans", noLimit)
	p.addIf(q.Window != Window{}, key+".window", noWindow)
	p.addIf(q.Timezone != "", key+".timezone", noWindow)
	p.addIf(q.Anchor != "", key+".anchor", noWindow)
	p.addIf(q.Adjustable, key+".adjustable", "cannot go with a balance, which takes grants without it and has no limit to override")
	p.addIf(q.Block != 0, key+".block", "cannot go with a balance, since it would deny a customer who has just paid")
}

func (q Quota) validateLimits(p *problems, key string) {
	p.addIf(q.Limit == nil, key, "needs a limit")
	if q.Limit != nil {
		p.between(key+".limit", *q.Limit, 0, maxLimit)
	}
	limits := q.PlanLimits()
	for _, plan := range slices.Sorted(maps.Keys(limits)) {
		p.addIf(!namePattern.MatchString(plan), key+".plans."+plan, nameRule)
		p.between(key+".plans."+plan, limits[plan], 0, maxLimit)
	}
}

func (q Quota) validateWindow(p *problems, key string) {
	onCalendar := q.Window.Unit != ""
	smooth := q.Algorithm == "sliding" || q.Algorithm == "bucket"
	p.addIf(q.Window == Window{}, key, "needs a window")
	p.addIf(smooth && onCalendar, key+".window", fmt.Sprintf("must be a duration such as 1m or 24h for the algorithm %s, not %s", q.Algorithm, q.Window.Unit))
	zone := q.Timezone
	if q.InCallersZone() {
		zone = "UTC"
	}
	p.zone(key+".timezone", zone, onCalendar)
	p.oneOf(key+".anchor", q.Anchor, "caller")
	hasDates := q.Window.Unit == calendar.Month || q.Window.Unit == calendar.Year
	p.addIf(q.Anchor != "" && !hasDates, key+".anchor", "needs the window month or year")
}

func (c *Config) validateGroup(p *problems, key string, group Quota) {
	bare := Quota{All: group.All, OnUnavailable: group.OnUnavailable, CacheDenials: group.CacheDenials}
	p.addIf(group != bare, key, "is a group, so it takes only all, on_unavailable and cache_denials; put other settings on its quotas")
	parts := group.Parts()
	enforces := slices.ContainsFunc(parts, func(name string) bool { return c.Quotas[name].Mode != "shadow" })
	p.addIf(!enforces && group.OnUnavailable == "deny", key+".on_unavailable", "cannot be deny, since shadows never deny")
	key += ".all"
	p.addIf(len(parts) == 0 || len(parts) > MaxJoined, key, fmt.Sprintf("must list 1 to %d quotas, not %d", MaxJoined, len(parts)))
	for i, name := range parts {
		part, declared := c.Quotas[name]
		p.addIf(!declared, key, fmt.Sprintf("lists %q, which is not a declared quota", name))
		p.addIf(part.All != nil, key, fmt.Sprintf("lists the group %q, but groups do not nest; list its quotas", name))
		p.addIf(slices.Contains(parts[:i], name), key, fmt.Sprintf("lists %q twice", name))
	}
}

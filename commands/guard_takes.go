package commands

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/config"
)

// takes is the guard that charges a quota. Its numbers are the places of the command's arguments, or -1.
type takes struct {
	quota                             *quota
	subject, cost, plan, zone, anchor int
	// by has the place of the value of each word.
	by     map[string]int
	params []param
}

func (t *Table) newTakes(cfg config.Takes, params []param) (guard, error) {
	if cfg.Quota == "" || cfg.Subject == "" {
		return guard{}, errors.New("takes needs both quota and subject")
	}
	g := &takes{quota: t.knownQuota([]byte(cfg.Quota)), params: params}
	if g.quota == nil {
		return guard{}, fmt.Errorf("takes.quota %q is not a declared quota", cfg.Quota)
	}
	finder := paramFinder{params: params}
	g.subject = finder.find("takes.subject", cfg.Subject, "id")
	g.cost = finder.find("takes.cost", cfg.Cost, "int")
	g.plan = finder.find("takes.plan", cfg.Plan, "string", "id")
	g.zone = finder.find("takes.tz", cfg.TZ, "string", "id")
	g.anchor = finder.find("takes.anchor", cfg.Anchor, "string", "id")
	if err := g.findValues(cfg, &finder); err != nil {
		return guard{}, err
	}

	var keys []string
	for _, q := range g.quota.counted() {
		_, given := g.by[q.per]
		switch {
		case q.per == "" || q.shadow || given:
		case q.per == memberWord:
			return guard{}, fmt.Errorf("takes needs a member, since the quota %q counts for each", q.name)
		default:
			return guard{}, fmt.Errorf("takes needs by: {%s: ARG}, since the quota %q counts for each %[1]s", q.per, q.name)
		}
		keys = append(keys, string(q.key.fill(nil, []byte("<"+cfg.Subject+">"))))
	}
	return guard{name: "takes", keys: keys, plan: g.planTake}, finder.err
}

// findValues finds the arguments of member and by.
func (g *takes) findValues(cfg config.Takes, finder *paramFinder) error {
	g.by = map[string]int{}
	if cfg.Member != "" {
		g.by[memberWord] = finder.find("takes.member", cfg.Member, "id", "string")
	}
	if cfg.By == nil {
		return nil
	}
	for _, written := range slices.Sorted(maps.Keys(*cfg.By)) {
		word := strings.ToLower(written)
		if cause := whyNotWord(word); cause != "" {
			return fmt.Errorf("takes.by %q %s", written, cause)
		}
		if _, twice := g.by[word]; twice {
			return fmt.Errorf("takes gives the %s twice", word)
		}
		g.by[word] = finder.find("takes.by."+written, (*cfg.By)[written], "id", "string")
	}
	if len(g.by) > config.MaxJoined {
		return fmt.Errorf("takes may count by at most %d words", config.MaxJoined)
	}
	return nil
}

// request reads a take's facts from the command's arguments. An empty plan, zone or anchor is none.
func (g *takes) request(p quotaPlanner, values [][]byte) quotaRequest {
	r := quotaRequest{first: *g.quota, subject: values[g.subject], cost: 1, given: noTerms}
	offer := func(at int) (name string) {
		p.rest = values[at : at+1]
		return g.params[at].Name
	}
	if g.cost >= 0 {
		r.cost = p.integer(offer(g.cost), 1, maxExact)
	}
	for word, at := range g.by {
		p.byValue(&r, word, offer(at))
	}
	if g.plan >= 0 && len(values[g.plan]) > 0 {
		r.plan = p.word(offer(g.plan))
	}
	// The config has named the zone's argument, so a quota that has no use for it is no fault of the caller's.
	usesZone := slices.ContainsFunc(g.quota.counted(), func(q *quota) bool { return q.algorithm == zoned })
	if g.zone >= 0 && len(values[g.zone]) > 0 && usesZone {
		r.given.zone = string(p.word(offer(g.zone)))
	}
	usesAnchor := slices.ContainsFunc(g.quota.counted(), func(q *quota) bool { return q.anchored })
	if g.anchor >= 0 && len(values[g.anchor]) > 0 && usesAnchor {
		r.anchor = p.anchor(offer(g.anchor))
	}
	return r
}

func (g *takes) planTake(planner *Planner, plan *Plan, values [][]byte) func([]byte) {
	p := quotaPlanner{planner}
	r := g.request(p, values)
	quotas := p.admitTake(&r, plan)
	if p.err != nil {
		return nil
	}
	c, _ := p.countsOf(&r, quotas)
	p.addCountKeys(c)
	p.args.AddInt(r.cost)
	p.addHashes(r.by)
	p.addTerms(c, mayOpen)
	plan.NeedsRedis62 = true
	plan.startTally()
	reader := reportReader{table: p.table, decisionLog: plan.decisionLog, cost: r.cost}
	return func(report []byte) { reader.verdict(nil, report) }
}

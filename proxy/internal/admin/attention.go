package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/fleet"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// fleetPatience keeps a Redis that hangs from holding up the page that says so.
const fleetPatience = time.Second

type fleetStatus struct {
	Name    string
	Problem error
	Size    int
	// Groups has the largest first.
	Groups []fleetGroup
	Hashes int
}

// fleetGroup is the members that agree in version, config and mode.
type fleetGroup struct {
	Version, Hash, Mode string
	Members             int
	// Examples are a few of their ids.
	Examples []string
	Own      bool
	Oldest   time.Duration
}

func (p *statusPage) fleet(ctx context.Context, cfg *config.Config) *fleetStatus {
	if cfg.Fleet.Name == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleetPatience)
	defer cancel()
	members, err := p.Fleet.Members(ctx)
	s := &fleetStatus{Name: cfg.Fleet.Name, Problem: err, Size: len(members)}
	hashes := map[string]bool{}
	for _, m := range members {
		hashes[m.Hash] = true
		s.add(m, m.ID == p.Fleet.ID)
	}
	s.Hashes = len(hashes)
	slices.SortStableFunc(s.Groups, func(a, b fleetGroup) int { return cmp.Compare(b.Members, a.Members) })
	return s
}

func (s *fleetStatus) add(m fleet.Member, own bool) {
	at := slices.IndexFunc(s.Groups, func(g fleetGroup) bool { return g.Version == m.Version && g.Hash == m.Hash && g.Mode == m.Mode })
	if at < 0 {
		at = len(s.Groups)
		s.Groups = append(s.Groups, fleetGroup{Version: m.Version, Hash: m.Hash, Mode: m.Mode})
	}
	g := &s.Groups[at]
	g.Members++
	g.Own = g.Own || own
	g.Oldest = max(g.Oldest, m.Age.Round(time.Second))
	if len(g.Examples) < 3 {
		g.Examples = append(g.Examples, m.ID)
	}
}

// alert is one line at the top of the page, and the section that has the rest.
type alert struct{ Text, Section string }

// Alerts lists what needs attention, the most pressing first.
func (s status) Alerts() (all []alert) {
	add := func(n int, section, what string) {
		if n > 0 {
			all = append(all, alert{fmt.Sprintf("%s: %d", what, n), section})
		}
	}
	add(count(s.Masters, func(i int) bool { return s.Masters[i].Problem != "" || s.Masters[i].Replica }), "upstream", "Masters that take no writes")
	if s.Fleet != nil && s.Fleet.Hashes > 1 {
		add(s.Fleet.Hashes, "fleet", "Different configs in the fleet")
	}
	at := func(level finding.Level) int {
		return count(s.Findings, func(i int) bool { return s.Findings[i].Level == level })
	}
	add(at(finding.Refused), "findings", "Kinds of use that the policy refused")
	add(at(finding.WouldRefuse), "findings", "Kinds of use that enforcing would refuse")
	add(at(finding.Unsupported), "findings", "Kinds of use that the sidecar cannot serve")
	add(at(finding.Race), "findings", "Races that can lose data")
	add(count(s.Scripts, func(i int) bool { return s.Scripts[i].Overruns > 0 }), "scripts", "Scripts that overran their budget")
	return all
}

func count[T upstream.Master | finding.Finding | budget.Summary](rows []T, counts func(i int) bool) (n int) {
	for i := range rows {
		if counts(i) {
			n++
		}
	}
	return n
}

package status

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/fleet"
)

// silentAfter is some summaries that a member has missed.
const silentAfter = 15 * time.Second

type memberRow struct {
	fleet.Member
	Own, Silent bool
	// Differs words how it is unlike most of the fleet.
	Differs []string
}

// Name tells a person which sidecar it is.
func (m memberRow) Name() string {
	if m.Listen == "" {
		return m.ID
	}
	return m.Host() + " (" + m.Listen + ")"
}

type fleetView struct {
	Name string
	reading[fleet.Overview]
	// Members has first those that differ.
	Members table[memberRow]
}

func newFleetView(name, ownID string, read reading[fleet.Overview], whole expanded) *fleetView {
	if outage, ok := errors.AsType[*errs.Outage](read.Problem); ok { // Its advice is for a client's command.
		read.Problem = errors.New(outage.Cause())
	}
	members := first(read.Value.Members, func(m fleet.Member) bool { return m.ID == ownID })
	usualHash := commonest(members, func(m fleet.Member) string { return m.Hash })
	usualMode := commonest(members, func(m fleet.Member) string { return m.Mode })
	var rows []memberRow
	for _, m := range members {
		row := memberRow{Member: m, Own: m.ID == ownID, Silent: m.Age > silentAfter}
		if m.Hash != usualHash.Hash {
			other := memberRow{Member: usualHash}.Name()
			row.Differs = append(row.Differs, "differs from "+other+" in "+difference(read.Value.Entries[m.Hash], read.Value.Entries[usualHash.Hash]))
		}
		if m.Mode != usualMode.Mode {
			row.Differs = append(row.Differs, fmt.Sprintf("is in %s mode, while %s is in %s mode", m.Mode, memberRow{Member: usualMode}.Name(), usualMode.Mode))
		}
		if m.Refused && !row.Own { // This one gives its reason.
			row.Differs = append(row.Differs, "refused its new config, and runs on the previous one")
		}
		rows = append(rows, row)
	}
	rows = first(rows, func(row memberRow) bool { return row.Differs != nil || row.Silent })
	return &fleetView{name, read, newTable("fleet", rows, fewRows, whole)}
}

// commonest returns the first of the members that have the most common trait.
func commonest(members []fleet.Member, trait func(fleet.Member) string) (usual fleet.Member) {
	counts, most := map[string]int{}, 0
	for _, m := range members {
		counts[trait(m)]++
	}
	for _, m := range members {
		if counts[trait(m)] > most {
			usual, most = m, counts[trait(m)]
		}
	}
	return usual
}

// difference names the entries in which one config is unlike the usual one.
func difference(odd, usual map[string]string) string {
	if odd == nil || usual == nil {
		return "its config; one of the two is of an earlier release, which does not say in which entry"
	}
	both := maps.Clone(odd)
	maps.Copy(both, usual)
	var unlike []string
	for _, name := range slices.Sorted(maps.Keys(both)) {
		switch has, usually := odd[name], usual[name]; {
		case has == usually:
		case has == "":
			unlike = append(unlike, name+" (missing)")
		case usually == "":
			unlike = append(unlike, name+" (extra)")
		case limitIn(has) != limitIn(usually) && limitIn(has) != "" && limitIn(usually) != "":
			unlike = append(unlike, fmt.Sprintf("%s (%s, against %s)", name, limitIn(has), limitIn(usually)))
		default:
			unlike = append(unlike, name)
		}
	}
	return cmp.Or(some(unlike), "its config")
}

// Known reports whether the fleet's data has ever been read. v may be nil, as for the methods below.
func (v *fleetView) Known() bool { return v != nil && !v.At.IsZero() }

func (v *fleetView) audits() bool {
	return v.Known() && slices.ContainsFunc(v.Value.Members, func(m fleet.Member) bool { return m.Mode == "audit" })
}

// findingsWith returns the fleet's findings, and among them this sidecar's, which Redis may not have taken.
func (v *fleetView) findingsWith(own []finding.Finding, now time.Time) []finding.Finding {
	if !v.Known() {
		return own
	}
	all := map[finding.Kind]finding.Finding{}
	for _, f := range v.Value.Findings {
		f.Age += int64(now.Sub(v.At).Seconds())
		all[f.Kind] = f
	}
	for _, f := range own {
		if shared, known := all[f.Kind]; known {
			shared.Count = max(shared.Count, f.Count)
			shared.Age = min(shared.Age, f.Age)
			f = shared
		}
		all[f.Kind] = f
	}
	return slices.Collect(maps.Values(all))
}

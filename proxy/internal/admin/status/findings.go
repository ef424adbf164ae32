package status

import (
	"slices"
	"time"

	"github.com/atomgate/atomgate/internal/finding"
)

// findingsShown is how many of each level the page starts with.
const findingsShown = 8

// levels has a heading for each, and for those that need attention the words of their alert.
var levels = map[finding.Level]struct{ heading, alert string }{
	finding.WouldRefuse: {"Enforcing would refuse", "that enforcing would refuse"},
	finding.Refused:     {"Refused by the policy", "that the policy refused"},
	finding.Unsupported: {"Not supported", "that the sidecar cannot serve"},
	finding.Race:        {"Races that can lose data", "with a race that can lose data"},
	finding.Warning:     {heading: "Warnings"},
	finding.Note:        {heading: "Notes"},
	finding.Exempt:      {heading: "Exempt"},
}

type findingRow struct {
	finding.Finding
	Quiet time.Duration
	// Pressing is set while it needs attention.
	Pressing bool
}

// findingGroup is those of one level, the pressing ones first.
type findingGroup struct {
	table[findingRow]
	Heading, alert string
}

type findingsView struct {
	Total  int
	Groups []findingGroup
}

// newFindingsView is told whether any sidecar still audits. If none does, what an audit let pass is only history.
func newFindingsView(all []finding.Finding, auditing bool, whole expanded) findingsView {
	v := findingsView{Total: len(all)}
	var past []findingGroup
	for _, level := range finding.Levels {
		words, over := levels[level], level == finding.WouldRefuse && !auditing
		if over {
			words.heading, words.alert = "Seen by an audit that has ended", ""
		}
		var rows []findingRow
		for _, f := range all {
			if quiet := time.Duration(f.Age) * time.Second; f.Level == level {
				rows = append(rows, findingRow{f, quiet, words.alert != "" && quiet < recent})
			}
		}
		rows = first(rows, func(row findingRow) bool { return row.Pressing })
		group := findingGroup{newTable(string(level), rows, findingsShown, whole), words.heading, words.alert}
		switch {
		case len(rows) == 0:
		case over:
			past = append(past, group)
		default:
			v.Groups = append(v.Groups, group)
		}
	}
	v.Groups = slices.Concat(v.Groups, past)
	return v
}

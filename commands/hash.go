package commands

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/config"
)

// Hash stands for all that gives stored data its meaning, on which the sidecars of one Redis must agree.
// It goes by what the settings come to, and not by how they were written.
func (t *Table) Hash() string {
	var all strings.Builder
	t.eachEntry(func(_, terms string) { all.WriteString(terms + "\n") })
	if len(t.customTerms) == 0 {
		all.WriteString("\n") // As in every release.
	}
	return shortHash(all.String())
}

// Entries has a hash for each entry of the config that Hash covers. A quota's limit and window follow, after a space.
func (t *Table) Entries() map[string]string {
	entries := map[string]string{}
	t.eachEntry(func(name, terms string) { entries[name] = shortHash(terms) })
	for name, q := range t.quotas {
		if entry := "quotas." + name; entries[entry] != "" && q.parts == nil && q.algorithm != balance {
			entries[entry] += fmt.Sprintf(" %d per %s", q.limit, q.window)
		}
	}
	return entries
}

func shortHash(terms string) string {
	hash := fingerprint([]byte(terms))
	return string(hash[:12])
}

// eachEntry names boards and semaphores by their place, since a pattern may be an id.
func (t *Table) eachEntry(add func(name, terms string)) {
	for _, family := range t.layout.families {
		add("keys.layout."+family.kind, family.shape.text)
	}
	add("locks or receipts", fmt.Sprint("holds ", t.locks.MaxTTL, t.locks.Replicas, " receipts ", t.receiptTTL))
	for _, name := range t.quotaNames {
		add("quotas."+name, t.quotas[name].terms())
	}
	for i, b := range t.boards {
		add(fmt.Sprintf("boards[%d]", i), b.terms())
	}
	for i, semaphore := range t.semaphores {
		add(fmt.Sprintf("semaphores[%d]", i), fmt.Sprintf("semaphore %q %d", semaphore.Match, *semaphore.Max))
	}
	for _, terms := range slices.Sorted(slices.Values(t.customTerms)) {
		add("commands."+strings.Fields(terms)[1], terms)
	}
}

func (q *quota) terms() string {
	var parts []string
	for _, part := range q.parts {
		parts = append(parts, part.name)
	}
	unavailable := map[Outcome]string{UncheckedAllowed: "allow", UncheckedDenied: "deny"}[q.unavailable]
	traits := appendLetters(nil, "acms", q.adjustable, q.countsCalls, q.per == memberWord, q.shadow)
	terms := fmt.Sprintf("quota %s %s %d %s %v -%s %v %s", q.name, q.algorithm.name, q.limit, q.window, q.plans, traits, parts, unavailable)
	// Later settings show only where they are used, so that sidecars of two releases agree on one config.
	if (q.per != "" && q.per != memberWord) || q.block > 0 || q.anchored {
		terms += fmt.Sprint(" ", q.per, " ", q.block, " ", q.anchored)
	}
	return terms
}

func (b *board) terms() string {
	terms := fmt.Sprintf("board %q %t %t %t %t %d", b.match, b.asc, b.shared, b.first, b.data, b.maxSize)
	if b.periods != nil {
		terms += fmt.Sprint(" ", window{calendar: b.periods}, " ", b.keep)
	}
	if b.grace != nil {
		terms += fmt.Sprint(" ", *b.grace)
	}
	return terms
}

func customTerms(name string, cfg config.Command, source string) string {
	lua := strings.TrimSpace(strings.ReplaceAll(source, "\r\n", "\n"))
	return fmt.Sprintf("command %s %q %q %s %v %q", name, cfg.Args, cfg.Keys, takesTerms(cfg.Takes), cfg.Holds, lua)
}

func takesTerms(t *config.Takes) string {
	if t == nil {
		return "<nil>"
	}
	terms := fmt.Sprintf("&{%s %s %s %s %s %s}", t.Quota, t.Subject, t.Cost, t.Plan, t.Member, t.TZ)
	if t.Anchor != "" || t.By != nil {
		terms += fmt.Sprint(" ", t.Anchor, " ", t.By)
	}
	return terms
}

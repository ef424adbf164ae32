package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/config"
)

// SetWhenLost is the parameter that libraries read as they start, and set only if Redis has lost it.
const SetWhenLost = "notify-keyspace-events"

// mostNamed bounds the shapes or clients that a comment lists.
const mostNamed = 8

// Entry is one exemption of a baseline, with what its reader should know before enforcing it.
type Entry struct {
	Exemption config.Exemption
	Comments  []string
}

// draft gathers the findings that one exemption will cover.
type draft struct {
	config.Exemption
	uses            int64
	joined, clients []string
}

// Baseline returns exemptions that let pass what has passed, by an audit or by an exemption, and what the same code will send next.
func Baseline(findings []Finding) (entries []Entry) {
	passed := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Level != WouldRefuse && f.Level != Exempt })
	for _, d := range draftsOf(append(passed, foreseen(passed)...)) {
		d.Reason = fmt.Sprintf("baseline, uses seen: %d", d.uses)
		entries = append(entries, Entry{d.Exemption, d.comments()})
	}
	return entries
}

// foreseen returns, with no uses, each CONFIG SET that a CONFIG GET foretells.
func foreseen(findings []Finding) (sets []Finding) {
	for _, f := range findings {
		if f.Command == "CONFIG|GET" && slices.Contains(f.Parameters, SetWhenLost) {
			set := Finding{Kind: f.Kind, Parameters: []string{SetWhenLost}}
			set.Command = "CONFIG|SET"
			sets = append(sets, set)
		}
	}
	return sets
}

func draftsOf(findings []Finding) (drafts []*draft) {
	type scope struct {
		holder
		globs, parameters string
	}
	byScope := map[scope]*draft{}
	joins := findJoins(findings)
	for _, f := range findings {
		globs, joined := joins.apply(f)
		key := scope{holder{f.Rule, f.User}, strings.Join(globs, "\n"), strings.Join(f.Parameters, "\n")}
		d := byScope[key]
		if d == nil {
			d = &draft{Exemption: config.Exemption{Rule: config.Word(f.Rule), Keys: globs, Parameters: f.Parameters, Users: include(nil, f.User)}}
			byScope[key] = d
			drafts = append(drafts, d)
		}
		d.Commands = include(d.Commands, f.Command)
		d.clients = include(d.clients, f.Who)
		d.joined = include(d.joined, joined...)
		d.uses += f.Count
	}
	return drafts
}

// include adds the names that list lacks, unless they are empty.
func include(list []string, names ...string) []string {
	for _, name := range names {
		if name != "" && !slices.Contains(list, name) {
			list = append(list, name)
		}
	}
	return list
}

func (d *draft) comments() (lines []string) {
	if d.joined != nil {
		lines = append(lines, "Joined with shapes that differ in one word, so that a new tenant passes: "+named(d.joined)+". If no more will come, list them instead.")
	}
	if wide := slices.DeleteFunc(slices.Clone(d.Keys), words.MatchString); len(wide) > 0 {
		lines = append(lines, "Wide: "+named(wide)+` matches almost any key. To narrow it, write the fixed part of these keys, as in "*:profile".`)
	}
	if d.Keys == nil && d.Users == nil {
		senders := cmp.Or(named(d.clients), "clients without a name")
		lines = append(lines, "Wide: this exempts every client, and was seen from "+senders+".",
			"To narrow it, give the sender a login under users, and add users: [NAME] here.")
	}
	sets := slices.Contains(d.Commands, "CONFIG|SET") || slices.Contains(d.Commands, "CONFIG")
	if sets && (d.Parameters == nil || slices.Contains(d.Parameters, "*")) {
		lines = append(lines, "Wide: CONFIG SET may change any setting. To narrow it, give it an exemption of its own with parameters: [NAME].")
	}
	if sets && slices.Contains(d.Parameters, SetWhenLost) {
		lines = append(lines, "CONFIG SET is allowed even if it was not seen: Spring Session, for one, sets "+SetWhenLost+" only when Redis has lost it.")
	}
	return lines
}

// named quotes the names, so that none can end its comment.
func named(names []string) string {
	var quoted []string
	for _, name := range slices.Sorted(slices.Values(names))[:min(len(names), mostNamed)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if more := len(names) - mostNamed; more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(quoted, ", ")
}

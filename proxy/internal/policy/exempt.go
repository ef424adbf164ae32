package policy

import (
	"slices"
	"strings"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/internal/glob"
)

// exemption is one of the config's. A list that is nil matches all.
type exemption struct{ commands, keys, parameters, users []string }

func exemptionsOf(declared []config.Exemption, rule string) (all []exemption) {
	for _, cfg := range declared {
		if cfg.Rule != "" && string(cfg.Rule) != rule {
			continue
		}
		e := exemption{keys: cfg.Keys, users: cfg.Users}
		for _, command := range cfg.Commands {
			e.commands = append(e.commands, strings.ToUpper(command))
		}
		for _, parameter := range cfg.Parameters {
			e.parameters = append(e.parameters, strings.ToLower(parameter))
		}
		all = append(all, e)
	}
	return all
}

// fits takes keys and parameters as limits, so an exemption that has some never fits a command that has none.
func (e *exemption) fits(u *Use) bool {
	return e.names(u.Command, u.User) &&
		(e.keys == nil || (len(u.Keys) > 0 && e.covers(u.Keys))) &&
		(e.parameters == nil || coverAll(e.parameters, u.parameters()))
}

func (e *exemption) names(command, user string) bool {
	parent, _, _ := strings.Cut(command, "|")
	named := e.commands == nil || glob.MatchAny(e.commands, []byte(command)) || glob.MatchAny(e.commands, []byte(parent))
	return named && (e.users == nil || slices.Contains(e.users, user))
}

// settles reports whether e surely fits every use of a finding.
func (e *exemption) settles(f finding.Finding) bool {
	return e.names(f.Command, f.User) &&
		(e.keys == nil || coverAll(e.keys, f.Globs)) &&
		(e.parameters == nil || coverAll(e.parameters, f.Parameters))
}

// coverAll reports whether there are used globs, and the allowed ones match all that they do.
func coverAll(allowed, used []string) bool {
	uncovered := func(narrow string) bool {
		return !slices.ContainsFunc(allowed, func(wide string) bool { return glob.Covers(wide, narrow) })
	}
	return len(used) > 0 && !slices.ContainsFunc(used, uncovered)
}

// Review counts as exempt what an audit found and the exemptions now cover. It may change findings.
func (r *Rules) Review(findings []finding.Finding) []finding.Finding {
	for i, f := range findings {
		if f.Level == finding.WouldRefuse && slices.ContainsFunc(r.exempt[f.Rule], func(e exemption) bool { return e.settles(f) }) {
			findings[i].Level = finding.Exempt
		}
	}
	return finding.Merge(findings)
}

func (e *exemption) covers(keys [][]byte) bool {
	return e.keys == nil || !slices.ContainsFunc(keys, func(key []byte) bool { return !glob.MatchAny(e.keys, key) })
}

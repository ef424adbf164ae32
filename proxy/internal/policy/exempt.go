package policy

import (
	"slices"
	"strings"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/glob"
)

// exemption is one of the config's. A list that is nil matches all.
type exemption struct{ commands, keys, users []string }

func exemptionsOf(declared []config.Exemption, rule string) (all []exemption) {
	for _, cfg := range declared {
		if cfg.Rule != "" && string(cfg.Rule) != rule {
			continue
		}
		e := exemption{keys: cfg.Keys, users: cfg.Users}
		for _, command := range cfg.Commands {
			e.commands = append(e.commands, strings.ToUpper(command))
		}
		all = append(all, e)
	}
	return all
}

// fits takes keys as a limit, so an exemption that has some never fits a command that has none.
func (e *exemption) fits(u *Use) bool {
	parent, _, _ := strings.Cut(u.Command, "|")
	command := e.commands == nil || glob.MatchAny(e.commands, []byte(u.Command)) || glob.MatchAny(e.commands, []byte(parent))
	user := e.users == nil || slices.Contains(e.users, u.User)
	return command && user && (e.keys == nil || (len(u.Keys) > 0 && e.covers(u.Keys)))
}

func (e *exemption) covers(keys [][]byte) bool {
	return e.keys == nil || !slices.ContainsFunc(keys, func(key []byte) bool { return !glob.MatchAny(e.keys, key) })
}

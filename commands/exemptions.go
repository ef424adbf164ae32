package commands

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/glob"
)

// checkExempted warns of each name in an exemption that matches no command. It is no error, since a later Redis may have it.
func (t *Table) checkExempted(exemptions []config.Exemption) {
	known := strings.Fields(redisCommands)
	for _, command := range t.commands {
		known = append(known, command.Name)
	}
	anyMatches := func(pattern string) bool {
		return slices.ContainsFunc(known, func(name string) bool { return glob.Match(pattern, []byte(name)) })
	}
	for i, exemption := range exemptions {
		for _, name := range exemption.Commands {
			parent, _, _ := strings.Cut(strings.ToUpper(name), "|")
			family, _, dotted := strings.Cut(parent, ".")
			ofModule := dotted && !anyMatches(family+".*")
			if !ofModule && !anyMatches(parent) {
				t.warnings = append(t.warnings, fmt.Sprintf("policy.exempt[%d] names %q, which is no command of Redis or of atomgate", i, name))
			}
		}
	}
}

package proxy

import (
	"fmt"
	"strings"
)

// warnOfExemptions checks the names that only the upstream can confirm: subcommands, and the commands of modules.
// The others are among the settings' warnings.
func (s *Server) warnOfExemptions() {
	snapshot := s.snapshot.Load()
	if !snapshot.KnowsUpstream {
		return
	}
	for i, exemption := range snapshot.Config.Policy.Exemptions() {
		for _, name := range exemption.Commands {
			if strings.ContainsAny(name, "|.") && !snapshot.Commands.Matches(strings.ToUpper(name)) {
				s.services.Log.Warn(fmt.Sprintf("policy.exempt[%d] names %q, which the upstream does not list, so it exempts nothing", i, name))
			}
		}
	}
}

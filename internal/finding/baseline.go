package finding

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/config"
)

// Baseline returns the narrowest exemptions that let pass what has passed: by an audit, or by an exemption.
func Baseline(findings []Finding) []config.Exemption {
	type scope struct{ rule, user, globs string }
	var all []config.Exemption
	var uses []int64
	places := map[scope]int{}
	for _, f := range findings {
		if f.Level != WouldRefuse && f.Level != Exempt {
			continue
		}
		key := scope{f.Rule, f.User, strings.Join(f.Globs, "\n")}
		at, known := places[key]
		if !known {
			at = len(all)
			places[key] = at
			all = append(all, newExemption(f))
			uses = append(uses, 0)
		}
		if !slices.Contains(all[at].Commands, f.Command) {
			all[at].Commands = append(all[at].Commands, f.Command)
		}
		uses[at] += f.Count
		all[at].Reason = fmt.Sprintf("baseline, uses seen: %d", uses[at])
		if slices.Contains(f.Globs, "*") {
			all[at].Reason += "; its keys have no shape in common, so narrow this by hand"
		}
	}
	return all
}

func newExemption(f Finding) config.Exemption {
	exemption := config.Exemption{Rule: config.Word(f.Rule), Keys: f.Globs}
	if f.User != "" {
		exemption.Users = config.List{f.User}
	}
	return exemption
}

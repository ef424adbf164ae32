package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
)

// parameterName keeps other text out of the report.
var parameterName = regexp.MustCompile(`^[a-z*][a-z0-9*._-]{0,63}$`)

// parameters returns globs that cover what a CONFIG GET or CONFIG SET names, and never a value.
func (u *Use) parameters() (globs []string) {
	if u.Traits&Configures == 0 || !has(u.Args[1:min(2, len(u.Args))], "GET", "SET") {
		return nil
	}
	step := 1
	if catalog.Is(u.Args[1], "SET") {
		step = 2
	}
	for i := 2; i < len(u.Args); i += step {
		name := strings.ToLower(string(u.Args[i]))
		if !parameterName.MatchString(name) {
			name = "*"
		}
		globs = finding.Cover(globs, name)
	}
	return globs
}

// foreseeConfigSet warns of a CONFIG SET that enforcing would refuse, and that an audit may never see.
func (r *Rules) foreseeConfigSet(u *Use) {
	if r.dangerous.mode != config.Deny || !slices.Contains(u.parameters(), finding.SetWhenLost) || !catalog.Is(u.Args[1], "GET") {
		return
	}
	set := *u
	set.Command = strings.Replace(u.Command, "|GET", "|SET", 1)
	set.Args = [][]byte{u.Args[0], []byte("SET"), []byte(finding.SetWhenLost), nil}
	if !slices.ContainsFunc(r.dangerous.exemptions, func(e exemption) bool { return e.fits(&set) }) {
		r.Warn("config_set_later", u, "a CONFIG SET may follow once Redis has restarted, as in Spring Session; "+
			"exempt it with parameters: ["+finding.SetWhenLost+"], or set that in Redis's own config")
	}
}

package policy

import (
	"regexp"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/finding"
)

// BigValue is the size of a request or reply from which big_value reports it.
const BigValue = 1 << 20

// Warn records a finding of a rule that has no setting.
func (r *Rules) Warn(name string, u *Use, advice string) {
	r.note(&rule{name: name, mode: config.Warn}, u, violation{key: u.firstKey(), advice: advice})
}

func (r *Rules) note(broken *rule, u *Use, b violation) {
	if broken.on() {
		_ = r.violate(broken, u, b) // Such a rule cannot deny.
	}
}

// NoteUnsupported records a refusal that Redis would not have made, during an audit.
func (r *Rules) NoteUnsupported(u *Use, remedy string) {
	if r.audit {
		r.report.add(newFinding(finding.Unsupported, "unsupported", u, violation{advice: remedy}), true)
	}
}

// NoteBig applies big_value.
func (r *Rules) NoteBig(u *Use) {
	r.note(&r.bigValue, u, violation{key: u.firstKey(), advice: "it moves 1 MiB or more at once, which holds up other clients; GATE.KEYS BIG names the key"})
}

// NoteSlow applies slow_command.
func (r *Rules) NoteSlow(u *Use) {
	r.note(&r.slowCommand, u, violation{key: u.firstKey(), advice: "it holds Redis for longer than budget.limit; work in pages, as with SSCAN, or see SLOWLOG GET"})
}

// NoteUndeclared applies one_server to a script that HidesKeys.
func (r *Rules) NoteUndeclared(u *Use) {
	r.note(&r.oneServer, u, violation{key: u.firstKey(), advice: "this script names keys that it does not declare, which a cluster refuses; pass them as KEYS"})
}

var (
	// callOnText finds the command of a call whose first argument is plainly not one of KEYS.
	callOnText = regexp.MustCompile(`redis\.p?call\(\s*['"](\w+)['"]\s*,\s*(?:['"]|ARGV)`)
	keyless    = regexp.MustCompile(`(?i)^(s?publish|pubsub|echo|ping|info|config|command|client|object|memory|xgroup|xinfo|xread\w*|bitop|script)$`)
)

// HidesKeys reports whether a script's text shows that it uses a key which it is not given.
func HidesKeys(lua []byte) bool {
	for _, found := range callOnText.FindAllSubmatch(lua, -1) {
		if !keyless.Match(found[1]) {
			return true
		}
	}
	return false
}

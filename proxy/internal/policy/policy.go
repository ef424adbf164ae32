// Package policy holds the rules that a platform team sets on commands, and the report of what broke them.
package policy

import (
	"cmp"
	"maps"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
)

// Traits is what the rules need to know of a command.
type Traits uint32

// The traits.
const (
	Dangerous Traits = 1 << iota
	RawScript
	// Splits marks the commands that are split by slot in front of a cluster.
	Splits
	// Channels marks commands whose keys are channels.
	Channels
	// Gets, Sets and Deletes mark the commands that read, replace and remove a whole string.
	Gets
	Sets
	Deletes
	// Expires marks the commands that change only an expiry, Counts those that add to a number, and Tests EXISTS.
	Expires
	Counts
	Tests
	// These read and replace a hash's field, or a member's score.
	GetsField
	SetsField
	GetsScore
	SetsScore
	Selects
	// Configures marks CONFIG, which names parameters, and WantsReplicas READONLY.
	Configures
	WantsReplicas
)

// Client is who sent a command.
type Client struct {
	// User is "" without users. Who is as in finding.Kind.
	User, Who string
}

// Use is one command as the rules see it.
type Use struct {
	Command string
	Traits  Traits
	Args    [][]byte
	Keys    [][]byte
	// Written are those of Keys that it may change.
	Written [][]byte
	Client
	// Cluster makes cross_slot refuse whatever its mode.
	Cluster bool
	// InTransaction is set after MULTI, and for WATCH. FirstKey is then the transaction's first key, if it has one.
	InTransaction bool
	FirstKey      []byte
	History       *History
}

func (u *Use) firstKey() []byte {
	if len(u.Keys) == 0 {
		return nil
	}
	return u.Keys[0]
}

type rule struct {
	name string
	// mode is that of the config, which an audit does not change.
	mode       config.Mode
	exemptions []exemption
}

func (r *rule) on() bool { return r.mode != config.Off }

// Rules is the policy of one configuration, for one user or for all others.
type Rules struct {
	crossSlot, keyLayout, managedKey, dangerous, rawScript, inlineLimit, lockWithoutTTL rule
	readModifyWrite, oneServer, bigValue, slowCommand                                   rule

	audit  bool
	allow  []string
	advise Adviser
	report *Report
	// exempt has the exemptions of each rule.
	exempt map[string][]exemption
	// byUser is in the order of the config's users.
	byUser []*Rules
}

// Adviser says what to do in place of changing a key, or only its expiry, with <id> for its id. It says nothing unless atomgate manages the key.
type Adviser func(key []byte, expires bool) (advice, id string)

// New returns the rules of cfg.
func New(cfg *config.Config, advise Adviser, report *Report) *Rules {
	exempt := map[string][]exemption{}
	for name := range cfg.Policy.Modes() {
		exempt[name] = exemptionsOf(cfg.Policy.Exemptions(), name)
	}
	with := func(changed map[string]config.Mode) *Rules {
		modes := cfg.Policy.Modes()
		maps.Copy(modes, changed)
		named := func(name string) rule { return rule{name, modes[name], exempt[name]} }
		return &Rules{
			crossSlot: named("cross_slot"), keyLayout: named("key_layout"), managedKey: named("managed_key"),
			dangerous: named("dangerous"), rawScript: named("raw_script"), inlineLimit: named("inline_limit"),
			lockWithoutTTL: named("lock_without_ttl"), readModifyWrite: named("read_modify_write"),
			oneServer: named("one_server"), bigValue: named("big_value"), slowCommand: named("slow_command"),
			audit: cfg.Auditing(), allow: cfg.Keys.Allow, advise: advise, report: report, exempt: exempt,
		}
	}
	rules := with(nil)
	for _, user := range cfg.Users {
		rules.byUser = append(rules.byUser, with(user.Policy))
	}
	return rules
}

// For returns the rules of the user that has this place in the config.
func (r *Rules) For(user int) *Rules { return r.byUser[user] }

// violation is how one use broke a rule.
type violation struct {
	key []byte
	// advice is for the report, and names no key. fix, if set, says the same to the client in its own terms.
	cause, advice, fix string
	// level is that of a rule which only warns, if not finding.Warning.
	level finding.Level
}

// violate records a broken rule, and returns the refusal if the use may not run.
func (r *Rules) violate(broken *rule, u *Use, b violation) error {
	exempt := false
	for i := range broken.exemptions {
		exempt = exempt || broken.exemptions[i].fits(u)
	}
	if r.record(broken, u, b, exempt, nil) {
		return errs.Policy(broken.name, b.cause, cmp.Or(b.fix, b.advice))
	}
	return nil
}

// record reports whether the use is refused. earlier covers the keys of its transaction so far.
func (r *Rules) record(broken *rule, u *Use, b violation, exempt bool, earlier []string) (refused bool) {
	level := cmp.Or(b.level, finding.Warning)
	switch {
	case exempt:
		level = finding.Exempt
	case broken.mode == config.Deny && r.audit:
		level = finding.WouldRefuse
	case broken.mode == config.Deny:
		level = finding.Refused
		refused = true
	}
	f := newFinding(level, broken.name, u, b)
	if level == finding.Exempt || level == finding.WouldRefuse {
		f.Globs = cover(earlier, u.Keys)
		f.Parameters = u.parameters()
	}
	if len(f.Globs) > 1 {
		f.AtOnce = uint8(len(f.Globs))
	}
	r.report.add(f, refused)
	return refused
}

func newFinding(level finding.Level, rule string, u *Use, b violation) finding.Finding {
	kind := finding.Kind{Level: level, Rule: rule, Command: u.Command, Shape: finding.Shape(b.key), Who: u.Who, User: u.User}
	return finding.Finding{Kind: kind, Fix: b.advice}
}

func cover(globs []string, keys [][]byte) []string {
	for _, key := range keys {
		// A config takes no empty glob.
		globs = finding.Cover(globs, cmp.Or(finding.Shape(key), "*"))
	}
	return globs
}

func has(args [][]byte, words ...string) bool {
	for _, arg := range args {
		for _, word := range words {
			if catalog.Is(arg, word) {
				return true
			}
		}
	}
	return false
}

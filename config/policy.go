package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// onlyWarn are the rules that guess, or that see a use only once it has run.
var onlyWarn = []string{"read_modify_write", "one_server", "big_value", "slow_command"}

// Modes returns the mode of each rule, by its name.
func (p Policy) Modes() map[string]Mode {
	return map[string]Mode{
		"cross_slot": p.CrossSlot, "key_layout": p.KeyLayout, "managed_key": p.ManagedKey, "dangerous": p.Dangerous,
		"raw_script": p.RawScript, "inline_limit": p.InlineLimit, "lock_without_ttl": p.LockWithoutTTL,
		"read_modify_write": p.ReadModifyWrite, "one_server": p.OneServer, "big_value": p.BigValue, "slow_command": p.SlowCommand,
	}
}

// Auditing reports whether rules only warn, by the flag or by the setting.
func (c *Config) Auditing() bool { return c.Source.Audit || c.Policy.Audit }

// Exemptions returns the entries of policy.exempt.
func (p Policy) Exemptions() []Exemption {
	if p.Exempt == nil {
		return nil
	}
	return *p.Exempt
}

func (p *problems) rule(key, name string) {
	rules := slices.Sorted(maps.Keys(Policy{}.Modes()))
	p.addIf(!slices.Contains(rules, name), key, fmt.Sprintf("names %q, which is not a rule; they are %s", name, strings.Join(rules, ", ")))
}

func (p *problems) modes(key string, modes map[string]Mode) {
	for _, name := range slices.Sorted(maps.Keys(modes)) {
		p.rule(key, name)
		p.addIf(modes[name] == Deny && slices.Contains(onlyWarn, name), key+"."+name, "is a heuristic, so it can be off or warn but not deny")
	}
}

func (c *Config) validatePolicy(p *problems) {
	p.modes("policy", c.Policy.Modes())
	for i, e := range c.Policy.Exemptions() {
		key := fmt.Sprintf("policy.exempt[%d]", i)
		unscoped := e.Rule == "" && e.Keys == nil && e.Commands == nil && e.Users == nil && e.Parameters == nil
		p.addIf(unscoped, key, "would exempt everything; give it a rule, keys, commands or users")
		if e.Rule != "" {
			p.rule(key+".rule", string(e.Rule))
		}
		empty := slices.ContainsFunc([]List{e.Keys, e.Commands, e.Users, e.Parameters}, func(list List) bool { return list != nil && len(list) == 0 })
		p.addIf(empty, key, "has an empty list, which matches nothing; leave it out to match all")
		p.addIf(e.Keys != nil && e.Parameters != nil, key, "has keys and parameters, and no command has both")
		for _, glob := range e.Keys {
			p.addIf(strings.Contains(glob, ", "), key+".keys", fmt.Sprintf("has %q as one glob; write several as a list, [a, b]", glob))
		}
		for _, command := range e.Commands {
			ofTransaction := strings.EqualFold(command, "MULTI") || strings.EqualFold(command, "EXEC")
			p.addIf(ofTransaction, key+".commands", "has "+command+", which breaks no rule; name the commands inside the transaction, or only its keys")
			p.addIf(strings.ContainsAny(command, " ,@"), key+".commands", fmt.Sprintf("has %q, which is not one name, glob or COMMAND|SUBCOMMAND", command))
		}
	}
}

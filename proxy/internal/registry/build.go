package registry

import (
	"slices"
	"strings"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
)

// Sources are what a Registry is built from. Of equal names, Own beats Locals, which beat Upstream.
type Sources struct {
	// Upstream is the upstream's COMMAND table. BuiltinTable is set if it gave none, so that it may have more commands.
	Upstream     []*catalog.Command
	BuiltinTable bool
	// NoScripts, if set, refuses clients' scripts.
	NoScripts error
	// Cluster is set in front of one.
	Cluster bool
	// AsCluster brings in the Locals that are OfCluster. Redactions go by a command's first word.
	AsCluster  bool
	Redactions map[string]Redaction

	Locals []Facts
	Own    []*commands.Command

	Users   access.Users
	Metrics *metrics.Metrics
	Budget  *budget.Budget
}

// New builds the registry.
func New(from Sources) *Registry {
	r := &Registry{
		entries:      map[string]*Entry{},
		unknown:      &Entry{Facts: Facts{Flags: Unconfirmed}, Kind: Refused, Metrics: from.Metrics.Command("(unknown)")},
		builtinTable: from.BuiltinTable,
	}
	for _, command := range from.Upstream {
		e := relayed(strings.ToUpper(command.Name), command)
		r.entries[e.Name] = e
	}
	for name, refusal := range placeholders {
		if r.entries[name] == nil {
			r.entries[name] = &Entry{Facts: Facts{Name: name, Arity: -2, Flags: Unconfirmed, Refusal: refusal}}
		}
	}
	for handler, facts := range from.Locals {
		if from.AsCluster || facts.Flags&OfCluster == 0 {
			r.addLocal(&Entry{Facts: facts, Kind: Local, Handler: handler})
		}
	}
	for _, e := range r.entries {
		from.markLimitations(e)
	}
	for _, command := range from.Own {
		r.entries[command.Name] = own(command, from.Budget)
	}
	for _, e := range r.entries {
		from.complete(e, e.Has(Scripting))
	}
	return r
}

func relayed(name string, command *catalog.Command) *Entry {
	e := &Entry{Facts: knownOf(name), Kind: Relayed, Redis: command}
	e.Arity = command.Arity
	e.Categories = command.Categories
	onData := command.Writes || command.ReadOnly
	if onData && slices.Contains(e.Categories, "@slow") && !slices.Contains(quick, name) && e.Rules&policy.RawScript == 0 {
		e.Flags |= MayBeSlow
	}
	if command.NoMulti {
		e.Flags |= NotInMulti
	}
	if command.Admin && e.Rules == 0 {
		e.Rules = policy.Dangerous
	}
	for word, sub := range command.Subcommands {
		e.addSub(strings.ToUpper(word), relayed(strings.ToUpper(sub.Name), sub))
	}
	if command.Subcommands == nil {
		for _, word := range routedApart[name] {
			e.addSub(word, relayed(name+"|"+word, command))
		}
	}
	return e
}

func (r *Registry) addLocal(e *Entry) {
	parent, word, isSub := strings.Cut(e.Name, "|")
	upstream := r.entries[parent]
	needsUpstream := isSub || e.Takes != nil || e.Has(OfUpstream)
	switch {
	case needsUpstream && upstream == nil:
	case isSub:
		upstream.addSub(word, e)
	case e.Takes != nil:
		upstream.partial = e
	case e.Has(OfUpstream):
		e.Redis = upstream.Redis
		e.Categories = upstream.Categories
		fallthrough
	default:
		r.entries[e.Name] = e
	}
}

func own(command *commands.Command, scripts *budget.Budget) *Entry {
	origin := budget.Builtin
	if command.Custom {
		origin = budget.Custom
	}
	var flags Flags
	if command.Privileged {
		flags = Privileged
	}
	return &Entry{
		Facts:   Facts{Name: command.Name, Arity: command.Arity(), Flags: flags, Categories: CategoriesOf(command)},
		Kind:    Own,
		Command: command,
		Script:  scripts.Own(command.Name, origin, command.Budget),
	}
}

// CategoriesOf returns the categories of an own command.
func CategoriesOf(command *commands.Command) []string {
	if command.Writes {
		return []string{"@write", "@" + command.Group}
	}
	return []string{"@read", "@" + command.Group}
}

// complete works out once what the gate would otherwise work out for each use of a command.
func (from *Sources) complete(e *Entry, scripting bool) {
	parent, _, _ := strings.Cut(e.Name, "|")
	e.Metrics = from.Metrics.Command(parent)
	e.ScriptMetrics = e.Metrics
	e.Redact = from.Redactions[parent]
	if e.Rules&policy.RawScript != 0 {
		e.ScriptMetrics = from.Metrics.Command("(client)")
	}
	if scripting && from.NoScripts != nil {
		e.Refusal = from.NoScripts
	}
	if e.Refusal != nil {
		e.Kind = Refused
	}
	for _, user := range from.Users {
		e.Grants = append(e.Grants, user.Grant(e.Name, e.Categories, e.Has(Privileged)))
	}
	for _, sub := range e.subs {
		from.complete(sub, scripting)
	}
	if e.partial != nil {
		from.complete(e.partial, scripting)
	}
}

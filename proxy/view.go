package proxy

import (
	"bytes"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/embedded"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// maxName is longer than any command's name.
const maxName = 64

// traits say how the gate treats a command.
type traits uint8

const (
	// beforeAuth commands need no user.
	beforeAuth traits = 1 << iota
	// forEveryone commands need no permission.
	forEveryone
	// showsNoKeys commands may be run by a user that is limited to some keys, although they name none.
	showsNoKeys
	// notQueued commands run at once inside MULTI, and notInMulti ones are refused there.
	notQueued
	notInMulti
	// aheadOfExec commands, when queued, run just before their transaction, so that no message from after it is missed.
	aheadOfExec
	// whileSubscribed commands are the only ones allowed on a RESP2 connection that has subscriptions.
	whileSubscribed
	// ofUpstream commands are local, but exist only if the upstream has them, and have its keys and categories.
	ofUpstream
)

// entry is all that the gate knows of one command name.
type entry struct {
	// name is upper case, and "CONFIG|GET" for a subcommand.
	name       string
	arity      int
	traits     traits
	categories []string
	subs       map[string]*entry

	// One of these says what the command does. A local one may also have redis, for its keys.
	own     *commands.Command
	local   func(c *client, w *resp.Writer, args [][]byte) error
	redis   *catalog.Command
	refusal error
	// standIn marks a name that the upstream's table lacks, which proves nothing until that table has come.
	standIn bool
	// divert, if set, names a local entry that takes some uses of the command.
	divert func(args [][]byte) bool
	aside  *entry
	// spread says how the command reaches a whole cluster.
	spread *spread

	rules   policy.Traits
	grants  []access.Grant
	metrics *metrics.Command
	account *budget.Script
}

// view is the settings joined with the upstream's command table. It never changes; either one's change replaces it.
type view struct {
	*settings
	facts   *upstream.Facts
	rules   *policy.Rules
	entries map[string]*entry
	// unknown stands in for a name that is no command, and clientScripts for all clients' scripts, in metrics.
	unknown       *entry
	clientScripts *metrics.Command
}

// currentView is cheap unless the upstream's table has just changed.
func (s *Server) currentView() *view {
	if v := s.view.Load(); v.facts == s.up.Facts() {
		return v
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if v := s.view.Load(); v.facts != s.up.Facts() {
		s.view.Store(s.newView(v.settings))
	}
	return s.view.Load()
}

func (s *Server) newView(settings *settings) *view {
	v := &view{
		settings: settings, facts: s.up.Facts(), rules: policy.New(settings.cfg, settings.table.Manager, s.report),
		entries: map[string]*entry{}, unknown: &entry{standIn: true, metrics: s.metrics.Command("(unknown)")}, clientScripts: s.metrics.Command("(client)"),
	}
	if v.facts != nil {
		table := catalog.Parse(v.facts.Commands)
		if settings.embedded() {
			table = embedded.Complete(table)
		}
		for _, command := range table {
			e := relayed(command)
			v.entries[e.name] = e
		}
	}
	v.addLocals()
	for _, command := range settings.table.Commands() {
		origin := budget.Builtin
		if command.Custom {
			origin = budget.Custom
		}
		v.entries[command.Name] = &entry{
			name: command.Name, arity: command.Arity(), own: command, categories: ownCategories(command),
			account: s.budget.Own(command.Name, origin, command.Budget),
		}
	}
	for _, e := range v.entries {
		v.finish(s, e)
	}
	return v
}

func ownCategories(command *commands.Command) []string {
	if command.Writes {
		return []string{"@write", "@" + command.Group}
	}
	return []string{"@read", "@" + command.Group}
}

func relayed(command *catalog.Command) *entry {
	e := &entry{name: strings.ToUpper(command.Name), arity: command.Arity, redis: command, categories: command.Categories}
	if command.NoMulti {
		e.traits |= notInMulti
	}
	if e.name == "TIME" {
		e.traits |= showsNoKeys
	}
	for word, sub := range command.Subcommands {
		e.addSub(strings.ToUpper(word), relayed(sub))
	}
	// Redis 6.2 lists no subcommands, and these differ in policy and in how they reach a cluster.
	if e.name == "SCRIPT" && command.Subcommands == nil {
		for _, word := range []string{"LOAD", "EXISTS", "FLUSH", "KILL"} {
			e.addSub(word, &entry{name: e.name + "|" + word, arity: e.arity, redis: command, categories: e.categories})
		}
	}
	return e
}

func (e *entry) addSub(word string, sub *entry) {
	if e.subs == nil {
		e.subs = map[string]*entry{}
	}
	e.subs[word] = sub
}

// finish works out once what the gate would otherwise work out for each command.
func (v *view) finish(s *Server, e *entry) {
	parent, _, _ := strings.Cut(e.name, "|")
	e.metrics, e.spread = s.metrics.Command(parent), spreads[e.name]
	if e.own == nil {
		e.rules = policy.TraitsOf(e.name, e.local == nil && e.redis != nil && e.redis.Admin)
	}
	if v.embedded() && (e.rules&policy.RawScript != 0 || slices.Contains([]string{"SCRIPT", "FUNCTION"}, parent)) {
		e.refusal = errEmbeddedScripts
	}
	for _, user := range v.users {
		e.grants = append(e.grants, user.Grant(e.name, e.categories))
	}
	for _, sub := range e.subs {
		v.finish(s, sub)
	}
	if e.aside != nil {
		v.finish(s, e.aside)
	}
}

var errEmbeddedScripts = errs.Bad("the embedded store does not run clients' scripts, which could crash it or read its files; use --upstream with a real Redis")

func find(entries map[string]*entry, name []byte) *entry {
	if len(name) > maxName {
		return nil
	}
	var upper [maxName]byte
	for i, b := range name {
		if b >= 'a' && b <= 'z' {
			b -= 'a' - 'A'
		}
		upper[i] = b
	}
	return entries[string(upper[:len(name)])]
}

// lookUp finds the entry of a command, down to its subcommand. With an error, it still gives one for metrics.
func (v *view) lookUp(args [][]byte) (*entry, error) {
	e := find(v.entries, args[0])
	if e == nil {
		return v.unknown, v.whyUnknown(args)
	}
	if e.divert != nil && e.divert(args) {
		return e.aside, nil
	}
	if e.subs == nil || len(args) < 2 {
		return e, nil
	}
	word, _, _ := bytes.Cut(args[1], []byte{0}) // Redis 6.2 reads no further.
	if sub := find(e.subs, word); sub != nil {
		return sub, nil
	}
	if e.redis != nil && e.redis.Subcommands == nil {
		return e, nil
	}
	if e.refusal != nil {
		return e, e.refusal
	}
	return e, errs.UnknownSubcommand(e.name, args[1])
}

func (v *view) whyUnknown(args [][]byte) error {
	if v.facts != nil && v.facts.Commands.IsError() {
		return errs.Bad("ordinary commands need the upstream's COMMAND table, which it refused: " + string(v.facts.Commands.Text()))
	}
	return errs.UnknownCommand(args)
}

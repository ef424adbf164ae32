// Package commands says what each of atomgate's own commands means: it turns
// arguments into keys, one call to Redis, and a way to read the reply. It opens
// no sockets.
//
// A command is declared once, as a Command value in the file of its family.
// Dispatch, COMMAND DOCS, permissions and metric labels all read that value.
package commands

import (
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
)

// Command declares one command.
type Command struct {
	Name    string
	Summary string
	// Group is the command's family, and its category in permissions.
	Group  string
	Args   []Arg
	Writes bool
	// Takes is set for a command that writes only to charge quotas, and so never gives units back.
	Takes bool
	// Privileged commands are granted to a user only by name or by @all.
	Privileged bool
	// Unbounded commands may have a long reply.
	Unbounded bool
	// Custom commands come from the config. Budget, if set, replaces budget.limit for them.
	Custom bool
	Budget time.Duration

	plan func(*Planner, *Plan)
	// least and most bound the number of arguments, the name included. most is -1 for no bound.
	least, most int
	// keyTag is the hash tag of a custom command's keys, as the config has it.
	keyTag string
}

// Plan is what one use of a command comes to.
type Plan struct {
	Call call.Call
	// Keys are the main keys, to which permissions apply.
	Keys [][]byte
	// GivenKey says that Keys came from the caller as they are, so key policy applies.
	GivenKey bool
	// NeedsRedis62 marks a call that uses SET's GET or PXAT, or ZADD's GT or LT, and that an older Redis could leave half done.
	NeedsRedis62 bool
	// Quota labels the Outcome in metrics, unless Decisions has it. InlineLimit names a quota whose limit the caller chose.
	Quota, InlineLimit string
	// InlineMax is set if the caller chose how many may hold a semaphore, and InlineRate if it chose a throttle's rate.
	InlineMax, InlineRate bool
	// Warning, if set once Reply has run, is for the report.
	Warning *Warning
	// Breaks is set if the call ends another's hold when it answers 1, which is to be logged.
	Breaks bool
	// Wait is set when the call is not enough by itself.
	Wait *Wait
	// Fallback, if set, is the reply when Redis cannot be asked.
	Fallback *Fallback

	decisionLog *decisionLog
	// subject is that of a take.
	subject []byte
	// repeats is set for a take that is answered by a Denial of this age.
	repeats bool
	age     time.Duration
	// mayWarn is set if a warning may come before the script's result.
	mayWarn bool
	// read writes the client's reply from a reply of Redis that is not an error. nil relays it.
	read func(w *resp.Writer, reply resp.Raw, nth int) Outcome
}

// Outcome classifies a reply for metrics.
type Outcome uint8

// The outcomes.
const (
	Done Outcome = iota
	Allowed
	Denied
	LockLost
	// ShadowDenied is a shadow quota that would have denied.
	ShadowDenied
	// UncheckedAllowed and UncheckedDenied are replies of a Fallback.
	UncheckedAllowed
	UncheckedDenied
	// UnknownPlan is a take whose plan none of its quotas lists.
	UnknownPlan
)

// Reply writes the client's reply, once p.Call is done.
func (p *Plan) Reply(w *resp.Writer) Outcome {
	if p.mayWarn {
		p.takeWarning()
	}
	switch {
	case p.repeats:
		return p.decisionLog.writeAgain(w, p.age)
	case p.read != nil && !p.Call.Failed():
		return p.read(w, p.Call.Reply, p.Call.Nth)
	case p.Fallback != nil && unanswered(&p.Call):
		p.FallBack(w)
	default:
		p.Call.WriteReply(w)
	}
	return Done
}

// Relays reports whether the client gets Redis's reply as it is.
func (p *Plan) Relays() bool { return p.read == nil && !p.mayWarn }

// builtins lists the commands of every family.
var builtins = slices.Concat(quotaCommands, throttleCommands, counterCommands, boardCommands, lockCommands, semaphoreCommands, onceCommands)

// Groups lists the families, each of which is a category in permissions.
func Groups() []string {
	var groups []string
	for _, command := range builtins {
		if !slices.Contains(groups, command.Group) {
			groups = append(groups, command.Group)
		}
	}
	return append(groups, "custom")
}

// Table holds the commands of one configuration. It is safe for concurrent use.
type Table struct {
	commands   []*Command
	layout     layout
	quotas     map[string]*quota
	quotaNames []string
	spins      *quota
	boards     []*board
	calendars  calendars
	locks      config.Locks
	semaphores []config.Semaphore
	inspected  inspectedBoards
	receiptTTL int64
	warnings   []string
	// customTerms describe the custom commands, for Hash.
	customTerms []string
}

// Compile builds the table of cfg, and checks its templates, names and Lua.
func Compile(cfg *config.Config) (*Table, error) {
	layout, err := newLayout(cfg.Keys.Layout)
	if err != nil {
		return nil, err
	}
	t := &Table{layout: layout, locks: cfg.Locks, semaphores: cfg.Semaphores, receiptTTL: units.Millis(time.Duration(cfg.Receipts.TTL))}
	if err := t.declareQuotas(cfg.Quotas); err != nil {
		return nil, err
	}
	if err := t.declareBoards(cfg.Boards); err != nil {
		return nil, err
	}
	t.warnOfHiddenRules(cfg)
	for _, command := range builtins {
		t.add(command)
	}
	err = t.declareCustom(cfg)
	t.checkExempted(cfg.Policy.Exemptions())
	return t, err
}

func (t *Table) add(command Command) {
	command.least, command.most = countWords(command.Args)
	command.least++
	if command.most >= 0 {
		command.most++
	}
	t.commands = append(t.commands, &command)
}

// Commands lists the built-in commands and then the custom ones.
func (t *Table) Commands() []*Command { return t.commands }

// Warnings lists what is allowed in the configuration, but may not be meant.
func (t *Table) Warnings() []string { return t.warnings }

// Arity is the command's arity as COMMAND INFO gives it: negative for a minimum.
func (c *Command) Arity() int {
	if c.least == c.most {
		return c.least
	}
	return -c.least
}

// Syntax shows how the command is typed.
func (c *Command) Syntax() string { return strings.TrimSpace(c.Name + " " + syntax(c.Args)) }

// Redact returns args as logs may show them, without tokens and results.
func (c *Command) Redact(args [][]byte) [][]byte {
	args = slices.Clone(args)
	for i, arg := range c.Args[:min(len(c.Args), len(args)-1)] {
		if arg.Secret {
			args[1+i] = []byte("(redacted)")
		}
	}
	return args
}

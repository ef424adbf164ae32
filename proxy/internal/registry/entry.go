// Package registry holds one record for each command, with all that the sidecar knows of it.
// Other packages read these facts and never compare a command's name.
package registry

import (
	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
)

// Kind says who answers a command.
type Kind uint8

// The kinds.
const (
	// Relayed commands are Redis's.
	Relayed Kind = iota
	// Own commands are planned by package commands.
	Own
	// Local commands have a handler in the sidecar.
	Local
	// Refused commands always get their Refusal.
	Refused
)

// Flags say how a command is treated.
type Flags uint64

// The flags.
const (
	// BeforeAuth commands need no user.
	BeforeAuth Flags = 1 << iota
	// ForEveryone commands need no permission.
	ForEveryone
	// Privileged commands are granted only by name or by @all, never by a glob or another category.
	Privileged
	// ShowsNoKeys commands may be run by a user that is limited to some keys, although they name none.
	ShowsNoKeys
	// HidesKeys commands reach or show more keys than the upstream's table says.
	HidesKeys
	// NotQueued commands run at once inside MULTI.
	NotQueued
	// NotInMulti commands are refused inside MULTI.
	NotInMulti
	// AheadOfExec commands, when queued, run just before their transaction, so that no message from after it is missed.
	AheadOfExec
	// Watches makes a command's keys a part of the next transaction.
	Watches
	// Executes ends a transaction, also when it is refused.
	Executes
	// WhileSubscribed commands are the only ones allowed on a RESP2 connection that has subscriptions.
	WhileSubscribed
	// Unsubscribes marks the commands that end subscriptions.
	Unsubscribes
	// NamesPatterns marks a command whose channels are patterns.
	NamesPatterns
	// OfUpstream commands are local, but exist only if the upstream has them, and have its keys and categories.
	OfUpstream
	// OfCluster commands exist only where the sidecar presents itself as a cluster.
	OfCluster
	// ForClusters marks a command that a single server refuses too.
	ForClusters
	// Unconfirmed marks a name that the upstream's table lacks, which proves nothing until that table has come.
	Unconfirmed
	// Scripting commands, and their subcommands, need an upstream that runs clients' scripts.
	Scripting
	// NamesSHA marks a script command that names its script by the hash of its text.
	NamesSHA
	// NamesFunction marks a script command that names a function.
	NamesFunction
	// LoadsScript gives Redis a script's text.
	LoadsScript
	// MayBeSlow marks an ordinary command whose time grows with what Redis holds.
	MayBeSlow
	// FlushesScripts empties Redis's script cache.
	FlushesScripts
	// ShortReply commands have a reply of a few bytes, whatever Redis holds. ShortWithoutGet ones have unless they are given GET.
	ShortReply
	ShortWithoutGet
	// OnlyReads marks a command that Redis does not flag as a read, and Pausable a read that CLIENT PAUSE WRITE holds up.
	OnlyReads
	Pausable
	// WaitsLong marks a local command that may wait for as long as its client likes.
	WaitsLong
	// Instant commands are local, and neither need the outcome of earlier commands nor change what those mean.
	Instant
	// ChecksFeeds makes an Instant command wait its turn on a connection that gets pushes.
	ChecksFeeds
	// OpensMulti marks MULTI, and KeepsCaching the commands that Redis lets stand between a CLIENT CACHING and its command.
	OpensMulti
	KeepsCaching
)

// Facts are what a declaration says of a command.
type Facts struct {
	// Name is upper case, and "CONFIG|GET" for a subcommand.
	Name       string
	Arity      int
	Flags      Flags
	Categories []string
	Rules      policy.Traits
	Fanout     Fanout
	// Refusal is the reply of a command that is not available.
	Refusal error
	// Takes, if set, gives a local command only some uses of its name. The rest stay the upstream's.
	Takes func(args [][]byte) bool
}

// Entry is the record of one command. It does not change once its Registry is built.
type Entry struct {
	Facts
	Kind Kind
	// Command is set for an Own command.
	Command *commands.Command
	// Redis is set for a Relayed command, and for a local one that is OfUpstream.
	Redis *catalog.Command
	// Redact, if set, writes a Relayed command's reply.
	Redact Redaction
	// Handler is a Local command's place in Sources.Locals.
	Handler int

	// Grants is indexed by access.User.Index.
	Grants []access.Grant
	// Metrics counts the command, and ScriptMetrics its time inside Redis.
	Metrics, ScriptMetrics *metrics.Command
	// Script is where the time of an Own command goes.
	Script *budget.Script

	subs map[string]*Entry
	// partial is the local command that Takes some uses of this name.
	partial *Entry
}

// Redaction writes a reply that has elements, without what clients must not see of it.
type Redaction func(w *resp.Writer, args [][]byte, reply resp.Raw)

// Has reports whether the command has any of the flags.
func (e *Entry) Has(flags Flags) bool { return e.Flags&flags != 0 }

func (e *Entry) addSub(word string, sub *Entry) {
	if e.subs == nil {
		e.subs = map[string]*Entry{}
	}
	e.subs[word] = sub
}

// Fanout is how a command reaches more than one slot, so that a cluster looks like one server.
type Fanout struct {
	Scope Scope
	Join  Join
	// Asks is set for a command that changes nothing, although the upstream's table does not call it read-only.
	Asks bool
}

// Scope is where the parts of a command go.
type Scope uint8

// The scopes.
const (
	OneSlot Scope = iota
	// BySlot commands are split by their keys.
	BySlot
	// EveryMaster, LiveMasters and MastersInTurn commands concern those of the client's port.
	EveryMaster
	// LiveMasters commands leave out a master that is down, and in a transaction go to one.
	LiveMasters
	// MastersInTurn commands have a cursor.
	MastersInTurn
)

// Join is how the replies of the parts become one.
type Join uint8

// The joins.
const (
	// First takes one of several equal replies.
	First Join = iota
	// AnySuccess is First where one master's success is enough.
	AnySuccess
	Sum
	// InKeyOrder puts the values of a split command back in the order of its keys.
	InKeyOrder
	Concat
	// Union is Concat without repeats.
	Union
	// Random takes any reply that is not nil.
	Random
	// SumEach and AndEach combine the integers at the same place in each list.
	SumEach
	AndEach
)

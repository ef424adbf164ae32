package gate

import (
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/denials"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// Snapshot is all that the gate goes by. It never changes; a reload or a new upstream table replaces it.
type Snapshot struct {
	Config   *config.Config
	Table    *commands.Table
	Users    access.Users
	Rules    *policy.Rules
	Commands *registry.Registry
	// KnowsUpstream is false until the upstream has been asked for its COMMAND table.
	KnowsUpstream bool
	// Outdated is the version of an upstream that is older than Redis 6.2, or "".
	Outdated string
	Budget   *budget.Budget
	Clock    commands.Clock
	// Denials is nil unless a quota has cache_denials.
	Denials *denials.Cache
}

// Caller is a connection as the gate sees it.
type Caller struct {
	// User is nil when there are no users, or before AUTH.
	User   *access.User
	Client policy.Client
	DB     int
	// Rules are the snapshot's, for this user.
	Rules *policy.Rules
	// Cluster is set in front of one.
	Cluster bool
	// PubSubOnly is set for a RESP2 connection that has subscriptions.
	PubSubOnly bool
	// Judged is set for a command that the policy and the budget have passed already.
	Judged  bool
	Tx      Tx
	History *policy.History
	Now     time.Time
}

// Tx is the state of a caller's transaction.
type Tx struct {
	Phase    Phase
	Watching bool
	// FirstKey is the transaction's first key, which picks its slot.
	FirstKey []byte
}

// Phase is how far a transaction has come.
type Phase uint8

// The phases.
const (
	NoMulti Phase = iota
	Queuing
	// Executing admits the queued commands again, since a reload may have taken one away and the
	// calendar may have moved on. The policy and the budget have judged them already.
	Executing
)

// Route is the way that an admitted request takes.
type Route uint8

// The routes.
const (
	// Batched requests are one call, which can go with those around it.
	Batched Route = iota
	// Queued requests join the caller's transaction.
	Queued
	// Local requests have a handler.
	Local
	// Waiting requests have a Plan.Wait.
	Waiting
	// Blocking requests wait inside Redis.
	Blocking
	// FannedOut requests reach several slots of a cluster, as their entry's Fanout says.
	FannedOut
	// Remembered requests are takes whose denial is given again, without a call.
	Remembered
)

// Request is one command with all that is needed to run and answer it. It lasts until the Reset of its Gate.
type Request struct {
	wire.Command
	// ToldKeys is Redis's reply to COMMAND GETKEYS, after ErrNeedsKeys.
	ToldKeys resp.Raw

	// Entry is set even for a request that was refused.
	Entry *registry.Entry
	Route Route
	// KeepIn is set for a take whose denial may be remembered.
	KeepIn *denials.Cache
	// Plan has the call and the keys of a relayed command too.
	Plan commands.Plan
	// Script is where the call's time goes, if it has one.
	Script *budget.Script
}

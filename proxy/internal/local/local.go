// Package local declares and answers the commands that the sidecar does not simply pass to Redis.
package local

import (
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/session"
)

// Run answers a Local request: it writes the reply, or returns the error that is the reply.
func Run(c *session.Session, r *gate.Request) error { return declared[r.Entry.Handler].run(c, r) }

// Facts lists the local commands for the registry.
func Facts() []registry.Facts {
	all := make([]registry.Facts, len(declared))
	for i := range declared {
		all[i] = declared[i].Facts
	}
	return all
}

type handler func(*session.Session, *gate.Request) error

type declaration struct {
	registry.Facts
	run handler
}

const (
	open = registry.ForEveryone | registry.ShowsNoKeys
	// logsIn commands change who the client is, and anytime ones are taken in every state.
	logsIn      = open | registry.BeforeAuth | registry.NotInMulti
	anytime     = open | registry.BeforeAuth | registry.NotQueued | registry.WhileSubscribed
	listening   = registry.OfUpstream | registry.WhileSubscribed
	aboutClient = open | registry.KeepsCaching
	leaving     = listening | open | registry.Unsubscribes
	// asNode commands wait for an upstream that has not been reached, since a client would believe that it is no cluster.
	asNode = open | registry.OfCluster | registry.Unconfirmed
)

var declared = []declaration{
	command("HELLO", -1, logsIn, hello),
	command("AUTH", -2, logsIn, auth),
	command("QUIT", -1, anytime, quit),
	command("RESET", 1, anytime, reset),
	command("POST", -1, anytime, refuseHTTP),
	command("HOST:", -1, anytime, refuseHTTP),
	command("PING", -1, open|registry.WhileSubscribed|registry.Instant|registry.ChecksFeeds, ping),
	command("ECHO", 2, open, echo),
	command("SELECT", 2, open|registry.NotInMulti, selectDB).judgedAs(policy.Selects),
	command("INFO", -1, open, info),
	command("ACL|WHOAMI", 2, open, whoAmI),
	command("COMMAND", -1, open, describeCommands),

	refusedWith("CLIENT", -2, "unknown subcommand of CLIENT: atomgate shares its connections to Redis, and has only SETNAME, GETNAME, SETINFO, ID, INFO, LIST, KILL, UNBLOCK, TRACKING, CACHING, TRACKINGINFO and GETREDIR"),
	command("CLIENT|SETNAME", 3, aboutClient, setName),
	command("CLIENT|GETNAME", 2, aboutClient, getName),
	command("CLIENT|SETINFO", 4, aboutClient, setInfo),
	command("CLIENT|ID", 2, aboutClient, getID),
	command("CLIENT|INFO", 2, aboutClient, describeSelf),
	command("CLIENT|LIST", -2, aboutClient, listClients),
	command("CLIENT|TRACKING", -3, aboutClient|registry.NotInMulti, track),
	command("CLIENT|CACHING", 3, aboutClient|registry.NotInMulti|registry.Instant, caching),
	command("CLIENT|TRACKINGINFO", 2, aboutClient, describeTracking),
	command("CLIENT|GETREDIR", 2, aboutClient, getRedirect),
	admin("CLIENT|KILL", -3, kill).privileged(),
	admin("CLIENT|UNBLOCK", -3, unblock).privileged(),

	command("WAIT", 3, registry.OfUpstream|registry.ShowsNoKeys|registry.WaitsLong, wait),
	command("WAITAOF", 4, registry.OfUpstream|registry.ShowsNoKeys|registry.WaitsLong, wait),

	command("MULTI", 1, open|registry.NotQueued|registry.Instant|registry.OpensMulti, multi),
	command("EXEC", 1, open|registry.NotQueued|registry.Executes, exec),
	command("DISCARD", 1, open|registry.NotQueued, discard),
	command("WATCH", -2, registry.OfUpstream|registry.ForEveryone|registry.NotQueued|registry.Watches, watch),
	command("UNWATCH", 1, open, unwatch),

	command("SUBSCRIBE", -2, listening|registry.AheadOfExec, subscribe).judgedAs(policy.Channels),
	command("PSUBSCRIBE", -2, listening|registry.AheadOfExec|registry.NamesPatterns, subscribe).judgedAs(policy.Channels),
	command("SSUBSCRIBE", -2, listening|registry.NotInMulti, subscribeShard).judgedAs(policy.Channels),
	command("UNSUBSCRIBE", -1, leaving, subscribe),
	command("PUNSUBSCRIBE", -1, leaving, subscribe),
	command("SUNSUBSCRIBE", -1, leaving, subscribeShard).judgedAs(policy.Channels),

	admin("SLOWLOG", -2, slowlog),
	admin("CONFIG", -3, configSlowlog).only(namesSlowlog),
	admin("GATE.REPORT", -1, gateReport),
	admin("GATE.SCRIPTS", -1, gateScripts),
	admin("GATE.HOLDS", -2, gateHolds).with(registry.Privileged | registry.ShowsNoKeys | registry.NotInMulti),
	admin("GATE.FLEET", 1, gateFleet),
	admin("GATE.KEYS", 2, gateKeys).with(registry.Privileged),

	refusedWith("CLUSTER", -1, "This instance has cluster support disabled").with(registry.ForClusters),
	refusedWith("CLUSTER", -2, "unknown subcommand of CLUSTER: atomgate has only SLOTS, SHARDS, NODES, INFO, KEYSLOT and MYID").with(asNode),
	command("CLUSTER|SLOTS", 2, asNode, withNodes(clusterSlots)),
	command("CLUSTER|SHARDS", 2, asNode, withNodes(clusterShards)),
	command("CLUSTER|NODES", 2, asNode, withNodes(clusterNodes)),
	command("CLUSTER|INFO", 2, asNode, clusterInfo),
	command("CLUSTER|KEYSLOT", 3, asNode, clusterKeySlot),
	command("CLUSTER|MYID", 2, asNode, clusterMyID),
	command("READONLY", 1, open, acceptReadMode).judgedAs(policy.WantsReplicas),
	command("READWRITE", 1, open, acceptReadMode),

	refused("MONITOR", "it would take over a connection that other clients share"),
	refused("SYNC", "replicas must connect to Redis itself"),
	refused("PSYNC", "replicas must connect to Redis itself"),
	refused("REPLCONF", "replicas must connect to Redis itself"),
	refused("SCRIPT|DEBUG", "it would stop a connection that other clients share"),
	refused("HIMPORT", "its field sets would live on a connection that other clients share"),
	refused("ASKING", "atomgate follows redirects itself").with(registry.ForClusters),
}

func command(name string, arity int, flags registry.Flags, run handler) declaration {
	return declaration{registry.Facts{Name: name, Arity: arity, Flags: flags}, run}
}

func admin(name string, arity int, run handler) declaration {
	return declaration{registry.Facts{Name: name, Arity: arity, Categories: []string{"@admin", "@slow", "@dangerous"}}, run}
}

func refusedWith(name string, arity int, cause string) declaration {
	return declaration{Facts: registry.Facts{Name: name, Arity: arity, Flags: open, Refusal: errs.Bad(cause)}}
}

func refused(name, reason string) declaration {
	return refusedWith(name, -1, strings.ReplaceAll(name, "|", " ")+" is not available through atomgate: "+reason)
}

func (d declaration) judgedAs(traits policy.Traits) declaration {
	d.Rules = traits
	return d
}

// privileged is for a command that acts on other clients. A limited user reaches only its own.
func (d declaration) privileged() declaration {
	d.Flags |= registry.Privileged | registry.ShowsNoKeys | registry.KeepsCaching
	return d
}

func (d declaration) with(flags registry.Flags) declaration {
	d.Flags |= flags
	return d
}

func (d declaration) only(takes func(args [][]byte) bool) declaration {
	d.Takes = takes
	return d
}

func multi(c *session.Session, _ *gate.Request) error          { return c.Tx.Multi() }
func exec(c *session.Session, r *gate.Request) error           { return c.Tx.Exec(r) }
func discard(c *session.Session, _ *gate.Request) error        { return c.Tx.Discard() }
func watch(c *session.Session, r *gate.Request) error          { return c.Tx.Watch(r) }
func unwatch(c *session.Session, _ *gate.Request) error        { return c.Tx.Unwatch() }
func subscribe(c *session.Session, r *gate.Request) error      { return c.Subs.Plain(r.Args) }
func subscribeShard(c *session.Session, r *gate.Request) error { return c.Subs.Sharded(r.Args) }
func caching(c *session.Session, r *gate.Request) error        { return c.Cache.Caching(r.Args[2]) }

func wait(c *session.Session, r *gate.Request) error {
	return c.Writes.Wait(c.Conn, r, c.Tx.State().Phase == gate.Executing)
}

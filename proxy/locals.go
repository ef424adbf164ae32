package proxy

import (
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
)

const handshake = forEveryone | showsNoKeys

// locals lists the commands that the sidecar answers itself, or runs on a connection of the client's own.
func locals() []entry {
	const subscribing = ofUpstream | whileSubscribed
	return []entry{
		{name: "HELLO", arity: -1, traits: handshake | beforeAuth | notInMulti, local: (*client).hello},
		{name: "AUTH", arity: -2, traits: handshake | beforeAuth | notInMulti, local: (*client).auth},
		{name: "QUIT", arity: -1, traits: handshake | beforeAuth | notQueued | whileSubscribed, local: (*client).quit},
		{name: "RESET", arity: 1, traits: handshake | beforeAuth | notQueued | whileSubscribed, local: (*client).reset},
		{name: "POST", arity: -1, traits: handshake | beforeAuth | notQueued | whileSubscribed, local: (*client).refuseHTTP},
		{name: "HOST:", arity: -1, traits: handshake | beforeAuth | notQueued | whileSubscribed, local: (*client).refuseHTTP},
		{name: "PING", arity: -1, traits: handshake | whileSubscribed, local: (*client).ping},
		{name: "ECHO", arity: 2, traits: handshake, local: (*client).echo},
		{name: "SELECT", arity: 2, traits: handshake | notInMulti, local: (*client).selectDB},
		{name: "INFO", arity: -1, traits: handshake, local: (*client).info},
		{name: "ACL|WHOAMI", arity: 2, traits: handshake, local: (*client).whoAmI},

		{name: "CLIENT", arity: -2, traits: handshake, refusal: errs.Bad(
			"unknown subcommand of CLIENT: atomgate shares its connections to Redis, and has only SETNAME, GETNAME, SETINFO, ID, INFO and LIST")},
		{name: "CLIENT|SETNAME", arity: 3, traits: handshake, local: (*client).setName},
		{name: "CLIENT|GETNAME", arity: 2, traits: handshake, local: (*client).getName},
		{name: "CLIENT|SETINFO", arity: 4, traits: handshake, local: (*client).setInfo},
		{name: "CLIENT|ID", arity: 2, traits: handshake, local: (*client).getID},
		{name: "CLIENT|INFO", arity: 2, traits: handshake, local: (*client).describeSelf},
		{name: "CLIENT|LIST", arity: -2, traits: handshake, local: (*client).listClients},

		{name: "COMMAND", arity: -1, traits: handshake, local: (*client).command},

		{name: "MULTI", arity: 1, traits: handshake | notQueued, local: (*client).multi},
		{name: "EXEC", arity: 1, traits: handshake | notQueued, local: (*client).exec},
		{name: "DISCARD", arity: 1, traits: handshake | notQueued, local: (*client).discard},
		{name: "WATCH", arity: -2, traits: ofUpstream | forEveryone | notQueued, local: (*client).watch},
		{name: "UNWATCH", arity: 1, traits: handshake, local: (*client).unwatch},

		{name: "SUBSCRIBE", arity: -2, traits: subscribing | aheadOfExec, local: (*client).subscribe},
		{name: "PSUBSCRIBE", arity: -2, traits: subscribing | aheadOfExec, local: (*client).subscribe},
		{name: "SSUBSCRIBE", arity: -2, traits: subscribing | notInMulti, local: (*client).subscribeShard},
		{name: "UNSUBSCRIBE", arity: -1, traits: subscribing | handshake, local: (*client).subscribe},
		{name: "PUNSUBSCRIBE", arity: -1, traits: subscribing | handshake, local: (*client).subscribe},
		{name: "SUNSUBSCRIBE", arity: -1, traits: subscribing | handshake, local: (*client).subscribeShard},

		{name: "SLOWLOG", arity: -2, categories: adminCategories, local: (*client).slowlog},
		{name: "GATE.REPORT", arity: 1, categories: adminCategories, local: (*client).gateReport},
		{name: "GATE.SCRIPTS", arity: 1, categories: adminCategories, local: (*client).gateScripts},

		{name: "CLUSTER", arity: -1, traits: handshake, refusal: errs.Bad("This instance has cluster support disabled")},
		refused("MONITOR", "it would take over a connection that other clients share"),
		refused("SYNC", "replicas must connect to Redis itself"),
		refused("PSYNC", "replicas must connect to Redis itself"),
		refused("REPLCONF", "replicas must connect to Redis itself"),
		refused("SCRIPT|DEBUG", "it would stop a connection that other clients share"),
		refused("HIMPORT", "its field sets would live on a connection that other clients share"),
		refused("ASKING", "atomgate follows redirects itself"),
		refused("READONLY", "atomgate sends every command to a master"),
		refused("READWRITE", "atomgate sends every command to a master"),
		refused("WAIT", "it counts the writes of one connection, and yours went over shared ones; for locks, use LOCK.ACQUIRE ... REPLICAS"),
		refused("WAITAOF", "it counts the writes of one connection, and yours went over shared ones"),
	}
}

var adminCategories = []string{"@admin", "@slow", "@dangerous"}

func refused(name, reason string) entry {
	return entry{name: name, arity: -1, traits: handshake, refusal: errs.Bad(strings.ReplaceAll(name, "|", " ") + " is not available through atomgate: " + reason)}
}

// addLocals lays the local commands over the upstream's.
func (v *view) addLocals() {
	for name, reason := range map[string]string{"ACL": "only ACL WHOAMI is available here", "CONFIG": "only the slowlog-* settings are available here"} {
		if v.entries[name] == nil {
			v.entries[name] = &entry{name: name, arity: -2, standIn: true, refusal: errs.Bad(reason)}
		}
	}
	for _, e := range locals() {
		parent, word, isSub := strings.Cut(e.name, "|")
		replaced := v.entries[parent]
		switch {
		case isSub && replaced != nil:
			replaced.addSub(word, &e)
		case isSub, replaced == nil && e.traits&ofUpstream != 0:
		default:
			if e.traits&ofUpstream != 0 {
				e.redis, e.categories = replaced.redis, replaced.categories
			}
			v.entries[e.name] = &e
		}
	}
	config := v.entries["CONFIG"]
	config.divert = onSlowlog
	config.aside = &entry{name: "CONFIG", arity: -3, categories: adminCategories, local: (*client).configSlowlog}
}

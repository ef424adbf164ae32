package registry

import (
	"cmp"
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
)

// placeholders stand in for commands that the upstream lacks.
var placeholders = map[string]error{
	"ACL":    errs.Bad("only ACL WHOAMI is available here"),
	"CONFIG": errs.Bad("only the slowlog-* settings are available here"),
	// This starts as a master's reply does, which a client that probes for a sentinel expects.
	"SENTINEL": errs.Unsupported("unknown command 'SENTINEL': atomgate follows the sentinels itself, so use a plain connection",
		"use a plain connection, since the sidecar follows the sentinels itself; a client that only probes for one needs no change"),
}

const (
	sendDirectly = "send it to Redis directly"
	noReplicas   = "no read goes to a replica; turn that off in the client, or read from the replicas directly"
)

// remedies are for the refused commands that have a better one than sendDirectly.
var remedies = map[string]string{
	"CLIENT|NO-EVICT":  "turn this option off in the client: its connections to Redis are the sidecar's, and shared",
	"CLIENT|NO-TOUCH":  "turn this option off in the client, or read from Redis directly",
	"CLIENT|REPLY":     "send the commands as a pipeline, and read their replies",
	"CLIENT|CAPA":      "nothing is needed if the client carries on, since the sidecar follows redirects itself",
	"CLUSTER":          "start the sidecar with --drop-in, or use a single-server client",
	"CLUSTER|REPLICAS": noReplicas,
	"CLUSTER|SLAVES":   noReplicas,
	"ASKING":           "leave it out, since the sidecar follows redirects itself",
}

// unlisted are subcommands that Redis 6.2 has, although its table names none.
var unlisted = map[string]string{
	"CLIENT": "HELP PAUSE REPLY UNPAUSE",
	"CLUSTER": `ADDSLOTS BUMPEPOCH COUNT-FAILURE-REPORTS COUNTKEYSINSLOT DELSLOTS FAILOVER FLUSHSLOTS FORGET GETKEYSINSLOT HELP
		MEET REPLICAS REPLICATE RESET SAVECONFIG SET-CONFIG-EPOCH SETSLOT SLAVES`,
}

// markLimitations marks the refusals of local commands that Redis would not have made. Where that takes a subcommand
// which the upstream has, each gets an entry, so a word that Redis would refuse too never reaches the report.
func (from *Sources) markLimitations(e *Entry) {
	for _, sub := range e.subs {
		from.markLimitations(sub)
	}
	switch {
	case e.Kind != Local, e.Refusal == nil, e.Has(ForClusters) && !from.Cluster:
	case e.subs == nil:
		e.Refusal = limited(e.Name, e.Refusal)
	default:
		for word, arity := range from.subcommandsOf(e.Name) {
			if e.subs[word] == nil {
				name := e.Name + "|" + word
				e.addSub(word, &Entry{Facts: Facts{Name: name, Arity: arity, Flags: e.Flags, Refusal: limited(name, e.Refusal)}})
			}
		}
	}
}

func limited(name string, refusal error) error {
	return errs.Limited(refusal, cmp.Or(remedies[name], sendDirectly))
}

// subcommandsOf returns the arity of each that the upstream has.
func (from *Sources) subcommandsOf(name string) map[string]int {
	var listed map[string]*catalog.Command
	for _, command := range from.Upstream {
		if strings.EqualFold(command.Name, name) {
			listed = command.Subcommands
		}
	}
	arities := map[string]int{}
	for word, sub := range listed {
		arities[strings.ToUpper(word)] = sub.Arity
	}
	if listed == nil {
		for word := range strings.FieldsSeq(unlisted[name]) {
			arities[word] = -2
		}
	}
	return arities
}

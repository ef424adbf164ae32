package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

const (
	outOfMemory = "Writes are failing: Redis is out of memory"
	isReplica   = "Writes are failing: Redis is a replica"
)

// faults are the causes of errors for which no caller is to blame, so that one is enough for a headline.
var faults = map[string]string{
	"UNAVAILABLE": "Calls are failing: Redis is unavailable",
	"UNCERTAIN":   "Calls are failing: Redis's replies are lost",
	"OOM":         outOfMemory,
	"READONLY":    isReplica,
	"MISCONF":     "Writes are failing: Redis cannot save to disk",
	"NOREPLICAS":  "Writes are failing: Redis has too few replicas",
	"BUSY":        "Calls are failing: a script holds Redis",
	"LOADING":     "Calls are failing: Redis is loading its data",
	"CLUSTERDOWN": "Calls are failing: the cluster is down",
	"MASTERDOWN":  "Calls are failing: Redis has lost its master",
}

// mistakes are the callers' own. Healthy applications make a few, so it takes many.
var mistakes = map[string]string{
	"POLICY":    "Calls are failing: the policy refuses them",
	"CROSSSLOT": "Calls are failing: their keys span slots",
	"BUDGET":    "Calls are failing: a script is quarantined",
	"NOAUTH":    "Calls are failing: clients have not logged in",
	"WRONGPASS": "Logins are failing: a wrong name or password",
	"NOPERM":    "Calls are failing: their user lacks a permission",
	"WRONGTYPE": "Calls are failing: a key has another type",
	"ERR":       "Calls are failing with errors of their own",
}

// many reports whether a part is worth a line: ten or more, and a twentieth of the whole.
func many(part, whole uint64) bool { return part >= 10 && part*20 >= whole }

// judgeRedis finds the states in which calls fail, whether or not any is being made.
func (v *view) judgeRedis() {
	down := v.Redis.addrs(func(m masterRow) bool { return m.Problem != "" })
	switch {
	case v.NotReady != nil:
		why, _, _ := strings.Cut(v.NotReady.Error(), " (")
		a := alert{Headline: "Not ready: " + why, Text: v.NotReady.Error() + ".", Panel: "upstream"}
		if addrs := slices.Concat(down, v.Redis.Trying); strings.HasPrefix(why, "Redis") && len(addrs) > 0 {
			a.Text += " The sidecar keeps trying " + addrs[0] + "."
			if v.Redis.Version == "" {
				a.Text += " If that is not where Redis is, start it with another --upstream."
			}
			a.Type = redisCLI(addrs[0], v.Redis.TLS) + " PING"
		}
		v.raise(a)
	case down != nil:
		headline := fmt.Sprintf("Degraded: calls to %d of %d masters are failing", len(down), len(v.Redis.Masters))
		v.raise(alert{Headline: headline, Text: "No answer from " + some(down) + ".", Type: redisCLI(down[0], v.Redis.TLS) + " PING", Panel: "upstream"})
	case v.Redis.Slow:
		v.raise(alert{Headline: "Calls are stalling: Redis is slow to answer", Text: "Redis did not answer this page within " + patience.String() + ".", Panel: "upstream"})
	}
	if addrs := v.Redis.addrs(func(m masterRow) bool { return m.Replica }); addrs != nil {
		v.raise(alert{Headline: isReplica, Text: some(addrs) + " is a replica. Give upstream its master, or its sentinels.", Panel: "upstream"})
	}
	if addrs := v.Redis.addrs(masterRow.Full); addrs != nil {
		v.raise(alert{Headline: outOfMemory, Text: some(addrs) + " is past its maxmemory. Raise that, or delete keys.", Panel: "upstream"})
	}
}

// judgeReplies finds the errors that clients have got.
func (v *view) judgeReplies() {
	lately, minute := v.history.Last(recent), v.history.Last(time.Minute)
	for _, f := range v.failures {
		n, quiet := lately.Of(metrics.Failed, f.Cause), v.Now.Sub(f.At)
		headline := faults[f.Cause]
		if many(minute.Of(metrics.Failed, f.Cause), minute.Sum(metrics.Calls)) {
			headline = cmp.Or(headline, mistakes[f.Cause])
		}
		if headline == "" || n == 0 {
			continue
		}
		a := alert{Text: fmt.Sprintf("%s got %s, the latest a %s", count(n, "call"), f.Cause, f.Command), Panel: "commands", Quiet: quiet}
		if f.Text != "" {
			a.Text += ": " + finding.Mask(f.Text)
		}
		a.Text += "."
		if quiet < current {
			a.Headline = headline
		}
		v.raise(a)
	}
	// Port scanners cause protocol errors, and the other reasons follow from an outage.
	for _, reason := range []string{"max_clients", "memory", "max_client_output", "broken_reply", "panic"} {
		if n := lately.Of(metrics.Dropped, reason); n > 0 {
			a := alert{Text: count(n, "connection") + " refused or closed for " + reason + ".", Quiet: v.history.Quiet(metrics.Dropped, reason)}
			if reason == "max_clients" && a.Quiet < current {
				a.Headline = "Connections are refused: limits.max_clients is reached"
			}
			v.raise(a)
		}
	}
}

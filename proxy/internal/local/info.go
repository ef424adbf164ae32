package local

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/session"
	"github.com/atomgate/atomgate/proxy/internal/stats"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

func factsOf(c *session.Session) *upstream.Facts {
	return cmp.Or(c.Snapshot.Facts, &upstream.Facts{Version: "unknown", EvictionPolicy: "unknown"})
}

// infoSections are Redis's, with the two that only the sidecar fills. Redis has Cluster just before Keyspace.
var infoSections = func() []stats.Section {
	keyspace := slices.IndexFunc(stats.Sections, func(s stats.Section) bool { return s.Name == "Keyspace" })
	return slices.Concat(stats.Sections[:keyspace], []stats.Section{{Name: "Cluster"}}, stats.Sections[keyspace:], []stats.Section{{Name: "Atomgate"}})
}()

// info describes the sidecar as one server, with the upstream's figures beside its own.
func info(c *session.Session, r *gate.Request) error {
	asked := slices.DeleteFunc(slices.Clone(infoSections), func(s stats.Section) bool { return !isAsked(s, r.Args[1:]) })
	own := ownReport(c)
	var theirs stats.Report
	if seesUpstream(c.User, r) {
		addOperatorFields(c, own)
		theirs = upstreamReport(c, asked)
	}
	var text strings.Builder
	for _, section := range asked {
		fields, known := theirs[section.Name]
		if known || own[section.Name] != nil {
			writeSection(&text, section.Name, own[section.Name], fields)
		}
	}
	c.Out.Verbatim(text.String())
	return nil
}

// seesUpstream keeps the figures of everyone's data from a user that is limited to some keys, or whose commands leave out INFO.
func seesUpstream(user *access.User, r *gate.Request) bool {
	return user == nil || (!user.Limited && r.Entry.Grants[user.Index] != access.NotGranted)
}

func isAsked(s stats.Section, words [][]byte) bool {
	if len(words) == 0 {
		return !s.Extra
	}
	return slices.ContainsFunc(words, func(word []byte) bool {
		wantsAll := catalog.Is(word, "all") || catalog.Is(word, "everything")
		return wantsAll || catalog.Is(word, s.Name) || (catalog.Is(word, "default") && !s.Extra)
	})
}

// writeSection leaves out the upstream's fields whose names the sidecar uses for itself.
func writeSection(text *strings.Builder, name string, own, theirs []stats.Field) {
	if text.Len() > 0 {
		text.WriteString("\r\n")
	}
	text.WriteString("# " + name + "\r\n")
	for i, f := range slices.Concat(own, theirs) {
		shadowed := i >= len(own) && slices.ContainsFunc(own, func(mine stats.Field) bool { return mine.Name == f.Name })
		if !shadowed {
			text.WriteString(f.Name + ":" + f.Value + "\r\n")
		}
	}
}

func upstreamReport(c *session.Session, asked []stats.Section) stats.Report {
	isRedis := func(s stats.Section) bool { return s.Name != "Cluster" && s.Name != "Atomgate" }
	if !slices.ContainsFunc(asked, isRedis) {
		return nil
	}
	infos := c.Sidecar.Info.Ask(c.Masters(), slices.ContainsFunc(asked, func(s stats.Section) bool { return s.Extra }))
	reports := make([]stats.Report, len(infos))
	for i, info := range infos {
		reports[i] = stats.Parse(info)
	}
	return stats.Join(reports)
}

func field[T string | int](name string, value T) stats.Field {
	return stats.Field{Name: name, Value: fmt.Sprint(value)}
}

func flag(name string, set bool) stats.Field {
	if set {
		return field(name, 1)
	}
	return field(name, 0)
}

// ownReport is what every user is shown.
func ownReport(c *session.Session) stats.Report {
	facts := factsOf(c)
	return stats.Report{
		"Server": {
			field("redis_version", facts.Version),
			field("redis_mode", modeOf(c)),
			field("process_id", os.Getpid()),
			field("uptime_in_seconds", int(time.Since(c.Sidecar.Started).Seconds())),
		},
		"Clients":     {field("connected_clients", c.Sidecar.Count(c.Sender.View)), field("maxclients", c.Snapshot.MaxClients)},
		"Memory":      {field("maxmemory_policy", facts.EvictionPolicy)},
		"Persistence": {flag("loading", false)},
		"Replication": {field("role", "master")},
		"Cluster":     {flag("cluster_enabled", isCluster(c))},
		"Atomgate":    ownFields(c),
	}
}

// addOperatorFields adds the rollout's, and those that tools expect of a server and that must agree with the sidecar's others.
func addOperatorFields(c *session.Session, own stats.Report) {
	days := int(time.Since(c.Sidecar.Started).Hours() / 24)
	own["Server"] = append(own["Server"], field("uptime_in_days", days), field("tcp_port", endpointOf(c).port))
	own["Atomgate"] = append(own["Atomgate"], field("would_refuse", int(c.Services.Report.WouldRefuse.Load())), field("config_hash", c.Snapshot.Hash))
}

func ownFields(c *session.Session) []stats.Field {
	cfg := c.Snapshot.Config
	masters := c.Services.Upstream.Masters()
	kind := "single"
	switch {
	case c.Snapshot.Embedded():
		kind = "embedded"
	case cfg.Upstream.Sentinel.Master != "":
		kind = "sentinel"
	case c.Services.Upstream.Cluster():
		kind = "cluster"
	}
	state := "up"
	if c.Services.Upstream.Ready() != nil {
		state = "down"
	} else if slices.ContainsFunc(masters, func(m upstream.Master) bool { return m.Problem != "" }) {
		state = "degraded"
	}
	timing := "redis_time"
	if slices.ContainsFunc(masters, func(m upstream.Master) bool { return m.RoundTrips }) {
		timing = "round_trip"
	}
	return []stats.Field{
		field("atomgate_version", version.String()),
		field("upstream", kind),
		field("upstream_state", state),
		field("upstream_masters", len(masters)),
		field("budget_timing", timing),
		flag("audit", cfg.Auditing()),
	}
}

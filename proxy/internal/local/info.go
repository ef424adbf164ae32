package local

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

func factsOf(c *Client) *upstream.Facts {
	return cmp.Or(c.Snapshot.Facts, &upstream.Facts{Version: "unknown", EvictionPolicy: "unknown"})
}

type section struct{ name, fields string }

// info describes the sidecar as one standalone server, which is how clients must treat it.
func info(c *Client, r *gate.Request) error {
	facts := factsOf(c)
	uptime := int(time.Since(c.sidecar.Started).Seconds())
	var shown []string
	for _, s := range []section{
		{"Server", fmt.Sprintf("redis_version:%s\nredis_mode:standalone\nprocess_id:%d\nuptime_in_seconds:%d\n", facts.Version, os.Getpid(), uptime)},
		{"Clients", fmt.Sprintf("connected_clients:%d\nmaxclients:%d\n", c.sidecar.Count(), c.Snapshot.MaxClients)},
		{"Memory", "maxmemory_policy:" + facts.EvictionPolicy + "\n"},
		{"Persistence", "loading:0\n"},
		{"Replication", "role:master\n"},
		{"Cluster", "cluster_enabled:0\n"},
		{"Atomgate", ownFields(c)},
	} {
		if s.isAmong(r.Args[1:]) {
			shown = append(shown, "# "+s.name+"\n"+s.fields)
		}
	}
	c.Out.Verbatim(strings.ReplaceAll(strings.Join(shown, "\n"), "\n", "\r\n"))
	return nil
}

func (s section) isAmong(asked [][]byte) bool {
	return len(asked) == 0 || slices.ContainsFunc(asked, func(arg []byte) bool {
		return catalog.Is(arg, s.name) || catalog.Is(arg, "all") || catalog.Is(arg, "default") || catalog.Is(arg, "everything")
	})
}

func ownFields(c *Client) string {
	cfg := c.Snapshot.Config
	masters := c.Upstream.Masters()
	kind := "single"
	switch {
	case c.Snapshot.Embedded():
		kind = "embedded"
	case cfg.Upstream.Sentinel.Master != "":
		kind = "sentinel"
	case c.Upstream.Cluster():
		kind = "cluster"
	}
	state := "up"
	if c.Upstream.Ready() != nil {
		state = "down"
	} else if slices.ContainsFunc(masters, func(m upstream.Master) bool { return m.Problem != "" }) {
		state = "degraded"
	}
	timing := "redis_time"
	if slices.ContainsFunc(masters, func(m upstream.Master) bool { return m.RoundTrips }) {
		timing = "round_trip"
	}
	audit := 0
	if cfg.Source.Audit {
		audit = 1
	}
	return fmt.Sprintf("atomgate_version:%s\nupstream:%s\nupstream_state:%s\nupstream_masters:%d\nbudget_timing:%s\naudit:%d\n",
		version.String(), kind, state, len(masters), timing, audit)
}

package proxy

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

func (c *client) facts() *upstream.Facts {
	return cmp.Or(c.view.facts, &upstream.Facts{Version: "unknown", EvictionPolicy: "unknown"})
}

// info describes the sidecar as one standalone server, which is how clients must treat it.
func (c *client) info(w *resp.Writer, args [][]byte) error {
	s, cfg, facts := c.server, c.view.cfg, c.facts()
	kind, state, timing, audit := "single", "up", "redis_time", 0
	switch {
	case c.view.embedded():
		kind = "embedded"
	case cfg.Upstream.Sentinel.Master != "":
		kind = "sentinel"
	case s.up.Cluster():
		kind = "cluster"
	}
	masters := s.up.Masters()
	if s.up.Ready() != nil {
		state = "down"
	} else if slices.ContainsFunc(masters, func(m upstream.Master) bool { return m.Problem != "" }) {
		state = "degraded"
	}
	if slices.ContainsFunc(masters, func(m upstream.Master) bool { return m.RoundTrips }) {
		timing = "round_trip"
	}
	if cfg.Source.Audit {
		audit = 1
	}

	var sections []string
	for _, section := range [][2]string{
		{"Server", fmt.Sprintf("redis_version:%s\nredis_mode:standalone\nprocess_id:%d\nuptime_in_seconds:%d\n",
			facts.Version, os.Getpid(), int(time.Since(s.started).Seconds()))},
		{"Clients", fmt.Sprintf("connected_clients:%d\nmaxclients:%d\n", s.listener.count(), cfg.Limits.MaxClients)},
		{"Memory", "maxmemory_policy:" + facts.EvictionPolicy + "\n"},
		{"Persistence", "loading:0\n"},
		{"Replication", "role:master\n"},
		{"Cluster", "cluster_enabled:0\n"},
		{"Atomgate", fmt.Sprintf("atomgate_version:%s\nupstream:%s\nupstream_state:%s\nupstream_masters:%d\nbudget_timing:%s\naudit:%d\n",
			version.String(), kind, state, len(masters), timing, audit)},
	} {
		if len(args) == 1 || slices.ContainsFunc(args[1:], func(arg []byte) bool {
			return catalog.Is(arg, section[0]) || catalog.Is(arg, "all") || catalog.Is(arg, "default") || catalog.Is(arg, "everything")
		}) {
			sections = append(sections, "# "+section[0]+"\n"+section[1])
		}
	}
	w.Verbatim(strings.ReplaceAll(strings.Join(sections, "\n"), "\n", "\r\n"))
	return nil
}

package isolation

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/soak"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	goroutines  = "go_goroutines"
	descriptors = "process_open_fds"
	collections = "go_gc_duration_seconds_count"
)

// process is a sidecar whose memory, goroutines and descriptors are its own, and its Redis.
type process struct {
	*launch.Sidecar
	t      *testing.T
	server *launch.Server
	direct *testredis.Client
}

func startProcess(t *testing.T, binary string, memory int) process {
	t.Helper()
	server := testredis.Server(t)
	config := filepath.Join(t.TempDir(), "atomgate.yaml")
	yaml := fmt.Appendf(nil, "upstream: {url: %q, timeout: %dms}\nlimits: {memory: %d}", server.URL(), patient.Milliseconds(), memory)
	testredis.Must(t, os.WriteFile(config, yaml, 0o600))
	sidecar := testgate.StartProcess(t, launch.SidecarCommand(binary, nil, "--config", config))
	return process{sidecar, t, server, testredis.Dial(t, server.Addr())}
}

func (p process) dial(count int) (clients []*testredis.Client) {
	for range count {
		clients = append(clients, testredis.Dial(p.t, p.Addr()))
	}
	return clients
}

// metric returns 0 for a series that is missing, as those of the process are on some systems.
func (p process) metric(series string) int {
	p.t.Helper()
	_, body, err := p.Get("/metrics")
	testredis.Must(p.t, err)
	_, rest, found := strings.Cut(body, "\n"+series+" ")
	if !found {
		return 0
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	testredis.Must(p.t, err)
	return int(value)
}

func (p process) awaitAtMost(most int, series string) {
	p.t.Helper()
	got := 0
	defer func() {
		if got > most {
			p.t.Logf("%s stays at %d", series, got)
		}
	}()
	testredis.Eventually(p.t, fmt.Sprint(series, " to fall to ", most), func() bool {
		got = p.metric(series)
		return got <= most
	})
}

// ATOMGATE_SOAK_SEED sets the seed, and ATOMGATE_SOAK_VISITS how often each client is replaced by a new one.
func TestSidecarComesToRestAfterASoak(t *testing.T) {
	t.Parallel()
	testredis.NeedServer(t)
	p := startProcess(t, testgate.Build(t), soak.MemoryLimit)
	// An idle sidecar has served a client before.
	_, err := soak.Load{}.Run(t.Context(), p.Addr())
	testredis.Must(t, err)
	p.awaitAtMost(0, openClients)
	idleGoroutines := p.metric(goroutines)
	idleDescriptors := p.metric(descriptors)

	load := soak.Load{
		Seed:    testredis.Setting(t, "ATOMGATE_SOAK_SEED", "1"),
		Clients: 250,
		Visits:  int(testredis.Setting(t, "ATOMGATE_SOAK_VISITS", "2")),
	}
	tally, err := load.Run(t.Context(), p.Addr())
	t.Logf("%+v: %+v", load, tally)
	testredis.Must(t, err)
	if tally.Replies == 0 {
		t.Error("no visitor was served")
	}

	for _, series := range []string{openClients, memoryUsed, "atomgate_lock_waiters", "atomgate_lane_depth"} {
		p.awaitAtMost(0, series)
	}
	testredis.AwaitBlocked(t, p.server, 0)
	p.direct.Await(t, "[]", "PUBSUB", "CHANNELS", "news:*")

	awaitIdleLinks(t, p.direct)
	p.awaitAtMost(idleGoroutines, goroutines)
	p.awaitAtMost(idleDescriptors, descriptors)
	if tracking := statistic(t, p.direct, "tracking_clients"); tracking > 0 {
		t.Errorf("Redis still tracks for %d links", tracking)
	}
}

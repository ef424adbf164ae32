// Package upstream gets calls to Redis and their replies back, at most once and in order.
//
// A Batch is split by master into groups. A group that can do no harm to others joins theirs in a
// lane, which merges their script calls and writes them to its trunk; any other borrows a link for
// itself. Only what surely did not run is tried again. A Lease or Stream is a link that a client keeps.
//
// Below it, topology finds the masters, master watches each, link has the connections and endpoint dials them.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/socket"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

// Upstream is the Redis behind the sidecar: one server, a Sentinel group or a cluster.
type Upstream struct {
	// DropIn is the setting, under which clients are not told the addresses of nodes.
	DropIn   atomic.Bool
	Topology *topology.Topology

	common  master.Common
	metrics *metrics.Metrics
	stop    context.CancelFunc

	// keysApart is set for a server that looks single and yet refuses keys of different slots.
	keysApart atomic.Bool
	highestDB atomic.Int64
	facts     atomic.Pointer[Facts]

	mu    sync.Mutex
	lanes map[laneKey]*lane

	followUps followUps
}

// New returns an upstream that has not been dialled.
func New(target *endpoint.Target, log *slog.Logger, m *metrics.Metrics, buffers *memory.Limiter, descriptors *socket.Descriptors) *Upstream {
	running, stop := context.WithCancel(context.Background())
	u := &Upstream{metrics: m, stop: stop, lanes: map[laneKey]*lane{}}
	u.followUps.spans = map[link.Mode]*span{}
	u.common = master.Common{
		Dialer:  link.Dialer{Target: target, Log: log, Memory: buffers.Open(nil), Descriptors: descriptors, Running: running},
		Metrics: m, LookAgain: wake.NewSignal(), LearnAgain: wake.NewSignal(),
	}
	u.Topology = topology.New(&u.common)
	return u
}

// Start makes a first attempt to reach Redis, and keeps trying until Close.
// The natives are used where a master has them, and allows them on keys like sampleKey.
func (u *Upstream) Start(natives []*call.Native, sampleKey string) {
	if u.common.Target.Settings.InsecureSkipVerify {
		u.common.Log.Warn("upstream.insecure_skip_verify is set: Redis's certificate is not checked, so anyone on the way can pose as Redis")
	}
	u.common.Natives = natives
	u.common.SampleKey = sampleKey
	u.Topology.Start()
	u.learn()
	u.Go(u.keepLearning)
}

// Go runs a task of calls that nobody waits for. Close does.
func (u *Upstream) Go(task func()) { u.common.Tasks.Go(task) }

// Interrupt ends every call in progress, and fails later ones at once.
func (u *Upstream) Interrupt() { u.stop() }

// Close waits for all goroutines. No call may be started during it.
func (u *Upstream) Close() {
	u.stop()
	u.common.Tasks.Wait()
}

// Timeout is upstream.timeout.
func (u *Upstream) Timeout() time.Duration { return u.common.Target.Timeout }

// IsLogin is the endpoint.Target's.
func (u *Upstream) IsLogin(username, password []byte) (is, secret bool) {
	return u.common.Target.IsLogin(username, password)
}

// FirstMode is the mode that clients start in.
func (u *Upstream) FirstMode() link.Mode { return link.Mode{DB: u.common.Target.DB} }

// Cluster reports whether the upstream is known to be a cluster.
func (u *Upstream) Cluster() bool { return u.Topology.Map().IsCluster() }

// Owner names the master that serves key, or that keyless commands go to. It is "" if there is none.
func (u *Upstream) Owner(key []byte) string {
	if m := u.Topology.Map().OwnerOf(key); m != nil {
		return m.Addr
	}
	return ""
}

// Now returns the time on the server that holds key, as of its last probe. It waits for a new server's first.
func (u *Upstream) Now(key []byte) time.Time {
	if m := u.Topology.Map().OwnerOf(key); m != nil {
		m.AwaitProbe()
		return m.Now()
	}
	return time.Now()
}

// Master is the state of one master.
type Master struct {
	Addr string
	// Problem is "" for a master that serves.
	Problem string
	// RoundTrips is set when it refuses TIME, so that calls are timed from the sidecar.
	RoundTrips bool
	// Replica is set when the address leads to one.
	Replica bool
}

// Masters lists the masters in the order of their slots.
func (u *Upstream) Masters() []Master {
	var states []Master
	for _, m := range u.Topology.Map().Masters() {
		state := Master{Addr: m.Addr, Problem: m.Busy(), RoundTrips: m.TimeRefused.Load(), Replica: m.IsReplica()}
		if err := m.Usable(); err != nil {
			state.Problem = endpoint.Plain(err)
		}
		states = append(states, state)
	}
	return states
}

// Ready says why no command can be served. One dead shard is not enough: the others still serve.
func (u *Upstream) Ready() error {
	if u.facts.Load() != nil && slices.ContainsFunc(u.Masters(), func(m Master) bool { return m.Problem == "" }) {
		return nil
	}
	return errors.New(u.Trouble())
}

// Shortfalls words what an upstream that is Ready cannot serve, for lack of some command.
func (u *Upstream) Shortfalls() (all []string) {
	if facts := u.facts.Load(); facts != nil && !facts.HasTable() {
		all = append(all, withoutTable)
	}
	for _, m := range u.Topology.Map().Masters() {
		all = append(all, m.Shortfalls()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// RefusesRESP3 reports whether any master is known to speak only RESP2.
func (u *Upstream) RefusesRESP3() bool {
	return slices.ContainsFunc(u.Topology.Map().Masters(), func(m *master.Master) bool { return m.RESP3Refused.Load() })
}

// Trouble words what keeps the upstream from being Ready.
func (u *Upstream) Trouble() string {
	problem := "it has not answered yet"
	if err := u.Topology.Health.Err(); err != nil {
		problem = endpoint.Plain(err)
	}
	for _, m := range u.Masters() {
		problem = cmp.Or(m.Problem, problem)
	}
	return u.forClients("Redis cannot be reached (" + problem + ")")
}

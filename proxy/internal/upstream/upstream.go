// Package upstream gets calls to Redis and their replies back, at most once and in order.
//
// go-redis reads the URL, dials (TLS included), asks the sentinels and maps the
// cluster. Calls then travel as bytes over those links. A Batch is split by node
// into groups. A small group joins other clients' in a lane, which merges their
// script calls and writes them to its trunk; one that could hold up or break a
// trunk borrows a link for itself. Only what surely did not run is tried again.
// A Session or Stream is a link that a client keeps.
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
)

// Upstream is the Redis behind the sidecar: one server, a Sentinel group or a cluster.
type Upstream struct {
	// DropIn is the setting, which tells the lane that most calls will need.
	DropIn atomic.Bool
	// Natives may be set before Start, with SampleKey, a key like those that they will use.
	Natives   []*call.Native
	SampleKey string

	target  *Target
	log     *slog.Logger
	metrics *metrics.Metrics
	// memory is the account of the links' buffers.
	memory      *memory.Account
	descriptors *socket.Descriptors

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	masters atomic.Pointer[topology]
	// layout ends when a slot or a master changes.
	layout          epoch
	discoveryHealth health
	lookAgain       signal
	// unknownMember is set by a redirect to an address that is not a known member.
	unknownMember atomic.Bool
	// keysApart is set for a server that looks single and yet refuses keys of different slots.
	keysApart atomic.Bool
	highestDB atomic.Int64

	facts      atomic.Pointer[Facts]
	learnAgain signal

	mu    sync.Mutex
	nodes map[string]*node
}

// New returns an upstream that has not been dialled.
func New(target *Target, log *slog.Logger, m *metrics.Metrics, buffers *memory.Limiter, descriptors *socket.Descriptors) *Upstream {
	u := &Upstream{
		target: target, log: log, metrics: m, memory: buffers.Open(nil), descriptors: descriptors,
		lookAgain: newSignal(), learnAgain: newSignal(), nodes: map[string]*node{},
	}
	u.ctx, u.stop = context.WithCancel(context.Background())
	u.layout.renew(u.ctx)
	return u
}

// Start makes a first attempt to reach Redis, and keeps trying until Close.
func (u *Upstream) Start() {
	if u.target.cfg.Upstream.InsecureSkipVerify {
		u.log.Warn("upstream.insecure_skip_verify is set: Redis's certificate is not checked, so anyone on the way can pose as Redis")
	}
	d := newDiscovery(u)
	d.look()
	u.learn()
	u.tasks.Go(d.run)
	u.tasks.Go(u.keepLearning)
}

// Interrupt ends every call in progress, and fails later ones at once.
func (u *Upstream) Interrupt() { u.stop() }

// Close waits for all goroutines. No call may be started during it.
func (u *Upstream) Close() {
	u.stop()
	u.tasks.Wait()
}

// Timeout is upstream.timeout.
func (u *Upstream) Timeout() time.Duration { return u.target.timeout }

// Cluster reports whether the upstream is known to be a cluster.
func (u *Upstream) Cluster() bool {
	t := u.masters.Load()
	return t != nil && t.slots != nil
}

// Now returns the time on the server that holds key, as of its last probe. It waits for a new server's first.
func (u *Upstream) Now(key []byte) time.Time {
	masters := u.masters.Load()
	if n := masters.owner(masters.slotOf(key), ""); n != nil {
		<-n.known.Done()
		return time.Now().Add(time.Duration(n.clockAhead.Load()))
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
	var masters []Master
	if t := u.masters.Load(); t != nil {
		for _, n := range t.nodes {
			m := Master{Addr: n.addr, RoundTrips: n.timeRefused.Load(), Replica: n.replica.Load() != nil}
			if err := n.usable(); err != nil {
				m.Problem = plain(err)
			} else if busy := n.busy.Load(); busy != nil {
				m.Problem = *busy
			}
			masters = append(masters, m)
		}
	}
	return masters
}

// Ready says why no command can be served. One dead shard is not enough: the others still serve.
func (u *Upstream) Ready() error {
	if u.facts.Load() != nil && slices.ContainsFunc(u.Masters(), func(m Master) bool { return m.Problem == "" }) {
		return nil
	}
	return errors.New(u.Trouble())
}

// Trouble words what keeps the upstream from being Ready.
func (u *Upstream) Trouble() string {
	problem := "it has not answered yet"
	if o := u.discoveryHealth.Load(); o != nil {
		problem = plain(o.cause)
	}
	for _, m := range u.Masters() {
		problem = cmp.Or(m.Problem, problem)
	}
	return u.forClients("Redis cannot be reached (" + problem + ")")
}

// Package topology finds the masters, through go-redis: one server, a cluster's, or the one that the sentinels name.
package topology

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

// redirectMemory is how long a node that owns no slot is kept after a redirect to it.
const redirectMemory = 10 * time.Second

// ErrNoOwner is why a call has nowhere to go.
var ErrNoOwner = errors.New("no master serves this key")

// Topology is the masters as they change.
type Topology struct {
	// Health has an outage while the masters cannot be found.
	Health master.Health

	common  *master.Common
	current atomic.Pointer[Map]
	layout  wake.Epoch
	// unknownMember is set by a redirect to an address that is not a known member.
	unknownMember atomic.Bool

	mu    sync.Mutex
	nodes map[string]*node
}

// node is a master, with the time when a redirect last named it, which keeps one that owns no slot yet.
type node struct {
	*master.Master
	redirected time.Time
}

func (n *node) latelyRedirected() bool { return time.Since(n.redirected) <= redirectMemory }

// New returns a topology that has not looked yet.
func New(common *master.Common) *Topology {
	t := &Topology{common: common, nodes: map[string]*node{}}
	t.layout.Renew(common.Running)
	return t
}

// Start looks once, and goes on looking in the background.
func (t *Topology) Start() {
	d := newDiscovery(t)
	d.look()
	t.common.Tasks.Go(d.run)
}

// Map is nil until masters have been found.
func (t *Topology) Map() *Map { return t.current.Load() }

// Layout ends when a slot or a master changes.
func (t *Topology) Layout() context.Context { return t.layout.Context() }

// Redirected returns the master that a redirect from another names, if it belongs to the cluster.
func (t *Topology) Redirected(to string, from *master.Master) *master.Master {
	t.mu.Lock()
	defer t.mu.Unlock()
	addr := t.Map().members.named(to, from.Addr)
	if addr == "" {
		t.unknownMember.Store(true)
		return nil
	}
	n := t.nodeAt(addr)
	n.redirected = time.Now()
	return n.Master
}

// RedirectAdvice says why a reply, if it is a redirect, may have led nowhere.
func RedirectAdvice(reply resp.Raw) string {
	words := strings.Fields(string(reply.Text()))
	isRedirect := len(words) == 3 && (words[0] == "MOVED" || words[0] == "ASK")
	if isRedirect && lacksHost(bracketed(words[2])) {
		return ", which names no host; see its cluster-preferred-endpoint-type"
	}
	return ""
}

// keepRedirected adds the members that redirects have lately led to, which CLUSTER SLOTS does not list until they own a slot.
func (t *Topology) keepRedirected(found members) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for addr, n := range t.nodes {
		if _, listed := found[addr]; !listed && n.latelyRedirected() {
			found[addr] = t.Map().members[addr]
		}
	}
}

func (t *Topology) nodeAt(addr string) *node {
	if t.nodes[addr] == nil {
		t.nodes[addr] = &node{Master: master.New(t.common, addr)}
	}
	return t.nodes[addr]
}

// install makes next current with masters at addrs, and retires the nodes that are masters no more.
func (t *Topology) install(next *Map, addrs ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, addr := range addrs {
		next.masters = append(next.masters, t.nodeAt(addr).Master)
	}
	next.numberShards(t.Map())
	switch before := t.current.Swap(next); {
	case before == nil:
	case !slices.Equal(before.masters, next.masters):
		t.common.Log.Info("the masters changed", "masters", addrs)
		t.layout.Renew(t.common.Running)
	case before.slots != nil && next.slots != nil && *before.slots != *next.slots:
		t.layout.Renew(t.common.Running)
	}
	for addr, n := range t.nodes {
		if !slices.Contains(addrs, addr) && !n.latelyRedirected() {
			n.Retire()
			delete(t.nodes, addr)
		}
	}
}

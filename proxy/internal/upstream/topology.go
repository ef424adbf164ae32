package upstream

import (
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
)

// redirectMemory is how long a node that owns no slot is kept after a redirect to it.
const redirectMemory = 10 * time.Second

// topology is where the masters are. It does not change once stored; nil means not yet known.
type topology struct {
	// nodes are in the order of their first slots.
	nodes []*node
	// slots and members are nil for a single server. A slot holds an index into nodes, plus 1.
	slots   *[keyslot.Count]uint16
	members members
}

func (t *topology) slotOf(key []byte) int {
	switch {
	case t == nil || t.slots == nil:
		return 0
	case key == nil:
		return anySlot
	}
	return keyslot.Of(key)
}

// owner returns the master at addr if that is given, or else that of a slot.
func (t *topology) owner(slot int, addr string) *node {
	switch {
	case t == nil:
		return nil
	case t.slots == nil:
		return t.nodes[0]
	case addr == "" && slot != anySlot:
		if at := t.slots[slot]; at > 0 {
			return t.nodes[at-1]
		}
		return nil
	}
	for _, n := range t.nodes {
		if n.addr == addr || (addr == "" && n.health.Load() == nil) {
			return n
		}
	}
	if addr == "" {
		return t.nodes[0]
	}
	return nil
}

// member returns the node that a redirect from another names, if it belongs to the cluster.
func (u *Upstream) member(redirect string, from *node) *node {
	u.mu.Lock()
	defer u.mu.Unlock()
	addr := u.masters.Load().members.named(redirect, from.addr)
	if addr == "" {
		u.unknownMember.Store(true)
		return nil
	}
	n := u.nodeAt(addr)
	n.redirected.Store(time.Now().UnixNano())
	return n
}

// redirectAdvice says why a reply, if it is a redirect, may have led nowhere.
func redirectAdvice(reply resp.Raw) string {
	words := strings.Fields(string(reply.Text()))
	isRedirect := len(words) == 3 && (words[0] == "MOVED" || words[0] == "ASK")
	if isRedirect && lacksHost(bracketed(words[2])) {
		return ", which names no host; see its cluster-preferred-endpoint-type"
	}
	return ""
}

// keepRedirected adds the members that redirects have lately led to, which CLUSTER SLOTS does not list until they own a slot.
func (u *Upstream) keepRedirected(found members) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for addr, n := range u.nodes {
		if _, listed := found[addr]; !listed && n.latelyRedirected() {
			found[addr] = u.masters.Load().members[addr]
		}
	}
}

func (n *node) latelyRedirected() bool {
	return time.Since(time.Unix(0, n.redirected.Load())) <= redirectMemory
}

func (u *Upstream) nodeAt(addr string) *node {
	if u.nodes[addr] == nil {
		u.nodes[addr] = u.newNode(addr)
	}
	return u.nodes[addr]
}

// install makes t current with masters at addrs, and retires the nodes that are masters no more.
func (u *Upstream) install(t *topology, addrs ...string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, addr := range addrs {
		t.nodes = append(t.nodes, u.nodeAt(addr))
	}
	switch before := u.masters.Swap(t); {
	case before == nil:
	case !slices.Equal(before.nodes, t.nodes):
		u.log.Info("the masters changed", "masters", addrs)
		u.layout.renew(u.ctx)
	case before.slots != nil && t.slots != nil && *before.slots != *t.slots:
		u.layout.renew(u.ctx)
	}
	for addr, n := range u.nodes {
		if !slices.Contains(addrs, addr) && !n.latelyRedirected() {
			n.retire()
			delete(u.nodes, addr)
		}
	}
}

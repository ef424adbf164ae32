package upstream

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/keyslot"
)

// redirectMemory is how long a node that owns no slot is kept after a redirect to it.
const redirectMemory = 10 * time.Second

// topology is where the masters are. It does not change once stored; nil means not yet known.
type topology struct {
	// nodes are in the order of their first slots.
	nodes []*node
	// slots and members are nil for a single server. A slot holds an index into nodes, plus 1.
	slots   *[keyslot.Count]uint16
	members map[string]bool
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
func (u *Upstream) member(addr string, from *node) *node {
	addr = joinAddr(addr, from.addr)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.nodes[addr] == nil && !u.masters.Load().members[addr] {
		u.unknownMember.Store(true)
		return nil
	}
	n := u.nodeAt(addr)
	n.redirected.Store(time.Now().UnixNano())
	return n
}

// joinAddr makes a dialable address of one as Redis writes it: IPv6 without
// brackets, and without a host when that is the same as the speaker's.
func joinAddr(addr, speaker string) string {
	colon := strings.LastIndexByte(addr, ':')
	speakerHost, _, _ := net.SplitHostPort(speaker)
	return net.JoinHostPort(cmp.Or(strings.Trim(addr[:max(colon, 0)], "[]?"), speakerHost), addr[colon+1:])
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
		if !slices.Contains(addrs, addr) && time.Since(time.Unix(0, n.redirected.Load())) > redirectMemory {
			n.retire()
			delete(u.nodes, addr)
		}
	}
}

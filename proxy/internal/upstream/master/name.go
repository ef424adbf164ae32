package master

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

const (
	resolveEvery = 2 * time.Second
	// lookups is how many answers in a row must lack an address, since a name with several may give only some each time.
	lookups = 8
)

// name keeps all links of a master on one address of its host name. Only the probe dials the name itself.
type name struct {
	// pin is nil for a master that has no name, or has not been reached.
	pin atomic.Pointer[netip.AddrPort]
	// unpinned is set when the probe's next link is to go by the name.
	unpinned   atomic.Bool
	resolveNow wake.Signal
}

// pinned returns the address to dial, or "" for the master's own.
func (n *name) pinned() string {
	if pin := n.pin.Load(); pin != nil {
		return pin.String()
	}
	return ""
}

// Connect opens a bare connection to the server that the links lead to.
func (m *Master) Connect(ctx context.Context, network, _ string) (net.Conn, error) {
	if at := m.pinned(); at != "" {
		return m.common.Target.DialAt(ctx, m.Addr, at)
	}
	return m.common.Target.Dial(ctx, network, m.Addr)
}

// followName sends the probe by the name once that no longer leads to the address in use.
func (m *Master) followName() {
	for m.ctx.Err() == nil {
		wake.Sleep(m.ctx, 2*HurriedEvery)
		m.resolveNow.Wait(m.ctx, resolveEvery)
		if pin := m.pin.Load(); pin != nil && m.hasLeft(pin.Addr()) && !m.unpinned.Swap(true) {
			m.restartProbe()
		}
	}
}

// hasLeft is false while the name cannot be resolved: the server may well be there.
func (m *Master) hasLeft(ip netip.Addr) bool {
	for range lookups {
		found, err := net.DefaultResolver.LookupNetIP(m.ctx, "ip", endpoint.HostOf(m.Addr))
		if err != nil || slices.ContainsFunc(found, func(other netip.Addr) bool { return other.Unmap() == ip }) {
			return false
		}
	}
	return true
}

// adopt makes the server of a new probe link the master's. If that is another than before, all links move to it together.
func (m *Master) adopt(l *link.Link) {
	before := m.pin.Load()
	var moved bool
	_, err := netip.ParseAddrPort(m.Addr)
	if tcp, ok := l.RemoteAddr().(*net.TCPAddr); ok && err != nil {
		now := netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
		sameProcess := l.RunID != "" && l.RunID == m.RunID()
		moved = before != nil && *before != now && !sameProcess
		m.pin.Store(&now)
	}
	m.unpinned.Store(false)
	if moved {
		m.common.Log.Warn("the upstream's name leads to another server, so all connections move there", "node", m.Addr, "from", before.String(), "to", m.pinned())
	}
	if moved || m.isOtherProcess(l) {
		m.endLife()
		m.common.LearnAgain.Raise()
	}
	if l.RunID != "" {
		m.runID.Store(&l.RunID)
	}
}

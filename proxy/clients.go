package proxy

import (
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/dispatch"
	"github.com/atomgate/atomgate/proxy/internal/local"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/session"
	"github.com/atomgate/atomgate/proxy/internal/socket"
	"github.com/atomgate/atomgate/proxy/internal/stats"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
	"github.com/atomgate/atomgate/proxy/internal/waiters"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// clients puts a dispatcher on each connection, and knows them all.
type clients struct {
	services    *conn.Services
	buffers     *memory.Limiter
	descriptors *socket.Descriptors
	sidecar     session.Sidecar

	mu      sync.Mutex
	open    map[*wire.Conn]*conn.Conn
	inView  map[topology.View]int
	lastID  int64
	stopped bool
	// gone is closed when the last has left, after stop.
	gone chan struct{}
}

func newClients(s *Server, room *waiters.Room) *clients {
	cs := &clients{
		services: &s.services, buffers: s.buffers, descriptors: s.descriptors,
		open: map[*wire.Conn]*conn.Conn{}, inView: map[topology.View]int{}, gone: make(chan struct{}),
	}
	cs.sidecar = session.Sidecar{Started: time.Now(), Room: room, Info: stats.NewSource(s.services.Upstream), RunLocal: local.Run, Clients: cs.all, Count: cs.countIn}
	return cs
}

func (cs *clients) add(accepted net.Conn, view topology.View) *wire.Conn {
	snapshot := cs.services.Current()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.open) >= snapshot.MaxClients || cs.descriptors.Free() <= 0 {
		cs.services.Metrics.ClientsDropped.WithLabelValues("max_clients").Inc()
		turnAway(accepted, snapshot.TLS)
		return nil
	}
	cs.lastID++
	client := wire.NewConn(accepted, snapshot.TLS, cs.buffers)
	c := conn.New(cs.services, snapshot, client, cs.lastID)
	c.Sender.View = view
	client.Peer = dispatch.New(session.New(c, &cs.sidecar))
	cs.open[client] = c
	cs.inView[view]++
	cs.descriptors.Add(1)
	cs.services.Metrics.Clients.Inc()
	return client
}

// turnAway spends nothing on the client, so one that expects TLS is only closed.
func turnAway(accepted net.Conn, secure *tls.Config) {
	if secure == nil {
		_, _ = accepted.Write(resp.Error(errs.Bad("max number of clients reached").Error()))
	}
	_ = accepted.Close()
}

func (cs *clients) remove(client *wire.Conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.inView[cs.open[client].Sender.View]--
	delete(cs.open, client)
	cs.descriptors.Add(-1)
	cs.services.Metrics.Clients.Dec()
	if cs.stopped && len(cs.open) == 0 {
		close(cs.gone)
	}
}

func (cs *clients) count() int { return cs.countIn(topology.View{}) }

func (cs *clients) countIn(view topology.View) int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if view.Whole() {
		return len(cs.open)
	}
	return cs.inView[view]
}

// all lists the clients in the order they came.
func (cs *clients) all() []*conn.Conn {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.SortedFunc(maps.Values(cs.open), func(a, b *conn.Conn) int { return int(a.ID - b.ID) })
}

// stop lets each client go once it has been answered. No more may be added.
func (cs *clients) stop() <-chan struct{} {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.stopped = true
	if len(cs.open) == 0 {
		close(cs.gone)
	}
	for _, c := range cs.open {
		c.Wire.Stop()
	}
	return cs.gone
}

func (cs *clients) cut() {
	for _, c := range cs.all() {
		c.Wire.Cut()
	}
}

package proxy

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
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
	"github.com/atomgate/atomgate/proxy/internal/waiters"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// listener puts a dispatcher on each connection, and knows every client.
type listener struct {
	net.Listener
	services    *conn.Services
	buffers     *memory.Limiter
	descriptors *socket.Descriptors
	sidecar     session.Sidecar

	mu      sync.Mutex
	clients map[*wire.Conn]*conn.Conn
	lastID  int64
	stopped bool
	// gone is closed when the listener has stopped and its last client has left.
	gone chan struct{}
}

func newListener(inner net.Listener, s *Server, room *waiters.Room) *listener {
	l := &listener{
		Listener: inner, services: &s.services, buffers: s.buffers, descriptors: s.descriptors,
		clients: map[*wire.Conn]*conn.Conn{}, gone: make(chan struct{}),
	}
	l.sidecar = session.Sidecar{Started: time.Now(), Room: room, Info: stats.NewSource(s.services.Upstream), RunLocal: local.Run, Clients: l.all, Count: l.count}
	return l
}

func listen(addr string) (net.Listener, error) {
	network := "tcp"
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, addr = "unix", path
		removeDeadSocket(path)
	}
	return net.Listen(network, addr)
}

// removeDeadSocket clears what a killed sidecar left behind, and nothing else.
func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if live, err := net.Dial("unix", path); err == nil {
		_ = live.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

func (l *listener) serve() { wire.Serve(l, l.remove) }

// Accept implements net.Listener.
func (l *listener) Accept() (net.Conn, error) {
	for warned := false; ; {
		accepted, err := l.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			<-l.gone // wire.Serve would now close every connection, answered or not.
			return nil, err
		case err != nil: // Out of file descriptors, most likely; wire.Serve would spin.
			if !warned {
				l.services.Log.Warn("cannot accept a client", "cause", err)
			}
			warned = true
			time.Sleep(100 * time.Millisecond)
		default:
			if client := l.add(accepted); client != nil {
				return client, nil
			}
		}
	}
}

func (l *listener) add(accepted net.Conn) *wire.Conn {
	snapshot := l.services.Current()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		_ = accepted.Close()
		return nil
	}
	if len(l.clients) >= snapshot.MaxClients || l.descriptors.Free() <= 0 {
		l.services.Metrics.ClientsDropped.WithLabelValues("max_clients").Inc()
		turnAway(accepted, snapshot.TLS)
		return nil
	}
	l.lastID++
	client := wire.NewConn(accepted, snapshot.TLS, l.buffers)
	c := conn.New(l.services, snapshot, client, l.lastID)
	client.Peer = dispatch.New(session.New(c, &l.sidecar))
	l.clients[client] = c
	l.descriptors.Add(1)
	l.services.Metrics.Clients.Inc()
	return client
}

// turnAway spends nothing on the client, so one that expects TLS is only closed.
func turnAway(accepted net.Conn, secure *tls.Config) {
	if secure == nil {
		_, _ = accepted.Write(resp.Error(errs.Bad("max number of clients reached").Error()))
	}
	_ = accepted.Close()
}

func (l *listener) remove(client *wire.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.clients, client)
	l.descriptors.Add(-1)
	l.services.Metrics.Clients.Dec()
	if l.stopped && len(l.clients) == 0 {
		close(l.gone)
	}
}

func (l *listener) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.clients)
}

// all lists the clients in the order they came.
func (l *listener) all() []*conn.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(maps.Values(l.clients), func(a, b *conn.Conn) int { return int(a.ID - b.ID) })
}

// stop ends accepting, and lets each client go once it has been answered.
func (l *listener) stop() <-chan struct{} {
	_ = l.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	if len(l.clients) == 0 {
		close(l.gone)
	}
	for _, c := range l.clients {
		c.Wire.Stop()
	}
	return l.gone
}

func (l *listener) cut() {
	for _, c := range l.all() {
		c.Wire.Cut()
	}
}

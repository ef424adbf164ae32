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

	"github.com/tidwall/redcon"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// listener gives redcon guarded connections, and knows every client.
type listener struct {
	net.Listener
	server *Server

	mu      sync.Mutex
	clients map[int64]*client
	lastID  int64
	stopped bool
	// gone is closed when the listener has stopped and its last client has left.
	gone chan struct{}
}

func listen(server *Server, addr string) (*listener, error) {
	network := "tcp"
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, addr = "unix", path
		removeDeadSocket(path)
	}
	inner, err := net.Listen(network, addr)
	return &listener{Listener: inner, server: server, clients: map[int64]*client{}, gone: make(chan struct{})}, err
}

// removeDeadSocket clears what a killed sidecar left behind, and nothing else.
func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := net.Dial("unix", path); err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

func clientOf(conn redcon.Conn) *client { return conn.NetConn().(*wire.Guard).Peer.(*client) }

func (l *listener) serve() {
	// Serve returns nil once Accept reports a closed listener, and on nothing else.
	_ = redcon.Serve(l,
		func(conn redcon.Conn, command redcon.Command) { clientOf(conn).Handle(command) },
		nil,
		func(conn redcon.Conn, _ error) { l.remove(clientOf(conn)) })
}

// Accept implements net.Listener.
func (l *listener) Accept() (net.Conn, error) {
	for warned := false; ; {
		conn, err := l.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			<-l.gone // redcon would now close every connection, answered or not.
			return nil, err
		case err != nil: // Out of file descriptors, most likely; redcon would spin.
			if !warned {
				l.server.log.Warn("cannot accept a client", "cause", err)
			}
			warned = true
			time.Sleep(100 * time.Millisecond)
		default:
			if guard := l.add(conn); guard != nil {
				return guard, nil
			}
		}
	}
}

func (l *listener) add(conn net.Conn) *wire.Guard {
	view := l.server.view.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		_ = conn.Close()
		return nil
	}
	if len(l.clients) >= int(view.cfg.Limits.MaxClients) {
		l.server.metrics.ClientsDropped.WithLabelValues("max_clients").Inc()
		turnAway(conn, view.tls)
		return nil
	}
	l.lastID++
	c := newClient(l.server, view, wire.NewGuard(conn, view.tls), l.lastID)
	l.clients[c.id] = c
	l.server.metrics.Clients.Inc()
	return c.guard
}

// turnAway spends nothing on the client, so one that expects TLS is only closed.
func turnAway(conn net.Conn, secure *tls.Config) {
	if secure == nil {
		_, _ = conn.Write(resp.Error(errs.Bad("max number of clients reached").Error()))
	}
	_ = conn.Close()
}

func (l *listener) remove(c *client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.clients, c.id)
	l.server.metrics.Clients.Dec()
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
func (l *listener) all() []*client {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(maps.Values(l.clients), func(a, b *client) int { return int(a.id - b.id) })
}

// stop ends accepting, and lets each client go once it has been answered.
func (l *listener) stop() <-chan struct{} {
	_ = l.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped = true; len(l.clients) == 0 {
		close(l.gone)
	}
	for _, c := range l.clients {
		c.guard.Stop()
	}
	return l.gone
}

func (l *listener) cut() {
	for _, c := range l.all() {
		c.guard.Cut()
	}
}

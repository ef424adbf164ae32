package proxy

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/proxy/internal/socket"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// port is a listener for clients, with the shards that it stands for.
type port struct {
	socket.Listener
	view topology.View
	// left is closed when it has accepted its last client.
	left chan struct{}
}

// ports are the one at listen, and then those of shard_ports.
type ports []*port

func openPorts(cfg *config.Config) (ports, error) {
	first, err := socket.Listen(cfg.Listen, cfg.ReusePort)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for clients (set another address with --listen): %w", err)
	}
	all := ports{{Listener: first, left: make(chan struct{})}}
	host, _, _ := net.SplitHostPort(cfg.Listen)
	shards, _ := units.ParsePorts(cfg.ShardPorts) // Load has checked it.
	for i := range shards.Count {
		next, err := socket.Listen(net.JoinHostPort(host, strconv.Itoa(shards.First+i)), cfg.ReusePort)
		if err != nil {
			all.close()
			return nil, fmt.Errorf("cannot listen on all of shard_ports: %w", err)
		}
		all = append(all, &port{next, topology.View{Place: i, Ports: shards.Count}, make(chan struct{})})
	}
	return all, nil
}

func (ps ports) close() {
	for _, p := range ps {
		_ = p.Close()
	}
}

// leave returns when no more clients will come.
func (ps ports) leave() {
	for _, p := range ps {
		p.Leave()
	}
	for _, p := range ps {
		<-p.left
	}
}

// serve returns when the port has been left and all clients are gone.
func (p *port) serve(clients *clients, log *slog.Logger) {
	wire.Serve(door{p, clients, log}, clients.remove)
}

// door is a port as wire.Serve needs it.
type door struct {
	*port
	clients *clients
	log     *slog.Logger
}

// Accept implements net.Listener.
func (d door) Accept() (net.Conn, error) {
	for warned := false; ; {
		accepted, err := d.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			close(d.left)
			<-d.clients.gone // wire.Serve would now close every connection, answered or not.
			return nil, err
		case err != nil: // Out of file descriptors, most likely; wire.Serve would spin.
			if !warned {
				d.log.Warn("cannot accept a client", "cause", err)
			}
			warned = true
			time.Sleep(100 * time.Millisecond)
		default:
			if client := d.clients.add(accepted, d.view); client != nil {
				return client, nil
			}
		}
	}
}

package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy/internal/admin"
	"github.com/atomgate/atomgate/proxy/internal/admin/status"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/cursors"
	"github.com/atomgate/atomgate/proxy/internal/embedded"
	"github.com/atomgate/atomgate/proxy/internal/fleet"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/socket"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/usage"
	"github.com/atomgate/atomgate/proxy/internal/waiters"
)

// Server is a running sidecar.
type Server struct {
	services conn.Services
	store    *embedded.Store
	// memoryLimit is limits.memory, or its default.
	memoryLimit int64
	buffers     *memory.Limiter
	descriptors *socket.Descriptors

	// settings, snapshot, lastRead and refusal are replaced under reloading. refusal is set if the files of lastRead were refused.
	settings  *settings
	snapshot  atomic.Pointer[conn.Snapshot]
	lastRead  reading
	refusal   atomic.Pointer[error]
	reloads   int
	reloading sync.Mutex
	// trusted is upstream.ca as it was at the start.
	trusted fingerprint

	ports     ports
	clients   *clients
	admin     *http.Server
	adminPort socket.Listener

	// leaving is set when a shutdown begins, which may be before its drain.
	leaving atomic.Bool
	// drain ends services.Draining, and expire services.Expired.
	drain, expire context.CancelFunc
	shutdown      sync.Once
	tasks         sync.WaitGroup
}

// Start listens and serves until Shutdown. An upstream that is down is not an error.
func Start(cfg *config.Config, log *slog.Logger) (*Server, error) {
	seen := readFiles(cfg)
	settings, err := compile(cfg)
	if err != nil {
		return nil, err
	}
	s := &Server{lastRead: seen, trusted: digest(upstreamCA(cfg))}
	if s.ports, err = openPorts(cfg); err != nil {
		return nil, err
	}
	if cfg.Admin != config.AdminOff {
		if s.adminPort, err = socket.Listen(cfg.Admin, cfg.ReusePort); err != nil {
			s.ports.close()
			return nil, fmt.Errorf("cannot listen for metrics (set another address with --admin, or --admin off): %w", err)
		}
	}

	s.startServices(settings, log)
	s.warnOfClients(cfg)
	s.warnOfCommands(settings)
	s.apply(settings)
	room := waiters.NewRoom(&s.services)
	s.clients = newClients(s, room)
	s.services.Metrics.ReportReady(func() bool { return s.ready() == nil })

	// Health checks must not wait for a Redis that hangs.
	if s.adminPort != nil {
		s.serveAdmin(settings)
	}
	s.services.Upstream.Start(commands.Natives(), strings.Replace(cfg.Keys.Layout.Spins, "<id>", "atomgate", 1))
	s.tasks.Go(func() { room.Listen(s.services.Draining) })
	s.tasks.Go(func() { room.Poll(s.services.Draining) })
	s.tasks.Go(func() { s.services.Fleet.Run(s.services.Expired) })
	for _, p := range s.ports {
		s.tasks.Go(func() { p.serve(s.clients, log) })
	}
	if cfg.Source.File != "" {
		s.tasks.Go(s.watchFiles)
	}
	log.Info("atomgate is listening", "listen", s.Addr(), "admin", s.AdminAddr(), "audit", cfg.Auditing(), "drop_in", cfg.DropIn,
		"memory", s.memoryLimit, "version", version.String())
	if cfg.Auditing() && !cfg.DropIn {
		log.Info("for an application that does not know of the sidecar, add --drop-in: failures then look like Redis's own, and cluster clients can connect")
	}
	return s, nil
}

func (s *Server) startServices(settings *settings, log *slog.Logger) {
	if settings.embedded() {
		s.store = embedded.Start()
		settings.target.Dial = s.store.Dial
		log.Warn("running on the embedded in-memory store: its data is private to this process and ends with it; use --upstream for a real Redis")
	}
	s.memoryLimit = int64(settings.cfg.Limits.Memory)
	if s.memoryLimit == 0 {
		s.memoryLimit = memory.DefaultLimit()
	}
	s.buffers = memory.New(s.memoryLimit)
	s.descriptors = socket.NewDescriptors()
	s.descriptors.Add(int64(len(s.ports) - 1))
	m := metrics.New(version.String())
	m.ReportMemory(s.memoryLimit, s.buffers.Used)
	s.services = conn.Services{
		Log: log, Metrics: m, Budget: budget.New(log), Report: policy.NewReport(log, m), Keys: new(keys.Watch), Users: usage.NewUsers(log, m),
		Upstream: upstream.New(settings.target, log, m, s.buffers, s.descriptors), Current: s.current, Cursors: new(cursors.Table),
	}
	s.services.Fleet = fleet.New(fleet.Sources{
		Log: log, Metrics: m, Upstream: s.services.Upstream, Report: s.services.Report, Budget: s.services.Budget, Setup: s.fleetSetup,
	})
	s.services.Draining, s.drain = context.WithCancel(context.Background())
	s.services.Expired, s.expire = context.WithCancel(context.Background())
}

func (s *Server) serveAdmin(settings *settings) {
	page := status.New(status.Sidecar{
		Services: &s.services, Listen: s.Addr(), Trying: slices.Concat(settings.target.Seeds, settings.cfg.Upstream.Sentinel.Addrs),
		RedisTLS: settings.target.UsesTLS(), Ready: s.ready, Refused: s.refused, Clients: s.clients.count,
	})
	// It may be waiting for a Redis that hangs, which only closing the upstream ends.
	s.services.Upstream.Go(func() { page.Run(s.services.Expired) })
	s.admin = &http.Server{
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		Handler: admin.Handler(admin.Sidecar{
			Config: func() *config.Config { return s.snapshot.Load().Config }, Ready: s.ready,
			Metrics: s.services.Metrics, Page: page, Shortfalls: s.services.Upstream.Shortfalls,
		}),
	}
	s.tasks.Go(func() {
		if err := s.admin.Serve(s.adminPort); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			s.services.Log.Error("the admin listener failed", "cause", err)
		}
	})
}

// Addr returns where clients connect: HOST:PORT, or unix:PATH.
func (s *Server) Addr() string {
	addr := s.ports[0].Addr()
	if addr.Network() == "unix" {
		return "unix:" + addr.String()
	}
	return addr.String()
}

// MemoryLimit returns limits.memory, or its default. A program that is only a sidecar should pass it to debug.SetMemoryLimit.
func (s *Server) MemoryLimit() int64 { return s.memoryLimit }

// AdminAddr returns the HOST:PORT of the admin listener, or "" if it is off.
func (s *Server) AdminAddr() string {
	if s.adminPort == nil {
		return ""
	}
	return s.adminPort.Addr().String()
}

func (s *Server) ready() error {
	if s.leaving.Load() {
		return errors.New("shutting down")
	}
	return s.services.Upstream.Ready()
}

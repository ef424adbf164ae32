package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy/internal/admin"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/embedded"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/waiters"
)

// lastWords is how long clients get to take their errors once the drain's time is up.
const lastWords = time.Second

// Server is a running sidecar.
type Server struct {
	log     *slog.Logger
	started time.Time
	metrics *metrics.Metrics
	budget  *budget.Budget
	report  *policy.Report
	store   *embedded.Store
	up      *upstream.Upstream
	clock   commands.Clock
	room    *waiters.Room

	// view, lastRead and refusal are replaced under reloading. refusal is set if the files of lastRead were refused.
	view      atomic.Pointer[view]
	lastRead  reading
	refusal   atomic.Pointer[error]
	reloading sync.Mutex
	// trusted is upstream.ca as it was at the start.
	trusted fingerprint

	listener  *listener
	admin     *http.Server
	adminAddr string

	// draining ends when a shutdown begins, and expired when its time is up.
	draining, expired context.Context
	drain, expire     context.CancelFunc
	shutdown          sync.Once
	tasks             sync.WaitGroup
}

// Start listens and serves until Shutdown. An upstream that is down is not an error.
func Start(cfg *config.Config, log *slog.Logger) (*Server, error) {
	seen := survey(cfg)
	settings, err := compile(cfg)
	if err != nil {
		return nil, err
	}
	s := &Server{
		log: log, started: time.Now(), lastRead: seen, trusted: digest(upstreamCA(cfg)),
		metrics: metrics.New(version.String()), budget: budget.New(log),
	}
	s.report = policy.NewReport(log, s.metrics.PolicyViolations)
	if s.listener, err = listen(s, cfg.Listen); err != nil {
		return nil, fmt.Errorf("cannot listen for clients (set another address with --listen): %w", err)
	}
	var adminListener net.Listener
	if cfg.Admin != config.AdminOff {
		if adminListener, err = net.Listen("tcp", cfg.Admin); err != nil {
			_ = s.listener.Close()
			return nil, fmt.Errorf("cannot listen for metrics (set another address with --admin, or --admin off): %w", err)
		}
	}

	s.draining, s.drain = context.WithCancel(context.Background())
	s.expired, s.expire = context.WithCancel(context.Background())
	if settings.embedded() {
		s.store = embedded.Start()
		settings.target.Dial = s.store.Dial
		log.Warn("running on the embedded in-memory store: its data is private to this process and ends with it; use --upstream for a real Redis")
	}
	s.up = upstream.Open(settings.target, log, s.metrics)
	s.clock, s.room = s.up.Now, waiters.NewRoom(s.up)
	s.apply(settings)
	s.metrics.ReportReady(func() bool { return s.ready() == nil })

	s.tasks.Go(func() { s.room.Listen(s.draining) })
	s.tasks.Go(s.listener.serve)
	if cfg.Source.File != "" {
		s.tasks.Go(s.watchFiles)
	}
	if adminListener != nil {
		s.serveAdmin(adminListener)
	}
	log.Info("atomgate is listening", "listen", s.Addr(), "admin", s.adminAddr, "audit", cfg.Source.Audit, "version", version.String())
	return s, nil
}

func (s *Server) serveAdmin(listener net.Listener) {
	s.adminAddr = listener.Addr().String()
	s.admin = &http.Server{
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		Handler: admin.Handler(admin.Sidecar{
			Config: func() *config.Config { return s.view.Load().cfg }, Ready: s.ready, Refused: s.refused, Clients: s.listener.count,
			Upstream: s.up, Metrics: s.metrics, Budget: s.budget, Report: s.report,
		}),
	}
	s.tasks.Go(func() {
		if err := s.admin.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the admin listener failed", "cause", err)
		}
	})
}

// Addr returns where clients connect: HOST:PORT, or unix:PATH.
func (s *Server) Addr() string {
	if addr := s.listener.Addr(); addr.Network() == "unix" {
		return "unix:" + addr.String()
	}
	return s.listener.Addr().String()
}

// AdminAddr returns the HOST:PORT of the admin listener, or "" if it is off.
func (s *Server) AdminAddr() string { return s.adminAddr }

func (s *Server) ready() error {
	if s.draining.Err() != nil {
		return errors.New("shutting down")
	}
	return s.up.Ready()
}

// Shutdown stops accepting, answers the commands already received, and returns
// when nothing of s is left running. Commands that outlast limits.drain are cut off.
func (s *Server) Shutdown() {
	s.shutdown.Do(func() {
		s.drain()
		gone, limit := s.listener.stop(), time.Duration(s.view.Load().cfg.Limits.Drain)
		s.log.Info("atomgate is shutting down", "drain", limit)
		select {
		case <-gone:
		case <-time.After(limit):
			s.log.Warn("limits.drain has passed; cutting off the remaining clients", "clients", s.listener.count())
			s.expire()
			s.up.Interrupt()
			cut := time.AfterFunc(lastWords, s.listener.cut)
			<-gone
			cut.Stop()
		}
		s.expire()
		if s.admin != nil {
			_ = s.admin.Close()
		}
		s.tasks.Wait()
		s.up.Close()
		if s.store != nil {
			s.store.Close()
		}
		s.log.Info("atomgate has stopped")
	})
}

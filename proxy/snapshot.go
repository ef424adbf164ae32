package proxy

import (
	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/embedded"
	"github.com/atomgate/atomgate/proxy/internal/fleet"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/local"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

var errEmbeddedScripts = errs.Unsupported("the embedded store does not run clients' scripts, which could crash it or read its files; use --upstream with a real Redis",
	"use --upstream with a real Redis")

// current returns the snapshot in force. It is cheap unless the upstream's table has just changed.
func (s *Server) current() *conn.Snapshot {
	if snapshot := s.snapshot.Load(); snapshot.Facts == s.services.Upstream.Facts() {
		return snapshot
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if s.snapshot.Load().Facts != s.services.Upstream.Facts() {
		s.apply(s.settings)
	}
	return s.snapshot.Load()
}

// apply puts settings in force, joined with the upstream's latest table.
func (s *Server) apply(settings *settings) {
	services := &s.services
	facts := services.Upstream.Facts()
	services.Budget.Configure(settings.cfg.Budget)
	services.Upstream.DropIn.Store(settings.cfg.DropIn)
	s.settings = settings
	var outdated string
	if facts != nil {
		outdated = facts.Outdated
	}
	s.snapshot.Store(&conn.Snapshot{
		Snapshot: gate.Snapshot{
			Config: settings.cfg, Table: settings.table, Users: settings.users,
			Rules:    policy.New(settings.cfg, settings.table.Advise, services.Report),
			Commands: s.newRegistry(settings, facts), KnowsUpstream: facts != nil, Outdated: outdated,
			Budget: services.Budget, Clock: services.Upstream.Now, Denials: settings.denials,
		},
		Facts: facts, DB: settings.target.DB, TLS: settings.tls, Hash: settings.table.Hash(),
		MaxClients: int(min(int64(settings.cfg.Limits.MaxClients), s.descriptors.Clients())),
	})
	s.warnOfExemptions()
	setup := s.fleetSetup()
	services.Metrics.ConfigInfo.Reset()
	services.Metrics.ConfigInfo.WithLabelValues(setup.Hash, settings.cfg.Fleet.Name, setup.Mode).Set(1)
}

func (s *Server) fleetSetup() fleet.Setup {
	snapshot := s.snapshot.Load()
	setup := fleet.Setup{Entries: snapshot.Table.Entries, Member: fleet.Member{
		Version: version.String(), Hash: snapshot.Hash, Mode: "enforce", Listen: s.Addr(), Admin: s.AdminAddr(), Refused: s.refused() != nil,
	}}
	if snapshot.Config.Auditing() {
		setup.Mode = "audit"
	}
	if name := snapshot.Config.Fleet.Name; name != "" {
		setup.Key = func(part string) string { return snapshot.Table.FleetKey(name, part) }
	}
	return setup
}

func (s *Server) warnOfCommands(settings *settings) {
	for _, warning := range settings.warnings() {
		s.services.Log.Warn(warning)
	}
}

// warnOfClients says when a config asks for more clients than the process may have connections.
func (s *Server) warnOfClients(cfg *config.Config) {
	if room := s.descriptors.Clients(); room < int64(cfg.Limits.MaxClients) {
		s.services.Log.Warn("limits.max_clients is lowered to fit the limit of file descriptors; raise that with ulimit -n",
			"max_clients", room, "configured", cfg.Limits.MaxClients, "descriptors", s.descriptors.Limit)
	}
}

func (s *Server) newRegistry(settings *settings, facts *upstream.Facts) *registry.Registry {
	from := registry.Sources{
		Locals: local.Facts(), Own: settings.table.Commands(),
		Users: settings.users, Metrics: s.services.Metrics, Budget: s.services.Budget, Cluster: s.services.Upstream.Cluster(),
	}
	switch {
	case facts == nil:
	case facts.HasTable():
		from.Upstream = catalog.Parse(facts.Commands)
	default:
		from.Upstream = catalog.Builtin()
		from.BuiltinTable = true
	}
	// An upstream that has not been reached may turn out to be a cluster.
	if settings.cfg.DropIn && (facts == nil || s.services.Upstream.Cluster()) {
		from.AsCluster = true
		from.Redactions = local.Redactions()
	}
	if settings.embedded() {
		from.Upstream = embedded.Complete(from.Upstream)
		from.NoScripts = errEmbeddedScripts
	}
	return registry.New(from)
}

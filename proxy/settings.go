package proxy

import (
	"crypto/tls"
	"fmt"
	"slices"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/denials"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
)

// settings is a configuration made ready for use. It never changes; a reload replaces it.
type settings struct {
	cfg     *config.Config
	table   *commands.Table
	users   access.Users
	tls     *tls.Config
	target  *endpoint.Target
	denials *denials.Cache
}

// Check reports what is wrong with cfg or the files that it names, without reaching Redis.
func Check(cfg *config.Config) error {
	_, err := compile(cfg)
	return err
}

// Warnings lists what is allowed in a cfg that passes Check, but may not be meant.
func Warnings(cfg *config.Config) []string {
	s, err := compile(cfg)
	if err != nil {
		return nil
	}
	return s.warnings()
}

func (s *settings) warnings() []string {
	warnings := slices.Concat(s.table.Warnings(), warnOfVariables(s.cfg))
	// This is no error, since one baseline may serve sidecars that have different users.
	for i, exemption := range s.cfg.Policy.Exemptions() {
		for _, name := range exemption.Users {
			if s.users.Find(name) == nil {
				warnings = append(warnings, fmt.Sprintf("policy.exempt[%d] names %q, who is not one of the users here", i, name))
			}
		}
	}
	return warnings
}

func compile(cfg *config.Config) (s *settings, err error) {
	s = &settings{cfg: cfg}
	if s.table, err = commands.Compile(cfg); err != nil {
		return nil, cfg.Blame(err)
	}
	s.denials = denials.New(cfg, s.table)
	if s.users, err = access.New(cfg.Users); err != nil {
		return nil, cfg.Blame(err)
	}
	if s.tls, err = listenerTLS(cfg); err != nil {
		return nil, cfg.Blame(err)
	}
	s.target, err = endpoint.NewTarget(cfg)
	return s, cfg.Blame(err)
}

func (s *settings) embedded() bool { return s.cfg.Upstream.URL == config.Embedded }

func listenerTLS(cfg *config.Config) (*tls.Config, error) {
	if cfg.TLS.Cert == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(cfg.Path(cfg.TLS.Cert), cfg.Path(cfg.TLS.Key))
	if err != nil {
		return nil, fmt.Errorf("tls.cert and tls.key: %w", err)
	}
	secure := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if cfg.TLS.ClientCA != "" {
		secure.ClientAuth = tls.RequireAndVerifyClientCert
		if secure.ClientCAs, err = endpoint.LoadCA(cfg.Path(cfg.TLS.ClientCA)); err != nil {
			return nil, fmt.Errorf("tls.client_ca: %w", err)
		}
	}
	return secure, nil
}

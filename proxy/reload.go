package proxy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/atomgate/atomgate/config"
)

const watchEvery = 500 * time.Millisecond

// fingerprint stands for the contents of the config file and of the files that it names.
type fingerprint [sha256.Size]byte

// Reload reads the configuration again and applies all of it, or none if it
// returns an error. No connection is dropped.
func (s *Server) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	return s.reload()
}

func (s *Server) reload() error {
	running := s.view.Load().cfg
	s.lastRead = digest(running)
	settings, err := reread(running)
	if digest(running) != s.lastRead {
		// They may be part old and part new. watchFiles tries again once they are steady.
		s.lastRead, err = fingerprint{}, errors.New("the files changed while they were being read")
	}
	if err != nil {
		s.metrics.Reloads.WithLabelValues("error").Inc()
		s.log.Error("the config was not reloaded; the previous one stays in force", "cause", err)
		return err
	}
	s.apply(settings)
	s.metrics.Reloads.WithLabelValues("ok").Inc()
	s.log.Info("the config was reloaded")
	return nil
}

func (s *Server) apply(settings *settings) {
	s.budget.Configure(settings.cfg.Budget)
	s.view.Store(s.newView(settings))
}

func reread(running *config.Config) (*settings, error) {
	cfg, err := config.Load(running.Source)
	if err != nil {
		return nil, err
	}
	var fixed []string
	for _, setting := range []struct {
		key     string
		changed bool
	}{
		{"listen", cfg.Listen != running.Listen},
		{"admin", cfg.Admin != running.Admin},
		{"tls (on or off)", (cfg.TLS.Cert == "") != (running.TLS.Cert == "")},
		{"upstream", !reflect.DeepEqual(cfg.Upstream, running.Upstream)},
		// Locks that are held would move to other keys, and so be free.
		{"keys.layout", cfg.Keys.Layout != running.Keys.Layout},
	} {
		if setting.changed {
			fixed = append(fixed, setting.key)
		}
	}
	if fixed != nil {
		return nil, cfg.Blame(fmt.Errorf("a change of %s needs a restart", strings.Join(fixed, ", ")))
	}
	return compile(cfg)
}

// watchFiles reloads when the contents change, which also catches a swapped
// symlink. They must be the same twice running, so a half-written file is not read.
func (s *Server) watchFiles() {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for previous := (fingerprint{}); ; {
		select {
		case <-s.draining.Done():
			return
		case <-ticker.C:
		}
		current := digest(s.view.Load().cfg)
		s.reloading.Lock()
		if current != s.lastRead && current == previous {
			_ = s.reload() // It logs and counts its own error.
		}
		s.reloading.Unlock()
		previous = current
	}
}

// digest covers the files that the config on disk names now, so that mending a
// script or certificate that made a reload fail leads to another.
func digest(running *config.Config) fingerprint {
	files := running.Files()
	if onDisk, err := config.Load(running.Source); err == nil {
		files = onDisk.Files()
	}
	sum := sha256.New()
	for _, name := range files {
		text, err := os.ReadFile(name)
		_, _ = fmt.Fprintf(sum, "%d %v %s", len(text), err, text)
	}
	return fingerprint(sum.Sum(nil))
}

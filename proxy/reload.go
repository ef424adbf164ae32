package proxy

import (
	"bytes"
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

// fingerprint stands for the contents of some files.
type fingerprint [sha256.Size]byte

// reading is the config file and the files that it names, as they were at one time.
type reading struct {
	files []string
	sum   fingerprint
}

// Reload reads the configuration again and applies all of it, or none if it
// returns an error. No connection is dropped.
func (s *Server) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	return s.reload()
}

func (s *Server) reload() error {
	running := s.settings.cfg
	s.lastRead = readFiles(running)
	settings, err := reread(running)
	if readFiles(running).sum != s.lastRead.sum {
		// They may be part old and part new. watchFiles tries again once they are steady.
		s.lastRead = reading{}
		err = errors.New("the files changed while they were being read")
	}
	if err != nil {
		s.refusal.Store(&err)
		s.services.Metrics.ConfigRefused.Set(1)
		s.services.Metrics.Reloads.WithLabelValues("error").Inc()
		s.services.Log.Error("the config was not reloaded; the previous one stays in force", "cause", err)
		return err
	}
	s.reloads++
	settings.users.Follow(s.settings.users, s.reloads)
	s.warnOfClients(settings.cfg)
	s.warnOfCommands(settings)
	s.apply(settings)
	s.refusal.Store(nil)
	s.services.Metrics.ConfigRefused.Set(0)
	s.services.Metrics.Reloads.WithLabelValues("ok").Inc()
	s.services.Log.Info("the config was reloaded")
	// Refusing the reload would hold back a listener's certificate that was renewed along with it.
	if digest(upstreamCA(running)) != s.trusted {
		s.services.Log.Warn("a change in the contents of upstream.ca needs a restart; the previous ones stay in force")
	}
	return nil
}

// refused returns why the last reload failed, or nil if it did not.
func (s *Server) refused() error {
	if err := s.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

func reread(running *config.Config) (*settings, error) {
	// A failed "render > FILE" leaves it empty, and so does the first read of a pipe.
	// With --upstream that is a valid config, which has no users and no quotas.
	if text, err := os.ReadFile(running.Source.File); err == nil && len(bytes.TrimSpace(text)) == 0 {
		return nil, running.Blame(errors.New("the file is empty, or is a pipe that was already read; write {} to ask for the defaults"))
	}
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
		{"shard_ports", cfg.ShardPorts != running.ShardPorts},
		{"reuse_port", cfg.ReusePort != running.ReusePort},
		{"admin", cfg.Admin != running.Admin},
		{"tls (on or off)", (cfg.TLS.Cert == "") != (running.TLS.Cert == "")},
		{"upstream", !reflect.DeepEqual(cfg.Upstream, running.Upstream)},
		{"limits.memory", cfg.Limits.Memory != running.Limits.Memory},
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
		case <-s.services.Draining.Done():
			return
		case <-ticker.C:
		}
		s.reloading.Lock()
		var current fingerprint
		// Hashing costs far less than parsing, and nearly every look finds no change.
		if digest(s.lastRead.files) != s.lastRead.sum {
			current = readFiles(s.settings.cfg).sum
			if current == previous {
				_ = s.reload() // It logs and counts its own error.
			}
		}
		s.reloading.Unlock()
		previous = current
	}
}

// readFiles covers the files that the config on disk names now, so that mending a
// script or certificate that made a reload fail leads to another.
func readFiles(running *config.Config) reading {
	files := running.Files()
	if onDisk, err := config.Load(running.Source); err == nil {
		files = onDisk.Files()
	}
	files = append(files, upstreamCA(running)...)
	return reading{files, digest(files)}
}

func upstreamCA(cfg *config.Config) []string {
	if cfg.Upstream.CA == "" {
		return nil
	}
	return []string{cfg.Path(cfg.Upstream.CA)}
}

func digest(files []string) fingerprint {
	sum := sha256.New()
	for _, name := range files {
		text, err := os.ReadFile(name)
		_, _ = fmt.Fprintf(sum, "%d %v %s", len(text), err, text)
	}
	return fingerprint(sum.Sum(nil))
}

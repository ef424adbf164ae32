// Package testgate starts sidecars for tests, in this process, on private loopback ports.
package testgate

import (
	"bytes"
	"cmp"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/testredis"
	"github.com/atomgate/atomgate/proxy"
)

// Tests cause outages on purpose, and go-redis would report each on standard error.
func init() { logging.Disable() }

// Options says how to start a sidecar. The zero value gives the defaults on the embedded store.
type Options struct {
	// Upstream is a URL. It may be left out when YAML has an upstream section.
	Upstream string
	// YAML is the config file, and Files are written beside it by name.
	YAML  string
	Files map[string]string
	// Listen defaults to a free loopback port.
	Listen string
	Audit  bool
	DropIn bool
}

// Gate is a running sidecar, which is shut down when its test ends.
type Gate struct {
	*proxy.Server
	// ConfigFile holds Options.YAML.
	ConfigFile string

	mu  sync.Mutex
	log bytes.Buffer
}

// Start starts a sidecar.
func Start(t testing.TB, options Options) *Gate {
	t.Helper()
	g := &Gate{ConfigFile: filepath.Join(t.TempDir(), "atomgate.yaml")}
	write := func(path, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(g.ConfigFile, options.YAML)
	for name, text := range options.Files {
		write(filepath.Join(filepath.Dir(g.ConfigFile), name), text)
	}
	if options.Upstream == "" && !strings.Contains(options.YAML, "upstream:") {
		options.Upstream = config.Embedded
	}
	cfg, err := config.Load(config.Source{
		File: g.ConfigFile, Upstream: options.Upstream, Audit: options.Audit, DropIn: options.DropIn,
		Listen: cmp.Or(options.Listen, "127.0.0.1:0"), Admin: "127.0.0.1:0",
	})
	if err == nil {
		g.Server, err = proxy.Start(cfg, slog.New(slog.NewTextHandler(logWriter{g}, nil)))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		g.Shutdown()
		if log := g.Log(); strings.Contains(log, "panic while ") {
			t.Errorf("the sidecar recovered from a panic:\n%s", log)
		} else if t.Failed() {
			t.Logf("the sidecar's log ends:\n%s", log[max(len(log)-4000, 0):])
		}
	})
	return g
}

type logWriter struct{ *Gate }

func (w logWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

// Log returns all that the sidecar has logged.
func (g *Gate) Log() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.log.String()
}

// Dial connects a client.
func (g *Gate) Dial(t testing.TB) *testredis.Client {
	t.Helper()
	return testredis.Dial(t, g.Addr())
}

// Get fetches a path of the admin listener.
func (g *Gate) Get(t testing.TB, path string) (status int, body string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + g.AdminAddr() + path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// Metric returns the value of a series, written as /metrics writes it, or 0 if there is none.
func (g *Gate) Metric(t testing.TB, series string) float64 {
	t.Helper()
	_, body := g.Get(t, "/metrics")
	for line := range strings.Lines(body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			if err != nil {
				t.Fatal(err)
			}
			return value
		}
	}
	return 0
}

// AwaitMore runs act, and waits until that has raised a series.
func (g *Gate) AwaitMore(t testing.TB, series string, act func()) {
	t.Helper()
	before := g.Metric(t, series)
	act()
	testredis.Eventually(t, series+" to rise", func() bool { return g.Metric(t, series) > before })
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
)

const (
	startTimeout = 30 * time.Second

	twemproxyConfig = `bench:
  listen: %s
  redis: true
  hash_tag: "{}"
  preconnect: true
  servers:
    - %s:1
`
)

// rig is the processes of one scenario.
type rig struct {
	store    store
	cluster  *launch.Cluster // nil for a single server
	dir      string
	cleanups []func()
}

type proxy struct {
	addr    string
	process *launch.Process
}

func newRig(cluster bool) (*rig, error) {
	r := &rig{}
	if err := r.startRedis(cluster); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *rig) startRedis(cluster bool) (err error) {
	if r.dir, err = os.MkdirTemp("", "atomgate-bench-"); err != nil {
		return err
	}
	r.onClose(func() { _ = os.RemoveAll(r.dir) })
	if cluster {
		if r.cluster, err = launch.NewCluster(launch.ClusterOptions{}); err != nil {
			return err
		}
		r.onClose(r.cluster.Close)
		r.store = r.cluster.Nodes
	} else {
		server, err := launch.NewServer()
		if err != nil {
			return err
		}
		r.onClose(server.Close)
		r.store = store{server}
	}
	for _, script := range clientScripts() {
		if err := r.store.onAll("SCRIPT", "LOAD", script); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) onClose(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *rig) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

// tagOf returns a hash tag whose slot is on master.
func (r *rig) tagOf(master *launch.Server) (string, error) {
	if r.cluster == nil {
		return "a", nil
	}
	for letter := 'a'; letter <= 'z'; letter++ {
		if _, owner, _, err := r.cluster.Locate(string(letter)); err != nil || owner == master {
			return string(letter), err
		}
	}
	return "", fmt.Errorf("found no hash tag for %s", master.Addr())
}

// startProxy starts the sidecar or twemproxy, and waits until it serves.
func (r *rig) startProxy(ctx context.Context, b *bench, via string) (*proxy, error) {
	var ports [2]*launch.Port
	for i := range ports {
		var err error
		if ports[i], err = launch.ReservePort(); err != nil {
			return nil, err
		}
		r.onClose(ports[i].Release)
	}
	listen, admin, upstream := ports[0], ports[1], r.store[0]
	logPath := filepath.Join(r.dir, fmt.Sprint(listen.Number(), ".log"))

	var cmd *exec.Cmd
	var ready func() bool
	if via == sidecar {
		cmd = exec.Command(b.Sidecar, "--listen", listen.Addr(), "--admin", admin.Addr(), "--upstream", upstream.URL())
		// The figures are for the shipped defaults, whatever this shell has set.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ATOMGATE_") })
		ready = func() bool { return answersOK("http://" + admin.Addr() + "/readyz") }
	} else {
		config := filepath.Join(r.dir, "twemproxy.yml")
		if err := os.WriteFile(config, fmt.Appendf(nil, twemproxyConfig, listen.Addr(), upstream.Addr()), 0o600); err != nil {
			return nil, err
		}
		cmd = exec.Command(b.twemproxy, "--conf-file", config, "--output", logPath,
			"--pid-file", filepath.Join(r.dir, "twemproxy.pid"),
			"--stats-addr", "127.0.0.1", "--stats-port", strconv.Itoa(admin.Number()))
		ready = func() bool { return accepts(listen.Addr()) }
	}

	process, err := startLogged(cmd, logPath)
	if err != nil {
		return nil, err
	}
	r.onClose(process.Stop)
	if err := awaitReady(ctx, process, ready); err != nil {
		log, readErr := os.ReadFile(logPath)
		return nil, errors.Join(fmt.Errorf("%s did not start: %w\n%s", via, err, log), readErr)
	}
	return &proxy{addr: listen.Addr(), process: process}, nil
}

func startLogged(cmd *exec.Cmd, path string) (*launch.Process, error) {
	log, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	return launch.Start(cmd)
}

func awaitReady(ctx context.Context, process *launch.Process, ready func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !ready() {
		select {
		case <-process.Exited():
			return errors.Join(errors.New("it ended"), process.Wait())
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func answersOK(url string) bool {
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func accepts(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

// peakMemory returns the greatest resident set so far in MB, or NaN.
func (p *proxy) peakMemory() float64 {
	var kibibytes float64
	if _, err := fmt.Sscan(procField(fmt.Sprintf("/proc/%d/status", p.process.Pid()), "VmHWM"), &kibibytes); err != nil {
		return math.NaN()
	}
	return kibibytes * 1024 / 1e6
}

// procField returns the first value of that name in a file of Linux's /proc, or "".
func procField(path, name string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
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
	store   store
	cluster *launch.Cluster // nil for a single server
	dir     string
	// config is the text of the config file of the next sidecar, if it is to have one.
	config   string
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

// addNetwork returns a way to the first master that takes roundTrip longer.
func (r *rig) addNetwork(roundTrip time.Duration) (*launch.Delay, error) {
	network, err := launch.NewDelay(r.store[0].Addr(), roundTrip)
	if err != nil {
		return nil, err
	}
	r.onClose(network.Close)
	return network, nil
}

// startProxy starts a sidecar or twemproxy, and waits until it serves.
func (r *rig) startProxy(ctx context.Context, b *bench, via string) (*proxy, error) {
	if via == twemproxy {
		return r.startTwemproxy(ctx, b.twemproxy)
	}
	return r.startSidecar(b.program(via), "--upstream", r.store[0].URL())
}

func (r *rig) startSidecar(program string, args ...string) (*proxy, error) {
	if r.config != "" {
		file := filepath.Join(r.dir, "atomgate.yaml")
		if err := os.WriteFile(file, []byte(r.config), 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--config", file)
	}
	started, err := launch.NewSidecar(launch.SidecarCommand(program, nil, args...))
	if err != nil {
		return nil, fmt.Errorf("%s did not start: %w", program, err)
	}
	r.onClose(started.Close)
	return &proxy{addr: started.Addr(), process: started.Process}, nil
}

func (r *rig) startTwemproxy(ctx context.Context, program string) (*proxy, error) {
	var ports [2]*launch.Port
	for i := range ports {
		var err error
		if ports[i], err = launch.ReservePort(); err != nil {
			return nil, err
		}
		r.onClose(ports[i].Release)
	}
	listen, stats := ports[0], ports[1]
	logPath := filepath.Join(r.dir, "twemproxy.log")
	config := filepath.Join(r.dir, "twemproxy.yml")
	if err := os.WriteFile(config, fmt.Appendf(nil, twemproxyConfig, listen.Addr(), r.store[0].Addr()), 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "--conf-file", config, "--output", logPath,
		"--pid-file", filepath.Join(r.dir, "twemproxy.pid"),
		"--stats-addr", "127.0.0.1", "--stats-port", strconv.Itoa(stats.Number()))

	process, err := startLogged(cmd, logPath)
	if err != nil {
		return nil, err
	}
	r.onClose(process.Stop)
	if err := awaitListener(ctx, process, listen.Addr()); err != nil {
		log, readErr := os.ReadFile(logPath)
		return nil, errors.Join(fmt.Errorf("twemproxy did not start: %w\n%s", err, log), readErr)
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

func awaitListener(ctx context.Context, process *launch.Process, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !accepts(addr) {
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
	peak, err := p.process.PeakMemory()
	if err != nil {
		return math.NaN()
	}
	return float64(peak) / megabyte
}

// cpuSeconds returns the time that the proxy's threads have run, known on Linux only.
func (p *proxy) cpuSeconds() float64 {
	if p == nil {
		return 0
	}
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.process.Pid()))
	if len(threads) == 0 {
		return math.NaN()
	}
	var total float64
	for _, path := range threads {
		var nanoseconds float64
		text, _ := os.ReadFile(path) // A thread may just have ended.
		_, _ = fmt.Sscan(string(text), &nanoseconds)
		total += nanoseconds / 1e9
	}
	return total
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

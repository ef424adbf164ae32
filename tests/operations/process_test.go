package operations

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// patient keeps a stall of a loaded machine from being taken for an outage.
const patient = "upstream: {timeout: 1m}\n"

// binary is the path of the built program.
type binary string

// TestBinary builds once for all the tests that need a real process.
func TestBinary(t *testing.T) {
	t.Parallel()
	b := binary(testgate.Build(t))
	for name, test := range map[string]func(*testing.T){
		"precedence": b.precedence, "check": b.check, "version": b.version, "embedded": b.embedded,
		"guards": b.guards, "port in use": b.portInUse, "unix socket": b.unixSocket,
		"demo": b.demo, "demo interrupted": b.demoInterrupted, "demo without Redis": b.demoWithoutRedis,
		"SIGHUP": b.sighup, "SIGTERM under load": b.sigtermUnderLoad, "SIGTERM with stalled Redis": b.sigtermStalled,
		"second interrupt": b.secondInterrupt, "closed log": b.closedLog, "piped config": b.pipedConfig,
		"moved listeners": b.movedListeners, "symlink swap": b.symlinkSwap, "replies in flight": b.repliesInFlight,
		"replacement": b.replacement, "drain delay": b.drainDelay,
		"run": b.jobs, "health": b.health,
	} {
		t.Run(name, test)
	}
}

// process is one run of the binary.
type process struct {
	*launch.Process
	outputFile   string
	listen, http string
}

// command leaves out the settings in the environment of whoever runs the tests.
func (b binary) command(env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(string(b), args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ATOMGATE_") }), env...)
	return cmd
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	testredis.Must(t, err)
	defer func() { _ = output.Close() }()
	if cmd.Stdout = output; cmd.Stderr == nil {
		cmd.Stderr = output
	}
	p := &process{outputFile: output.Name()}
	p.Process, err = launch.Start(cmd)
	testredis.Must(t, err)
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("%v printed:\n%s", cmd.Args[1:], p.output(t))
		}
	})
	return p
}

// serve starts a sidecar on private ports, and waits until it listens.
func (b binary) serve(t *testing.T, args ...string) *process {
	t.Helper()
	listen, admin := testredis.FreeAddr(t), testredis.FreeAddr(t)
	p := start(t, b.command(nil, append([]string{"--listen", listen, "--admin", admin}, args...)...))
	p.listen, p.http = listen, admin
	p.await(t, "atomgate is listening")
	return p
}

// run runs the binary to its end, which must be with code and with each of the texts printed.
func (b binary) run(t *testing.T, code int, args []string, texts ...string) string {
	t.Helper()
	p := start(t, b.command(nil, args...))
	p.expectExit(t, code)
	contains(t, p.output(t), texts...)
	return p.output(t)
}

func (p *process) output(t *testing.T) string {
	text, err := os.ReadFile(p.outputFile)
	testredis.Must(t, err)
	return string(text)
}

func (p *process) await(t *testing.T, text string) {
	t.Helper()
	testredis.Eventually(t, "the output "+text, func() bool { return strings.Contains(p.output(t), text) })
}

func (p *process) signal(t *testing.T, signal syscall.Signal) {
	t.Helper()
	testredis.Must(t, p.Signal(signal))
}

// expectExit takes -1 for an end by a signal.
func (p *process) expectExit(t *testing.T, want int) {
	t.Helper()
	testredis.Eventually(t, "the process to end", func() bool { return !p.Running() })
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); ok {
		code = exit.ExitCode()
	}
	if code != want {
		t.Fatalf("exit code %d, want %d", code, want)
	}
}

// get returns the status and body, as in "200 ok".
func get(t *testing.T, addr, path string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + addr + path)
	testredis.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	testredis.Must(t, err)
	return fmt.Sprintf("%d %s", response.StatusCode, bytes.TrimSpace(body))
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// write replaces a file in one step, and returns its path.
func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testredis.Must(t, os.WriteFile(path+".new", []byte(text), 0o600))
	testredis.Must(t, os.Rename(path+".new", path))
	return path
}

func configFile(t *testing.T, yaml string) string {
	t.Helper()
	return write(t, t.TempDir(), "atomgate.yaml", yaml)
}

// Package clients runs docs/examples with the real client libraries, on their
// default settings, and checks what docs/clients.md says of each.
package clients

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	examples = "../../docs/examples"
	// patient keeps a loaded machine from looking like an outage.
	patient = "upstream: {timeout: 30s}\n"
)

// program is a command line, to be run in dir.
type program struct {
	dir  string
	argv []string
}

// try returns what the program printed. Its error output is logged.
func (p program) try(t *testing.T, addr string, env ...string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, p.argv[0], p.argv[1:]...)
	cmd.Dir, cmd.Stderr = p.dir, &stderr
	cmd.Env = append(cmd.Environ(), append(env, "ATOMGATE_URL=redis://"+addr, "NO_COLOR=1")...)
	output, err := cmd.Output()
	if stderr.Len() > 0 {
		t.Log(stderr.String())
	}
	return string(output), err
}

func (p program) expect(t *testing.T, want, addr string, env ...string) {
	t.Helper()
	if got, err := p.try(t, addr, env...); err != nil || got != want {
		t.Fatalf("printed:\n%s\nwant:\n%s\nerror: %v", got, want, err)
	}
}

func shell(t *testing.T, args ...string) program {
	testredis.Need(t, "redis-cli")
	return program{examples, append([]string{"sh"}, args...)}
}

func python(t *testing.T, args ...string) program {
	// Debian's python3-redis is for the system's Python, which need not be the first on PATH.
	for _, interpreter := range []string{"python3", "/usr/bin/python3"} {
		if exec.Command(interpreter, "-c", "import redis").Run() == nil {
			return program{examples, append([]string{interpreter}, args...)}
		}
	}
	testgate.MissingTool(t, "no python3 can import redis")
	return program{}
}

func php(t *testing.T, args ...string) program {
	interpreter := testgate.NeedTool(t, "php")
	if exec.Command(interpreter, "--ri", "redis").Run() != nil {
		testgate.MissingTool(t, "php lacks the redis extension")
	}
	return program{examples, append([]string{interpreter, "-d", "display_errors=stderr"}, args...)}
}

func node(t *testing.T, args ...string) program {
	interpreter, dir := testgate.NeedTool(t, "node"), filepath.Join(examples, "node")
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		testgate.MissingTool(t, "npm ci has not been run in docs/examples/node")
	}
	return program{dir, append([]string{interpreter}, args...)}
}

func golang(t *testing.T, args ...string) program {
	return program{examples, []string{testgate.BuildProgram(t, filepath.Join(examples, args[0]))}}
}

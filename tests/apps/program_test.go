package apps

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	// patience is spent only when a test fails. Workers back off for many seconds after an outage.
	patience = 90 * time.Second
	programs = "testdata"
	// nodeLibraries has the versions that the examples pin.
	nodeLibraries = "../../docs/examples/node"
	// pythonVariable names an interpreter that has redis-py 7.
	pythonVariable = "ATOMGATE_TEST_PYTHON"
)

// program is a command line, to be run in dir.
type program struct {
	dir  string
	argv []string
}

// finder returns a program, or skips the test if what it needs is not installed.
type finder func(*testing.T) *program

func needing(t *testing.T, what string, probe ...string) {
	if exec.Command(probe[0], probe[1:]...).Run() != nil {
		testgate.MissingTool(t, what+" is missing")
	}
}

// debianPython is the system's, which need not be the first on PATH.
func debianPython(module string, args ...string) finder {
	return func(t *testing.T) *program {
		needing(t, "python3-"+module, "/usr/bin/python3", "-c", "import importlib.util as u; assert u.find_spec('"+module+"')")
		return &program{programs, append([]string{"/usr/bin/python3"}, args...)}
	}
}

func newPython(args ...string) finder {
	return func(t *testing.T) *program {
		needing(t, "redis-py 7 in $"+pythonVariable, os.Getenv(pythonVariable), "-c", "import redis.cache")
		return &program{programs, append([]string{os.Getenv(pythonVariable)}, args...)}
	}
}

func ruby(argv ...string) finder {
	return func(t *testing.T) *program {
		testgate.NeedTool(t, "sidekiq")
		return &program{programs, argv}
	}
}

// node passes the source as text, since an import is looked for beside its file.
func node(name string) finder {
	return func(t *testing.T) *program {
		interpreter := testgate.NeedTool(t, "node")
		if _, err := os.Stat(filepath.Join(nodeLibraries, "node_modules")); err != nil {
			testgate.MissingTool(t, "npm ci has not been run in docs/examples/node")
		}
		var source []byte
		for _, file := range []string{"serve.mjs", name + ".mjs"} {
			text, err := os.ReadFile(filepath.Join(programs, file))
			testredis.Must(t, err)
			source = append(source, text...)
		}
		return &program{nodeLibraries, []string{interpreter, "--input-type=module", "-e", string(source)}}
	}
}

func goProgram(name string) finder {
	return func(t *testing.T) *program {
		return &program{programs, []string{testgate.BuildProgram(t, "./"+filepath.Join(programs, name))}}
	}
}

// goModule builds a program whose library is to stay out of the project's go.mod.
func goModule(name string) finder {
	return func(t *testing.T) *program {
		binary := filepath.Join(t.TempDir(), name)
		if output, err := exec.Command("go", "build", "-C", filepath.Join(programs, "gomodule"), "-o", binary, "./"+name).CombinedOutput(); err != nil {
			t.Fatalf("go build: %v\n%s", err, output)
		}
		return &program{programs, []string{binary}}
	}
}

// process is a running program. Its methods belong to its test's goroutine.
type process struct {
	*launch.Process
	t       *testing.T
	input   *os.File
	output  *os.File
	answers *bufio.Scanner
}

func (p *program) start(t *testing.T, addr string) *process {
	host, port, _ := net.SplitHostPort(addr)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	testredis.Must(t, err)
	stdin, input, err := os.Pipe()
	testredis.Must(t, err)
	output, stdout, err := os.Pipe()
	testredis.Must(t, err)

	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir = p.dir
	cmd.Env = append(cmd.Environ(), "APP_HOST="+host, "APP_PORT="+port, "REDIS_URL=redis://"+addr, "PYTHONDONTWRITEBYTECODE=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, log
	started, err := launch.Start(cmd)
	testredis.Must(t, err)
	for _, theirs := range []*os.File{stdin, stdout, log} {
		_ = theirs.Close()
	}
	t.Cleanup(func() {
		text, _ := os.ReadFile(log.Name())
		if t.Failed() {
			t.Logf("%s printed:\n%s", filepath.Base(p.argv[0]), text[max(len(text)-6000, 0):])
		}
		started.Kill()
		_ = input.Close()
		_ = output.Close()
	})
	return &process{Process: started, t: t, input: input, output: output, answers: bufio.NewScanner(output)}
}

func (p *process) send(request string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.input, request)
	testredis.Must(p.t, err)
}

func (p *process) receive() (value, failure string) {
	p.t.Helper()
	testredis.Must(p.t, p.output.SetReadDeadline(time.Now().Add(patience)))
	if !p.answers.Scan() {
		p.t.Fatalf("the application gave no answer (running: %v, error: %v)", p.Running(), p.answers.Err())
	}
	if value, ok := strings.CutPrefix(p.answers.Text(), "ok "); ok {
		return value, ""
	}
	return "", p.answers.Text()
}

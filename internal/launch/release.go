package launch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoCommit means that the git history here cannot give a commit.
var ErrNoCommit = errors.New("not in the git history; use a full clone, or run git fetch --unshallow")

// Build is a source tree of atomgate, and the sidecar compiled from it.
type Build struct {
	Source, Binary string
}

// BuildRelease exports a commit from the git history and compiles its sidecar,
// both under dir, which the caller removes.
func BuildRelease(commit, dir string) (Build, error) {
	root, err := moduleRoot()
	if err != nil {
		return Build{}, err
	}
	found, err := output(exec.Command("git", "-C", root, "rev-parse", "--verify", "--end-of-options", commit+"^{commit}"))
	if err != nil {
		return Build{}, fmt.Errorf("commit %s is %w (%w)", commit, ErrNoCommit, err)
	}
	source := filepath.Join(dir, "source")
	if err := os.MkdirAll(source, 0o700); err != nil {
		return Build{}, err
	}
	archive, err := output(exec.Command("git", "-C", root, "archive", "--format=tar", strings.TrimSpace(found)))
	if err != nil {
		return Build{}, err
	}
	unpack := exec.Command("tar", "-x", "-f", "-", "-C", source)
	unpack.Stdin = strings.NewReader(archive)
	if _, err := output(unpack); err != nil {
		return Build{}, err
	}
	return compile(source, dir)
}

// BuildPresent compiles the sidecar of the working tree under dir, as BuildRelease does a commit's.
func BuildPresent(dir string) (Build, error) {
	root, err := moduleRoot()
	if err != nil {
		return Build{}, err
	}
	return compile(root, dir)
}

func compile(source, dir string) (Build, error) {
	binary, err := filepath.Abs(filepath.Join(dir, "atomgate"))
	if err != nil {
		return Build{}, err
	}
	build := Build{Source: source, Binary: binary}
	_, err = build.Go("build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./cmd/atomgate")
	return build, err
}

// Go runs a subcommand of go in the source tree, and returns what it printed. It has a
// release's settings, under which equal packages of all trees share the build cache.
func (b Build) Go(subcommand string, args ...string) (string, error) {
	cmd := exec.Command("go", append([]string{subcommand, "-trimpath"}, args...)...)
	cmd.Dir = b.Source
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return output(cmd)
}

func moduleRoot() (string, error) {
	goMod, err := output(exec.Command("go", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	root, inModule := strings.CutSuffix(strings.TrimSpace(goMod), "/go.mod")
	if !inModule {
		return "", errors.New("the working directory is outside atomgate's source")
	}
	return root, nil
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(stdout), nil
}

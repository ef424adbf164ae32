package testgate

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Build compiles the atomgate binary, for tests of signals, flags and crashes, and returns its path.
func Build(t testing.TB) string {
	t.Helper()
	return BuildProgram(t, "github.com/atomgate/atomgate/cmd/atomgate")
}

// BuildProgram compiles a main package with a release's settings, so that all builds of a test run share one cache.
func BuildProgram(t testing.TB, pkg string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), filepath.Base(pkg))
	if output, err := exec.Command("env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", binary, pkg).CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return binary
}

package testgate

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// raceVariable is set to 1 to build programs with the race detector, which also poisons their buffers.
const raceVariable = "ATOMGATE_TEST_RACE"

// Build compiles the atomgate binary, for tests of signals, flags and crashes, and returns its path.
func Build(t testing.TB) string {
	t.Helper()
	return BuildProgram(t, "github.com/atomgate/atomgate/cmd/atomgate")
}

// BuildProgram compiles a main package with the settings of a release, or else
// of make test, so that it finds its packages in the build cache.
func BuildProgram(t testing.TB, pkg string) string {
	t.Helper()
	cgo, race := "CGO_ENABLED=0", "-race=false"
	if os.Getenv(raceVariable) == "1" {
		cgo, race = "CGO_ENABLED=1", "-race"
	}
	binary := filepath.Join(t.TempDir(), filepath.Base(pkg))
	// Tables for a debugger take half of the linker's time.
	cmd := exec.Command("go", "build", "-trimpath", race, "-ldflags=-s -w", "-o", binary, pkg)
	cmd.Env = append(cmd.Environ(), cgo)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return binary
}

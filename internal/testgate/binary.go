package testgate

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const (
	// raceVariable is set to 1 to build programs with the race detector, which also poisons their buffers.
	raceVariable = "ATOMGATE_TEST_RACE"
	// binaryVariable names an atomgate that is built already, which spares each suite the linking.
	binaryVariable = "ATOMGATE_TEST_BINARY"
)

// Build compiles the atomgate binary, for tests of signals, flags and crashes, and returns its path.
func Build(t testing.TB) string {
	t.Helper()
	if built := os.Getenv(binaryVariable); built != "" {
		return built
	}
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

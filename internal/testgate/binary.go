package testgate

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Build compiles the atomgate binary, for tests of signals, flags and crashes, and returns its path.
func Build(t testing.TB) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "atomgate")
	if output, err := exec.Command("go", "build", "-o", binary, "github.com/atomgate/atomgate/cmd/atomgate").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return binary
}

package testgate

import (
	"os"
	"os/exec"
	"testing"
)

// NeedTool returns the path of a program that few machines have, such as a
// browser or another language's client. Without it, it calls MissingTool.
func NeedTool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		MissingTool(t, name+" is not on PATH")
	}
	return path
}

// MissingTool skips the test and says why, or fails it if ATOMGATE_TEST_REQUIRE_TOOLS=1.
func MissingTool(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("ATOMGATE_TEST_REQUIRE_TOOLS") == "1" {
		t.Fatalf("%s, and ATOMGATE_TEST_REQUIRE_TOOLS=1", why)
	}
	t.Skipf("%s; .ci/install installs it on Debian", why)
}

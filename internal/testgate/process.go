package testgate

import (
	"os/exec"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// StartProcess runs a launch.SidecarCommand until the test ends, and returns once it is ready.
func StartProcess(t testing.TB, cmd *exec.Cmd) *launch.Sidecar {
	t.Helper()
	sidecar, err := launch.NewSidecar(cmd)
	testredis.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%v printed:\n%s", cmd.Args, sidecar.Log())
		}
		sidecar.Close()
	})
	return sidecar
}

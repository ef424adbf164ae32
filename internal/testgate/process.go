package testgate

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// bugReport matches what a sidecar prints for a race, a crash, or a panic that it recovered from.
var bugReport = regexp.MustCompile(`(?m)^WARNING: DATA RACE|^panic: |^fatal error: |panic while `)

// StartProcess runs a launch.SidecarCommand until the test ends, and returns once it is ready.
// The test fails if the sidecar reports a race or a panic.
func StartProcess(t testing.TB, cmd *exec.Cmd) *launch.Sidecar {
	t.Helper()
	sidecar, err := launch.NewSidecar(cmd)
	testredis.Must(t, err)
	t.Cleanup(func() {
		defer sidecar.Close()
		// Shutting down can race too, so the log is read after it.
		sidecar.Stop()
		log := sidecar.Log()
		if bugReport.MatchString(log) {
			t.Errorf("%v reported a race or a panic:\n%s", cmd.Args, log)
		} else if t.Failed() {
			t.Logf("%v printed:\n%s", cmd.Args, log)
		}
	})
	return sidecar
}

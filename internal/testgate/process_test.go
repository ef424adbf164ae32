// Without the tag, a plain go test would need a C compiler, and compile the standard library once more.
//go:build race

package testgate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// verdict keeps the failure that would have been its test's.
type verdict struct {
	testing.TB
	failure string
}

func (v *verdict) Errorf(format string, args ...any) { v.failure = fmt.Sprintf(format, args...) }

func TestPlantedBugsAreCaught(t *testing.T) {
	t.Setenv(raceVariable, "1")
	binary := BuildProgram(t, "./testdata/planted")
	visit := func(path string) (body, failure string) {
		var v verdict
		t.Run(path, func(t *testing.T) {
			v.TB = t
			sidecar := StartProcess(&v, launch.SidecarCommand(binary, nil))
			var err error
			_, body, err = sidecar.Get("/" + path)
			testredis.Must(t, err)
			// A report must outlast the process that made it.
			testredis.Must(t, sidecar.Restart())
		})
		return body, v.failure
	}

	if _, failure := visit("race"); !strings.Contains(failure, "DATA RACE") {
		t.Errorf("a race gave the failure %q", failure)
	}
	if body, failure := visit("stale"); body != "dbdbdb" || failure != "" {
		t.Errorf("a stale buffer holds %s, with the failure %q; want poison, and no failure", body, failure)
	}
}

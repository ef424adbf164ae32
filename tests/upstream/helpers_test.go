// Package upstream tests the Redis side of the sidecar with one scripted fault
// at a time: lost replies, restarts, redirects, failovers and overload.
package upstream

import (
	"fmt"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// Every sidecar here runs in this process, so a goroutine that outlives one is found.
func TestMain(m *testing.M) { testgate.RunWithoutLeaks(m) }

const (
	// patient is the upstream.timeout of a test that must never reach it, and hasty of one that waits for it.
	patient = "25s"
	hasty   = "1s"

	redirects = `atomgate_upstream_errors_total{kind="redirect"}`
	refusals  = `atomgate_upstream_errors_total{kind="refused"}`

	// writeThenFail is a script that counts its runs and then returns its argument as an error.
	writeThenFail = "redis.call('INCR', KEYS[1]) return {err = ARGV[1]}"
)

// start runs a sidecar with the team's command WRITE.FAIL, and more lines of config.
func start(t *testing.T, url, timeout string, more ...string) *testgate.Gate {
	t.Helper()
	return testgate.Start(t, testgate.Options{
		Upstream: url,
		Files:    map[string]string{"fail.lua": writeThenFail},
		YAML: "upstream: {timeout: " + timeout + `}
commands:
  WRITE.FAIL:
    summary: Write, then fail
    script: fail.lua
    args: [{name: who, type: id}, {name: error, type: string}]
    keys: ["{<who>}:runs"]
` + strings.Join(more, "\n"),
	})
}

func locate(t *testing.T, cluster *launch.Cluster, key string) (slot int, owner, other *launch.Server) {
	t.Helper()
	slot, owner, other, err := cluster.Locate(key)
	testredis.Must(t, err)
	return slot, owner, other
}

func awaitStatus(t *testing.T, gate *testgate.Gate, want int) {
	t.Helper()
	testredis.Eventually(t, fmt.Sprint("/readyz to give ", want), func() bool {
		status, _ := gate.Get(t, "/readyz")
		return status == want
	})
}

// Package dropin tests what lets existing software run unchanged: failures that look
// like Redis's own, the cluster that clients see, and the commands that need a connection.
package dropin

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// The tests mostly wait, so more of them fit than there are cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	testgate.RunWithoutLeaks(m)
}

const (
	// patient is the upstream.timeout of a test that must never reach it, and hasty of one that outlasts it.
	patient = 10 * time.Minute
	hasty   = time.Second
)

// start runs a sidecar, and waits until it has found Redis.
func start(t *testing.T, url string, timeout time.Duration, yaml string) *testgate.Gate {
	t.Helper()
	yaml = fmt.Sprintf("upstream: {timeout: %dms}\n%s", timeout.Milliseconds(), yaml)
	gate := testgate.Start(t, testgate.Options{Upstream: url, YAML: yaml})
	testredis.Eventually(t, "the sidecar to be ready", func() bool {
		status, _ := gate.Get(t, "/readyz")
		return status == 200
	})
	return gate
}

func startDropIn(t *testing.T, url string, timeout time.Duration) *testgate.Gate {
	t.Helper()
	return start(t, url, timeout, "drop_in: true")
}

// onBothSides holds Redis itself and a sidecar to the same expectations, each with a new server.
func onBothSides(t *testing.T, check func(t *testing.T, server *launch.Server, addr string)) {
	t.Run("directly", func(t *testing.T) {
		server := testredis.Server(t)
		check(t, server, server.Addr())
	})
	t.Run("through the sidecar", func(t *testing.T) {
		server := testredis.Server(t)
		check(t, server, start(t, server.URL(), patient, "").Addr())
	})
}

// freeze pauses a server until the function that it returns is called.
func freeze(t *testing.T, server *launch.Server) (thaw func()) {
	t.Helper()
	testredis.Must(t, server.Pause())
	return func() { testredis.Must(t, server.Resume()) }
}

// keysApart returns a key on each of two masters.
func keysApart(t *testing.T, cluster *launch.Cluster) (keys [2]string, owners [2]*launch.Server) {
	t.Helper()
	keys = [2]string{"a", "b"}
	for i, key := range keys {
		var err error
		_, owners[i], _, err = cluster.Locate(key)
		testredis.Must(t, err)
	}
	if owners[0] == owners[1] {
		t.Fatalf("%q are on one master", keys)
	}
	return keys, owners
}

// withUsers declares ops, who may do anything, game, who has only its own keys, and two users with a list of commands.
const withUsers = `
users:
  - {name: ops, password_sha256: HASH}
  - {name: game, password_sha256: HASH, keys: ["game:*"]}
  - {name: globbed, password_sha256: HASH, commands: ["CLIENT*", "@read", "@admin", "BLPOP"]}
  - {name: named, password_sha256: HASH, commands: ["CLIENT|KILL", "CLIENT|UNBLOCK"]}
`

func startWithUsers(t *testing.T, url string) *testgate.Gate {
	t.Helper()
	hash := fmt.Sprintf("'%x'", sha256.Sum256([]byte("secret")))
	return start(t, url, patient, strings.ReplaceAll(withUsers, "HASH", hash))
}

func login(t *testing.T, gate *testgate.Gate, user string) *testredis.Client {
	t.Helper()
	c := gate.Dial(t)
	c.Expect("OK", "AUTH", user, "secret")
	return c
}

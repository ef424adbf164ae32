// Package relay tests ordinary commands through the sidecar against real
// servers: equal bytes, transactions, blocking commands, pub/sub, and a cluster
// that looks like one server.
package relay

import (
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// audited starts a sidecar whose policy only warns, and whose timeout outlasts a loaded machine's stalls.
func audited(t *testing.T, url string) *testgate.Gate {
	return testgate.Start(t, testgate.Options{Upstream: url, Audit: true, YAML: "upstream: {timeout: 60s}"})
}

func start(t *testing.T) (*launch.Server, *testgate.Gate) {
	server := testredis.Server(t)
	return server, audited(t, server.URL())
}

func stat(t *testing.T, server *launch.Server, field string) int {
	t.Helper()
	fields, err := server.Info("all")
	testredis.Must(t, err)
	n, err := strconv.Atoi(fields[field])
	testredis.Must(t, err)
	return n
}

// has reports whether the upstream knows a command, which differs between versions.
func has(c *testredis.Client, command string) bool {
	return !c.Do("COMMAND", "INFO", command).Elems[0].IsNil()
}

func TestWhatIsAlwaysRefused(t *testing.T) {
	t.Parallel()
	_, gate := start(t)
	c := gate.Dial(t)
	for _, command := range []string{
		"MONITOR", "SYNC", "PSYNC ? -1", "REPLCONF ack 0", "SCRIPT DEBUG yes", "script debug\x00 yes",
		"ASKING",
	} {
		c.Expect("-ERR ... is not available through atomgate: ...", strings.Fields(command)...)
		c.Expect("nil", "GET", "k")
	}
}

func TestSelectReachesThatDatabase(t *testing.T) {
	t.Parallel()
	server, gate := start(t)
	testredis.PlayClients(t, gate.Addr(), `
		a SELECT 3 => OK
		a RPUSH l x y => 2
		b EXISTS l => 0
		a BLPOP l 1 => ["l" "x"]
		b RPUSH l zero => 1
		b BLPOP l 1 => ["l" "zero"]
		a MULTI => OK
		a TRYSPIN p => QUEUED
		a EXEC => [1]`)
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("0", "DBSIZE")
	direct.Expect("OK", "SELECT", "3")
	direct.Expect("2", "EXISTS", "l", "{p}:spins")
}

func TestBlockingCommands(t *testing.T) {
	t.Parallel()
	server, gate := start(t)
	other := gate.Dial(t)
	awaitBlocked := func(t *testing.T, n int) {
		testredis.Eventually(t, "Redis has that many blocked clients", func() bool { return stat(t, server, "blocked_clients") == n })
	}
	for _, use := range []struct{ block, wake, want string }{
		{"BLPOP l 0", "RPUSH l a", `["l" "a"]`},
		{"BLMOVE l m LEFT LEFT 0", "RPUSH l b", `"b"`},
		{"BZPOPMIN z 0", "ZADD z 1 a", `["z" "a" "1"]`},
		{"XREAD BLOCK 0 STREAMS s $", "XADD s 1-1 f v", `[["s" [["1-1" ["f" "v"]]]]]`},
	} {
		t.Run(use.block, func(t *testing.T) {
			c := gate.Dial(t)
			c.Write("SET order before\r\n" + use.block + "\r\nGETSET order after\r\n")
			c.ExpectNext("OK")
			awaitBlocked(t, 1)
			c.Send("GET", "order")
			other.Expect(`"before"`, "GET", "order")
			other.Do(strings.Fields(use.wake)...)
			for _, want := range []string{use.want, `"before"`, `"after"`} {
				c.ExpectNext(want)
			}
		})
	}
	t.Run("a client that leaves takes nothing", func(t *testing.T) {
		c := gate.Dial(t)
		c.Send("BLPOP", "jobs", "0")
		awaitBlocked(t, 1)
		c.Close()
		awaitBlocked(t, 0)
		other.Expect("1", "RPUSH", "jobs", "a")
		other.Expect(`["a"]`, "LRANGE", "jobs", "0", "-1")
	})
	t.Run("a wait may outlast upstream.timeout", func(t *testing.T) {
		hasty := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: "upstream: {timeout: 2s}"})
		hasty.Dial(t).Expect("nil", "BLPOP", "none", "2.5")
	})
}

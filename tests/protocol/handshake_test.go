package protocol

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func checkHandshake(t *testing.T, gate *testgate.Gate) {
	inBothProtocols(t, gate, func(t *testing.T, c *testredis.Client, version string) {
		c.Play(`
			ping => PONG
			PING a => "a"
			PING a b => -ERR wrong number of arguments for 'ping' command
			ECHO a => "a"
			ECHO => -ERR wrong number of arguments for 'echo' command
			HELLO 4 => -NOPROTO ...
			HELLO x => -ERR Protocol version is not an integer...
			HELLO 2 SETNAME => -ERR Syntax error in HELLO option 'SETNAME'
			HELLO 3 SETNAME lost AUTH nobody x => -WRONGPASS ...
			AUTH x => -ERR AUTH <password> called without any password...
			AUTH default x => OK
			AUTH a b c => -ERR syntax error
			SELECT 0 => OK
			SELECT x => -ERR value is not an integer or out of range
			CLIENT GETNAME => nil
			CLIENT SETNAME app => OK
			CLIENT SETNAME é => -ERR Client names cannot contain...
			client getname => "app"
			CLIENT SETINFO lib-name mine => OK
			CLIENT SETINFO LIB-VER 1.2 => OK
			CLIENT SETINFO colour red => -ERR Unrecognized option 'colour'
			CLIENT PAUSE 1 => -ERR unknown subcommand...
			CLIENT REPLY OFF => -ERR unknown subcommand...
			CLIENT MAINT_NOTIFICATIONS on => -ERR unknown subcommand...
			CLIENT => -ERR wrong number of arguments for 'client' command
			CLUSTER SLOTS => -ERR This instance has cluster support disabled
			COMMAND DOCS board.add => ..."board.add"..."summary"...
			COMMAND INFO tryspin => [["tryspin" -2 ...`)
		c.Expect("-ERR Client names cannot be longer...", "CLIENT", "SETNAME", strings.Repeat("n", 257))

		hello, info, self := c.Do("HELLO"), c.Do("INFO"), c.Do("CLIENT", "INFO")
		if resp3 := version == "3"; (hello.Kind == testredis.Map) != resp3 || (info.Kind == testredis.Verbatim) != resp3 {
			t.Errorf("HELLO is %c and INFO %c", hello.Kind, info.Kind)
		}
		id := fmt.Sprintf("id=%d ", c.Int("CLIENT", "ID"))
		mustContain(t, self.Text, id, "id="+hello.Field("id").Text+" ", " name=app ", " resp="+version, " lib-name=mine lib-ver=1.2")
		mustContain(t, gate.Dial(t).Do("CLIENT", "LIST").Text, id)
		mustContain(t, info.Text, "redis_version:"+hello.Field("version").Text+"\r\n",
			"loading:0\r\n", "redis_mode:standalone\r\n", "cluster_enabled:0\r\n", "maxmemory_policy:", "# Atomgate\r\n")
		if got := c.Do("INFO", "CLUSTER").Text; got != "# Cluster\r\ncluster_enabled:0\r\n" {
			t.Errorf("INFO CLUSTER is %q", got)
		}

		c.Play(`
			MULTI => OK
			RESET => RESET
			EXEC => -ERR EXEC without MULTI
			CLIENT GETNAME => nil
			HELLO => ["server" "redis" ... "proto" 2 ... "mode" "standalone" "role" "master" "modules" []]
			HELLO 3 SETNAME again => {"server": "redis", ...
			CLIENT GETNAME => "again"
			QUIT => OK`)
		c.ExpectClosed()
	})
}

func TestHandshake(t *testing.T) { onBothStores(t, checkHandshake) }

func TestHandshakeWhileTheUpstreamIsDown(t *testing.T) {
	t.Parallel()
	const hasty = "upstream: {timeout: 100ms}"
	t.Run("from the start", func(t *testing.T) {
		gate := testgate.Start(t, testgate.Options{Upstream: "redis://" + testredis.FreeAddr(t), YAML: hasty})
		checkHandshake(t, gate)
		gate.Dial(t).Play(`
			INFO atomgate => ...upstream_state:down...
			GET k => -UNAVAILABLE ...`)
	})
	t.Run("later", func(t *testing.T) {
		server := testredis.Server(t)
		gate := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: hasty})
		c := gate.Dial(t)
		testredis.Eventually(t, "the upstream is up", func() bool { return c.Do("GET", "k").IsNil() })
		server.Kill()
		testredis.Eventually(t, "the outage is noticed", func() bool { return c.Do("INFO").Matches("...upstream_state:down...") })
		checkHandshake(t, gate)
		c.Expect(`[["get" 2 ...`, "COMMAND", "INFO", "get")
	})
}

func TestInfoShowsTheUpstreamsFacts(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--maxmemory-policy", "allkeys-lru")
	theirs, err := server.Info("server")
	testredis.Must(t, err)
	c := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient}).Dial(t)
	mustContain(t, c.Do("INFO").Text, "redis_version:"+theirs["redis_version"]+"\r\n", "maxmemory_policy:allkeys-lru\r\n", "upstream:single\r\n")
}

func TestHelloWithAuthAsTheFirstCommand(t *testing.T) {
	t.Parallel()
	gate := onEmbedded(t, fmt.Sprintf(`users: [{name: u, password_sha256: ["%x"], commands: ["*"], keys: ["*"]}]`, sha256.Sum256([]byte("p"))))
	gate.Dial(t).Play(`
		HELLO 3 => -NOAUTH ...
		HELLO 3 AUTH u wrong => -WRONGPASS ...
		PING => -NOAUTH ...
		AUTH u p => OK
		PING => PONG
		RESET => RESET
		PING => -NOAUTH ...`)

	// The limit for strangers must be gone by the very next command.
	c := gate.Dial(t)
	c.Write(testredis.Encode("HELLO", "3", "AUTH", "u", "p") + testredis.Encode("SET", "k", strings.Repeat("v", 10_000)))
	c.ExpectNext(`{"server": "redis", ...`)
	c.ExpectNext("OK")
}

func TestSelect(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, gate *testgate.Gate) {
		gate.Dial(t).Play(`
			SELECT 1 => OK
			SET k one => OK
			COUNTER.INCR n => 1
			SELECT 16 => -ERR DB index is out of range
			SELECT -1 => -ERR DB index is out of range
			GET {n}:counter => "1"
			RESET => RESET
			GET k => nil
			COUNTER.GET n => 0
			SELECT 1 => OK
			GET k => "one"`)
	})
}

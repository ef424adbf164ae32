// Package access tests users, TLS and the sidecar's own credentials over the wire.
package access

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
	"github.com/atomgate/atomgate/proxy"
)

const patient = "upstream: {timeout: 30s}\n"

func hash(password string) string { return fmt.Sprintf("'%x'", sha256.Sum256([]byte(password))) }

// user is an entry of users whose password is its name and "-pw".
func user(name, rest string) string {
	return "  - {name: " + name + ", password_sha256: " + hash(name+"-pw") + ", " + rest + "}\n"
}

func login(t *testing.T, g *testgate.Gate, name string) *testredis.Client {
	t.Helper()
	c := g.Dial(t)
	c.Expect("OK", "AUTH", name, name+"-pw")
	return c
}

func reload(t *testing.T, g *testgate.Gate, yaml string) {
	t.Helper()
	testredis.Must(t, os.WriteFile(g.ConfigFile, []byte(yaml), 0o600))
	testredis.Must(t, g.Reload())
}

func expectAll(c *testredis.Client, want string, commands ...string) {
	for _, command := range commands {
		c.Expect(want, strings.Fields(command)...)
	}
}

func expectAllowed(t *testing.T, c *testredis.Client, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if err := c.Do(strings.Fields(command)...).Err(); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestAuthentication(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{Audit: true, YAML: "users:\n" + user("game", "") + user("default", "")})
	c := g.Dial(t)
	expectAll(c, "-NOAUTH ...", "PING", "GET k", "TRYSPIN p", "INFO", "COMMAND", "CLIENT LIST", "MULTI", "SLOWLOG GET", "GATE.REPORT", "SUBSCRIBE c", "HELLO 3")
	expectAll(c, "-WRONGPASS ...", "AUTH game wrong", "AUTH nobody game-pw", "AUTH GAME game-pw", "AUTH game-pw",
		"AUTH game "+strings.Trim(hash("game-pw"), "'"), "HELLO 3 AUTH game wrong")
	c.Expect("-NOAUTH ...", "PING")
	c.Expect("OK", "AUTH", "default-pw")
	c.Expect("{...}", "HELLO", "3", "AUTH", "game", "game-pw")
	c.Expect("-WRONGPASS ...", "AUTH", "default", "wrong")
	c.Expect(`... user=game ...`, "CLIENT", "INFO")
	expectAllowed(t, c, "SETNX k v")
	c.Expect(`[{... "who": "game", ...}]`, "GATE.REPORT")
	c.Expect("RESET", "RESET")
	c.Expect("-NOAUTH ...", "GET", "k")
	if strings.Contains(g.Log(), "-pw") {
		t.Error("a password is in the log")
	}
}

func TestRotationAndRevocation(t *testing.T) {
	t.Parallel()
	game := func(rest string) string { return "users:\n" + user("ops", "") + "  - {name: game, " + rest + "}\n" }
	g := testgate.Start(t, testgate.Options{YAML: game("password_sha256: [" + hash("game-pw") + ", " + strings.ToUpper(hash("neu ü")) + "]")})
	old := login(t, g, "game")
	g.Dial(t).Expect("OK", "AUTH", "game", "neu ü")

	reload(t, g, game("commands: [GET], password_sha256: "+hash("neu ü")))
	g.Dial(t).Expect("-WRONGPASS ...", "AUTH", "game", "game-pw")
	old.Expect("nil", "GET", "k")
	old.Expect("-NOPERM ...", "SET", "k", "v")

	reload(t, g, "users:\n"+user("ops", ""))
	old.Expect("-NOAUTH ...", "GET", "k")
}

func TestAReloadReachesQueuedCommands(t *testing.T) {
	t.Parallel()
	game := func(rest string) string { return patient + "users:\n" + user("game", rest) }
	g := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: game("")})
	c := login(t, g, "game")
	for _, step := range []struct{ after, want string }{
		{game("commands: [TRYSPIN]"), "-EXECABORT ... NOPERM ... 'incr' command"},
		{game(`keys: ["{p}:n"]`), "-EXECABORT ... NOPERM ... '{p}:spins' key"},
		{game(`keys: ["{p}:*"]`), "[1 PONG 1]"},
	} {
		reload(t, g, game(""))
		c.Expect("OK", "MULTI")
		expectAll(c, "QUEUED", "INCR {p}:n", "PING", "TRYSPIN p")
		reload(t, g, step.after)
		c.Expect(step.want, "EXEC")
	}

	c.Expect("OK", "MULTI")
	c.Expect("QUEUED", "LOCK.ACQUIRE", "p", "t", "1h")
	reload(t, g, game("")+"locks: {replicas: 1}")
	c.Expect("-EXECABORT ... cannot wait inside MULTI...", "EXEC")
}

func TestWhoAmINeedsNoRedis(t *testing.T) {
	t.Parallel()
	users := "users:\n" + user("game", "")
	embedded := login(t, testgate.Start(t, testgate.Options{YAML: users}), "game")
	embedded.Expect(`"game"`, "ACL", "WHOAMI")
	embedded.Expect("-ERR only ACL WHOAMI ...", "ACL", "LIST")

	g := testgate.Start(t, testgate.Options{Upstream: "redis://" + testredis.FreeAddr(t), YAML: "upstream: {timeout: 100ms}\n" + users})
	c := login(t, g, "game")
	c.Expect(`"game"`, "ACL", "WHOAMI")
	expectAllowed(t, c, "CONFIG GET slowlog-max-len")
	expectAll(c, "-UNAVAILABLE ...", "ACL LIST", "CONFIG GET maxmemory")
}

func TestRequestsAreSmallBeforeAuth(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{YAML: "users:\n" + user("game", "")})
	stranger := g.Dial(t)
	stranger.Write("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$5000\r\n")
	stranger.ExpectNext("-ERR Protocol error: ... before AUTH...")
	stranger.ExpectClosed()

	c := g.Dial(t)
	c.Write(testredis.Encode("AUTH", "game", "game-pw") + testredis.Encode("SET", "k", strings.Repeat("v", 100_000)))
	c.ExpectNext("OK")
	c.ExpectNext("OK")
	c.Expect("RESET", "RESET")
	c.Write("*2\r\n$4\r\nECHO\r\n$5000\r\n")
	c.ExpectNext("-ERR Protocol error: ...")
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	// Audit mode relaxes the policy, and must leave all of this as it is.
	g := testgate.Start(t, testgate.Options{
		Upstream: testredis.Server(t, "--notify-keyspace-events", "KEA").URL(), Audit: true,
		Files: map[string]string{"touch.lua": "return 1"},
		YAML: patient + `
quotas: {api: {limit: 9, window: 1h}, paid: {limit: 9, window: 1h}}
boards: [{match: "a-week", period: week}]
commands: {PAIR.TOUCH: {script: touch.lua, args: [{name: a, type: id}, {name: b, type: id}], keys: ["{<a>}:x", "{<a>}:<b>"]}}
users:
` + user("game", `commands: [tryspin, "BOARD.*", "@Read"]`) + user("locks", `commands: ["@lock", "@custom"]`) + user("none", "commands: []") +
			user("subs", `commands: ["slowlog|get", "CONFIG|GET", "OBJECT|ENCODING"]`) + user("keyless", "keys: []") +
			user("a", `keys: ["{a*}:spins", "{a*}:board", "{a*}:quota:api", "{a*}:x", "a:*", "*:events"]`) +
			user("named", `commands: ["@all", SCAN, EVAL, SORT, GATE.SCRIPTS], keys: ["a:*"]`),
	})
	t.Run("commands", func(t *testing.T) {
		c := login(t, g, "game")
		expectAllowed(t, c, "TRYSPIN p", "BOARD.ADD b m 1", "board.top b", "GET k", "COUNTER.GET n", "LOCK.INFO l", "DBSIZE")
		c.Expect("-NOPERM User game has no permissions to run the 'set' command", "SET", "k", "v")
		expectAll(c, "-NOPERM ...", "COUNTER.INCR n", "QUOTA.RESET spins p", "FLUSHALL", "EVAL return(1) 0", "SLOWLOG GET",
			"CONFIG SET slowlog-max-len 0", "GATE.REPORT", "GATE.SCRIPTS", "SUBSCRIBE c", "PUBLISH c m", "PAIR.TOUCH a x")
		c = login(t, g, "locks")
		expectAllowed(t, c, "LOCK.ACQUIRE l t 1s", "LOCK.RELEASE l t", "PAIR.TOUCH a x")
		expectAll(c, "-NOPERM ...", "TRYSPIN p", "GET k")
	})
	t.Run("subcommands", func(t *testing.T) {
		c := login(t, g, "subs")
		expectAllowed(t, c, "SLOWLOG GET", "CONFIG GET slowlog-max-len", "CONFIG GET maxmemory", "OBJECT encoding k")
		expectAll(c, "-NOPERM ...", "SLOWLOG RESET", "CONFIG SET slowlog-max-len 0", "CONFIG SET maxmemory 0", "OBJECT FREQ k")
	})
	t.Run("handshake and transactions need no grant", func(t *testing.T) {
		c := login(t, g, "none")
		expectAllowed(t, c, "HELLO 2", "PING", "ECHO x", "SELECT 0", "CLIENT SETNAME n", "INFO", "COMMAND COUNT", "WATCH k", "UNWATCH", "MULTI")
		c.Expect("-NOPERM ...", "SET", "k", "v")
		c.Expect("-EXECABORT ...", "EXEC")
	})
	t.Run("keys", func(t *testing.T) {
		c := login(t, g, "a")
		expectAllowed(t, c, "TRYSPIN a1 ID r", "BOARD.INCR a-week m 1 ID r", "QUOTA.TAKE api a1", "PAIR.TOUCH a1 x", "MSET a:1 v a:2 v", "CL.THROTTLE a:t 1 1 1", "TIME")
		c.Expect("-NOPERM User a has no permissions to access the '{b}:spins' key", "TRYSPIN", "b")
		expectAll(c, "-NOPERM ... key", "GET b:1", "MGET a:1 b:1", "RENAME a:1 b:1", "WATCH b:1", "BLPOP a:l b:l 1", "BOARD.TOP b", "LOCK.INFO a1",
			"QUOTA.TAKE api a1 AND paid", "PAIR.TOUCH a1 y", "CL.THROTTLE b:t 1 1 1")
		expectAll(c, "-NOPERM ... granted by name", "SCAN 0", "KEYS a:*", "RANDOMKEY", "DBSIZE", "FLUSHDB", "EVAL return(1) 1 a:1", "SORT a:l BY b:*",
			"SORT a:l GET b:*", "SLOWLOG GET", "CONFIG GET slowlog-max-len", "GATE.REPORT", "GATE.SCRIPTS", "PUBSUB CHANNELS")
		expectAll(login(t, g, "keyless"), "-NOPERM ...", "GET a:1", "TRYSPIN a1", "SCAN 0")
	})
	t.Run("granted by name", func(t *testing.T) {
		c := login(t, g, "named")
		expectAllowed(t, c, "SCAN 0", "EVAL return(1) 1 a:1", "SORT a:l GET b:*", "GATE.SCRIPTS")
		expectAll(c, "-NOPERM ...", "EVAL return(1) 1 b:1", "SORT a:l STORE b:l", "KEYS *", "GATE.REPORT")
	})
	t.Run("channels", func(t *testing.T) {
		c := login(t, g, "a")
		expectAll(c, "-NOPERM ... channel", "PUBLISH b:news m", "SUBSCRIBE a:news b:news", "PSUBSCRIBE *", "PSUBSCRIBE [ab]:*",
			"PSUBSCRIBE *:events", "SUBSCRIBE __keyspace@0__:b:events", "PUBLISH __keyevent@0__:events m")
		c.Expect(`["subscribe" "a:news" 1]`, "SUBSCRIBE", "a:news")
		c.Expect(`["psubscribe" "a:*" 2]`, "PSUBSCRIBE", "a:*")
		login(t, g, "a").Expect("2", "PUBLISH", "a:news", "m")
	})
	t.Run("other users' connections are hidden", func(t *testing.T) {
		login(t, g, "game").Expect("OK", "CLIENT", "SETNAME", "player-b")
		if list := login(t, g, "a").Do("CLIENT", "LIST").Text; strings.Contains(list, "player-b") || !strings.Contains(list, "user=a ") {
			t.Errorf("CLIENT LIST gave %q", list)
		}
	})
}

func TestCommandListsThatWouldBeMisread(t *testing.T) {
	t.Parallel()
	for entry, want := range map[string]string{
		"@reads": "is not a category", "+get": "must be one name", "-@dangerous": "must be one name", "GET SET": "must be one name", "GET,SET": "must be one name",
	} {
		cfg, err := config.Load(config.Source{})
		testredis.Must(t, err)
		cfg.Users = []config.User{{Name: "game", Commands: config.List{entry}}}
		if err := proxy.Check(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", entry, err)
		}
	}
}

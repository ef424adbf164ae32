package policy

import (
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestWhoIsHurtingRedis(t *testing.T) {
	server := testredis.Server(t)
	testredis.Dial(t, server.Addr()).Expect("nil", "EVAL", "for i = 1, 300000 do redis.call('SADD', 'all:users', i) end", "0")
	g := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient + "budget: {limit: 1ms}"})
	c := g.Dial(t)
	run(t, c, "CLIENT SETNAME export", "SMEMBERS all:users", "GET cold")
	c.Expect("OK", "SET", "blob:1", strings.Repeat("x", 20<<20))
	for range 20 {
		run(t, c, "GET hot")
	}
	c.Play(`
		GATE.KEYS HOT => [["key" "hot" "count" ... "command" "GET" "client" "export 127.0.0.1:..."] ...]
		GATE.KEYS big => [["key" "blob:1" "bytes" 209715... "command" "SET" "client" "export ..."] ["key" "all:users" ...]]
		GATE.KEYS COLD => -ERR the syntax is ...
		SLOWLOG GET => [[... ["SET" "blob:1" ...] "127.0.0.1:..." "export"] [... ["SMEMBERS" "all:users"] "127.0.0.1:..." "export"]]
		GATE.REPORT => [..."big_value" "command" "SET" "keys" "blob:*" "who" "export"..."slow_command" "command" "SMEMBERS" "keys" "all:*" "who" "export"...]`)
}

func TestAScriptShowsItsOwnerAndFirstLine(t *testing.T) {
	t.Parallel()
	c := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient}).Dial(t)
	run(t, c, "CLIENT SETNAME billing-7")
	c.Expect("1", "EVALSHA", c.Do("SCRIPT", "LOAD", "\n  -- charge a card\r\nreturn 1").Text, "0")
	c.Expect(`[[... "owner" "billing-*" "first_line" "-- charge a card"]]`, "GATE.SCRIPTS")
}

func TestRealKeysNeedTheirOwnPermission(t *testing.T) {
	t.Parallel()
	yaml := "users:\n" + user("viewer", `commands: ["GATE.*", "@admin"]`) + user("ops", "commands: GATE.KEYS")
	testgate.Start(t, testgate.Options{YAML: yaml}).Dial(t).Play(`
		AUTH viewer secret => OK
		GATE.REPORT => []
		GATE.KEYS HOT => -NOPERM ...
		AUTH ops secret => OK
		GATE.KEYS HOT => []`)
}

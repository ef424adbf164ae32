package policy

import (
	"os"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestFleet(t *testing.T) {
	t.Parallel()
	const shop = "fleet: {name: shop}\n"
	eachUpstream(t, func(t *testing.T, url string, _ bool) {
		start := func(yaml string) *testgate.Gate {
			return testgate.Start(t, testgate.Options{Upstream: url, YAML: patient + yaml})
		}
		a := start(shop + "quotas: {api: {limit: 5, window: 60s}}")
		b := start(shop + "quotas: {api: {window: 1m, limit: 5, algorithm: Fixed}}\npolicy: {audit: true}\nlimits: {max_clients: 9}")
		start("").Dial(t).Expect("-ERR this sidecar is in no fleet...", "GATE.REPORT", "FLEET")
		start("fleet: {name: other}").Dial(t).Play("SETNX elsewhere:1 v => 1\nGATE.FLEET => [[...]]")
		first, second := a.Dial(t), b.Dial(t)
		hashes := func() (distinct int) {
			second.Do("GATE.FLEET")
			members := first.Expect("[[...] [...]]", "GATE.FLEET").Elems
			if len(members) != 2 || members[0].Field("mode").Text == members[1].Field("mode").Text {
				t.Fatalf("the members are %v", members)
			}
			hash := members[0].Field("config_hash").Text
			if hash == members[1].Field("config_hash").Text {
				first.Expect(`"...config_hash:`+hash+`..."`, "INFO")
				return 1
			}
			return 2
		}
		if hashes() != 1 {
			t.Error("equal limits have different hashes")
		}
		testredis.Must(t, os.WriteFile(b.ConfigFile, []byte(patient+shop+"quotas: {api: {limit: 6, window: 1m}}\npolicy: {audit: true}"), 0o600))
		testredis.Must(t, b.Reload())
		if _, page := b.Get(t, "/"); hashes() != 2 || !strings.Contains(page, "in quotas.api") {
			t.Errorf("different limits went unnoticed in:\n%s", page)
		}

		run(t, first, "SETNX job:1 v", "QUOTA.TAKE api x")
		run(t, second, "SETNX job:2 v", "SETNX job:3 v", "QUOTA.TAKE api x")
		const all = `[["rule" "lock_without_ttl" "command" "SETNX" "keys" "job:*" "who" "" "count" 3 "fix" "..." "level" "warning" "age" ... "user" "" "globs" []]]`
		first.Await(t, all, "GATE.REPORT", "FLEET")
		first.Await(t, `[["script" "QUOTA.TAKE" "origin" "builtin" "calls" 2 ...]]`, "GATE.SCRIPTS", "FLEET")

		run(t, second, "SETNX job:4 v")
		a.Shutdown()
		b.Shutdown()
		restarted := start(shop).Dial(t)
		restarted.Expect(strings.Replace(all, "3", "4", 1), "GATE.REPORT", "FLEET")
		if members := restarted.Do("GATE.FLEET"); len(members.Elems) != 1 {
			t.Errorf("the members are %v", members)
		}
		for _, part := range []string{"members", "counts", "last"} {
			if restarted.Int("PTTL", "{atomgate-shop}:lock#fleet:"+part) <= 0 {
				t.Errorf("%s does not expire", part)
			}
		}
	})
}

func TestTheFleetsFindingsAreBounded(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	const counts, last = "{atomgate-shop}:lock#fleet:counts", "{atomgate-shop}:lock#fleet:last"
	direct.Expect("nil", "EVAL", `
		local now = redis.call('TIME')[1] * 1000
		for i = 1, 6000 do
			redis.call('ZADD', KEYS[1], 1, i)
			redis.call('ZADD', KEYS[2], now - i * 1000, i)
		end`, "2", counts, last)
	c := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient + "fleet: {name: shop}"}).Dial(t)
	run(t, c, "SETNX job:1 v")
	c.Expect(`[["rule" "lock_without_ttl" ...]]`, "GATE.REPORT", "FLEET")
	direct.Expect("5000", "ZCARD", counts)
	direct.Expect("5000", "ZCARD", last)
}

func TestFindingsComeBackAfterAFlush(t *testing.T) {
	t.Parallel()
	c := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + "fleet: {name: shop}", Audit: true}).Dial(t)
	run(t, c, "MSET a 1 b 2", "MSET a 1 b 2", "GATE.FLEET", "FLUSHDB")
	c.Expect(`[["rule" "cross_slot" "command" "MSET" "keys" "b" "who" "" "count" 2 ...] ["rule" "dangerous" ...]]`, "GATE.REPORT", "FLEET")
}

// Package policy tests the policy rules and GATE.REPORT over the wire.
package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const patient = "upstream: {timeout: 30s}\n"

// breach is a command that breaks one rule, with its reply when it is let through and when it is not.
type breach struct{ command, passed, refused string }

var breaches = map[string][]breach{
	"cross_slot": {
		{"MSET cart:1 a cart:2 b", "OK",
			"-CROSSSLOT cross_slot: keys 'cart:1' and 'cart:2' are in different slots; give them one hash tag, as in '{cart:1}' and '{cart:1}:cart:2'"},
		{"ZUNIONSTORE {a}:sum 2 {a}:z {b}:z", "0", "-CROSSSLOT cross_slot: keys '{a}:sum' and '{b}:z' ... as in '{a}:sum' and '{a}:b:z'"},
		{"EVAL return(1) 2 {a}:x {b}:x", "1", "-CROSSSLOT cross_slot: keys '{a}:x' and '{b}:x' ..."},
		{"SORT {a}:list STORE {b}:list", "0", "-CROSSSLOT cross_slot: keys '{a}:list' and '{b}:list' ..."},
	},
	"key_layout": {
		{"SET user:7 v", "OK", "-POLICY key_layout: 'user:7' is outside keys.allow; use a key that matches {*}:* or cart:*, such as '{user}:7'"},
		{"GET absent", "nil", "-POLICY key_layout: 'absent' is outside keys.allow; ... such as 'cart:absent'"},
		{"MGET cart:none absent", "[nil nil]", "-POLICY key_layout: 'absent' ..."},
		{"GET {}:name", "nil", "-POLICY key_layout: '{}:name' has an empty hash tag... as in '{id}:name'"},
		{"CL.THROTTLE ip:9 15 30 60 0", "[0 16 16 -1 0]", "-POLICY key_layout: 'ip:9' ..."},
	},
	"managed_key": {
		{"DEL {report}:lock", "0", "-POLICY managed_key: DEL would change '{report}:lock'... LOCK.RELEASE report token"},
		{"SET {asha}:spins 0", "OK", "-POLICY managed_key: SET would change '{asha}:spins'... TRYSPIN asha ..."},
		{"DEL {asha}:quota:api", "0", "-POLICY managed_key: ... QUOTA.TAKE api asha LIMIT n WINDOW window ..."},
		{"ZREM {chess}:board asha", "0", "-POLICY managed_key: ... BOARD.REMOVE chess member ..."},
		{"UNLINK {report}:lock#fence", "0", "-POLICY managed_key: ... no longer needed"},
		{"SUNIONSTORE {hits}:counter {hits}:set", "0", "-POLICY managed_key: ... COUNTER.INCR hits ..."},
		{"EVAL return(1) 1 {report}:lock", "1", "-POLICY managed_key: EVAL would change '{report}:lock'..."},
		{"CL.THROTTLE {report}:lock 15 30 60 0", "[0 16 16 -1 0]", "-POLICY managed_key: ..."},
	},
	"dangerous": {
		{"KEYS none:*", "[]", "-POLICY dangerous: KEYS ... use SCAN 0 MATCH none:*"},
		{"FLUSHDB", "OK", "-POLICY dangerous: FLUSHDB ... use SCAN and UNLINK on your own keys"},
		{"flushall", "OK", "-POLICY dangerous: FLUSHALL ..."},
		{"script flush", "OK", "-POLICY dangerous: SCRIPT FLUSH ..."},
		{"CONFIG GET maxmemory", `["maxmemory" "0"]`, "-POLICY dangerous: CONFIG ... run it on Redis directly"},
	},
	"raw_script": {
		{"EVAL return(1) 0", "1", "-POLICY raw_script: EVAL can touch keys that it does not declare; ... under commands in the config"},
		{"EVALSHA " + strings.Repeat("0", 40) + " 0", "-NOSCRIPT ...", "-POLICY raw_script: EVALSHA ..."},
	},
	"inline_limit": {
		{"QUOTA.TAKE api ravi LIMIT 900 WINDOW 1h", "[1 900 ...]", "-POLICY inline_limit: quota 'api' is not declared... declare quotas.api in the config..."},
		{"TRYSPIN ravi 900 60", "1", "-POLICY inline_limit: quota 'spins' ..."},
	},
	"lock_without_ttl": {
		{"SETNX {job}:mutex t", "...", "-POLICY lock_without_ttl: '{job}:mutex' would stay locked ... use LOCK.ACQUIRE job:mutex token 30s"},
		{"SET cart:job t nx", "...", "-POLICY lock_without_ttl: 'cart:job' ... use LOCK.ACQUIRE cart:job token 30s"},
		{"SET cart:job EX NX KEEPTTL", "...", "-POLICY lock_without_ttl: ..."},
	},
}

func violations(t *testing.T, g *testgate.Gate, rule, action string) int {
	t.Helper()
	return int(g.Metric(t, fmt.Sprintf("atomgate_policy_violations_total{action=%q,rule=%q}", action, rule)))
}

func eachUpstream(t *testing.T, test func(t *testing.T, url string, cluster bool)) {
	t.Run("single", func(t *testing.T) { test(t, testredis.Server(t).URL(), false) })
	t.Run("cluster", func(t *testing.T) { test(t, testredis.Cluster(t, launch.ClusterOptions{}).URL(), true) })
}

func TestRules(t *testing.T) {
	t.Parallel()
	eachUpstream(t, func(t *testing.T, url string, cluster bool) {
		for rule := range breaches {
			for _, mode := range []string{"off", "warn", "deny", "audit"} {
				t.Run(rule+"/"+mode, func(t *testing.T) { testRule(t, url, cluster, rule, mode) })
			}
		}
		t.Run("safe commands pass", func(t *testing.T) { testSafeCommands(t, url) })
		t.Run("transactions", func(t *testing.T) { testTransactions(t, url) })
	})
}

func testRule(t *testing.T, url string, cluster bool, rule, mode string) {
	g := testgate.Start(t, testgate.Options{
		Upstream: url, Audit: mode == "audit",
		YAML: patient + "budget: {limit: 1m}\nkeys: {allow: ['{*}:*', 'cart:*']}\npolicy: {" + rule + ": " + strings.Replace(mode, "audit", "deny", 1) + "}",
	})
	action := strings.Replace(mode, "audit", "warn", 1)
	if cluster && rule == "cross_slot" {
		action = "deny"
	}
	c := g.Dial(t)
	for _, b := range breaches[rule] {
		if action == "deny" {
			c.Expect(b.refused, strings.Fields(b.command)...)
		} else if reply := c.Expect(b.passed, strings.Fields(b.command)...); reply.Class() == "POLICY" {
			t.Errorf("%s: %s", b.command, reply)
		}
	}
	want, reported := len(breaches[rule]), 0
	if action == "off" {
		want = 0
	}
	for _, f := range report(c) {
		if reported += f.count; f.rule != rule || f.fix == "" {
			t.Errorf("unexpected finding %+v", f)
		}
	}
	if counted := violations(t, g, rule, action); reported != want || counted != want {
		t.Errorf("%d violations are reported and %d counted, want %d", reported, counted, want)
	}
}

func testSafeCommands(t *testing.T, url string) {
	c := testgate.Start(t, testgate.Options{Upstream: url, YAML: patient + `
keys: {allow: ["{*}:*"]}
quotas: {api: {limit: 9, window: 1h}}
policy: {inline_limit: deny, lock_without_ttl: deny}`}).Dial(t)
	for _, command := range []string{
		"MSET {s}:a 1 {s}:b 2", "MGET {s}:a {t}:a", "EXISTS {s}:a {t}:a", "TOUCH {s}:a {t}:a", "UNLINK {s}:a {t}:a", "DEL {s}:b {t}:b",
		"SET {s}:c NX", "SET {s}:d v NX PX 900", "SET {s}:e v EX 9 NX", "EVAL return(1) 1 {s}:a {t}:lock",
		"TRYSPIN safe", "QUOTA.TAKE api safe", "QUOTA.TAKE api safe LIMIT 9 WINDOW 1h", "LOCK.ACQUIRE safe t 9s", "BOARD.ADD safe a 1",
		"GET {safe}:spins", "PTTL {safe}:lock", "ZRANGE {safe}:board 0 -1", "ZUNIONSTORE {safe}:copy 1 {safe}:board",
		"COPY {safe}:board {safe}:backup", "BITOP NOT {safe}:bits {safe}:spins", "WATCH {safe}:lock", "UNWATCH",
		"SCAN 0", "DBSIZE", "PUBLISH news hi", "SCRIPT LOAD return(1)", "SLOWLOG LEN", "CONFIG GET slowlog-max-len", "INFO", "CLIENT LIST",
	} {
		if err := c.Do(strings.Fields(command)...).Err(); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
	c.Expect("[]", "GATE.REPORT")
}

func testTransactions(t *testing.T, url string) {
	c := testgate.Start(t, testgate.Options{Upstream: url, YAML: patient}).Dial(t)
	for command, want := range map[string]string{
		"INCR {other}:n":       "-CROSSSLOT cross_slot: keys '{tx}:n' and '{other}:n' ...",
		"DEL {tx}:m {other}:n": "-CROSSSLOT ...",
		"TRYSPIN other":        "-CROSSSLOT cross_slot: keys '{tx}:n' and '{other}:spins' ...",
		"DEL {tx}:lock":        "-POLICY managed_key: ...",
		"FLUSHALL":             "-POLICY dangerous: ...",
	} {
		c.Expect("OK", "MULTI")
		c.Expect("QUEUED", "INCR", "{tx}:n")
		c.Expect(want, strings.Fields(command)...)
		c.Expect("-EXECABORT ...", "EXEC")
	}
	c.Expect("0", "EXISTS", "{tx}:n")
	c.Expect("OK", "WATCH", "{tx}:n")
	c.Expect("OK", "MULTI")
	c.Expect("-CROSSSLOT ...", "INCR", "{other}:n")
	c.Expect("OK", "DISCARD")
}

func TestDeniedCommandsNeverReachRedis(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	c := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient + "keys: {layout: {lock: 'lock:<id>'}}"}).Dial(t)
	fence := c.Int("LOCK.ACQUIRE", "job", "t", "1h")
	c.Expect("-POLICY managed_key: ...", "DEL", "{lock:job}#fence")
	for _, command := range []string{"DEL lock:job", "DEL free lock:job", "RENAME lock:job {lock:job}", "GETDEL lock:job", "PERSIST lock:job"} {
		c.Expect("-POLICY managed_key: ... LOCK.RELEASE job token", strings.Fields(command)...)
	}
	for _, command := range []string{
		"FLUSHALL ASYNC", "SWAPDB 0 1", "SHUTDOWN NOSAVE", "DEBUG RELOAD", "CONFIG SET maxmemory 1", "ACL SETUSER default off", "REPLICAOF NO ONE", "SAVE",
		fmt.Sprintf("MIGRATE 127.0.0.1 %d lock:job 1 9", server.Port()),
	} {
		c.Expect("-POLICY dangerous: ...", strings.Fields(command)...)
	}
	c.Expect("-POLICY dangerous: ...", "SCRIPT", "FLUSH")
	if reply := c.Do("SCRIPT", "FLUSH\x00"); reply.Err() == nil {
		t.Errorf("SCRIPT FLUSH with a NUL behind it gave %s", reply)
	}
	c.Expect(fmt.Sprintf("[%d ...]", fence), "LOCK.INFO", "job")
}

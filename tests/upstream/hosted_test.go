package upstream

import (
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// renamed starts a server that lacks some commands, and returns its address.
func renamed(t *testing.T, commands string) string {
	var args []string
	for command := range strings.FieldsSeq(commands) {
		args = append(args, "--rename-command", command, "")
	}
	return testredis.Server(t, args...).Addr()
}

// denied starts a server whose default user lacks some rights, and returns its address.
func denied(t *testing.T, rules string) string {
	server := testredis.Server(t)
	if version := testredis.Dial(t, server.Addr()).Do("HELLO").Field("version").Text; strings.HasPrefix(version, "6.") {
		t.Skip("this test needs the ACLs of Redis 7")
	}
	tell(t, "ACL SETUSER default "+rules, server)
	return server.Addr()
}

// answering stands before a server, gives one reply to the commands that start with some words, and returns its address.
func answering(t *testing.T, server *launch.Server, words, reply string) string {
	return peer(t, server.Addr(), func(_ string, args []string) string {
		if strings.HasPrefix(strings.Join(args, " "), words) {
			return reply
		}
		return ""
	})
}

// expectWarnings checks that a sidecar is ready, and that /readyz and the log warn of exactly these things.
func expectWarnings(t *testing.T, gate *testgate.Gate, wants ...string) {
	t.Helper()
	awaitStatus(t, gate, 200)
	_, body := gate.Get(t, "/readyz")
	if n := strings.Count(body, "warning: "); n != len(wants) {
		t.Errorf("/readyz says %q, want warnings of %q", body, wants)
	}
	for _, want := range wants {
		if !strings.Contains(body, want) || strings.Count(gate.Log(), want) != 1 {
			t.Errorf("/readyz says %q, and the log must also say %q once", body, want)
		}
	}
}

// expectServed uses what no hosted service withholds.
func expectServed(t *testing.T, gate *testgate.Gate) {
	t.Helper()
	testredis.PlayClients(t, gate.Addr(), `
		a SET k v => OK
		a GET => -ERR wrong number of arguments for 'get' command
		a EVAL return(1) 1 k => 1
		a XGROUP CREATE s g 0 MKSTREAM => OK
		a MULTI => OK
		a COUNTER.INCR n ID r => QUEUED
		a INCR {n}x => QUEUED
		a EXEC => [1 1]
		a TRYSPIN p => 1
		a LOCK.ACQUIRE l a 1m => <fence>
		b LOCK.ACQUIRE l b 1m WAIT 20s
		a LOCK.RELEASE l a => 1
		b => <next>
		b BLPOP jobs 0
		a RPUSH jobs job => 1
		b => ["jobs" "job"]
		b SUBSCRIBE news => ["subscribe" "news" 1]
		a PUBLISH news hi => 1
		a CLIENT SETNAME app => OK
		a ACL WHOAMI => "default"
		a SELECT 0 => OK
		a CONFIG GET slowlog-max-len => ["slowlog-max-len" ...]
		a SLOWLOG RESET => OK
		a MSET a 1 b 2 => -CROSSSLOT ...
		a ZUNIONSTORE {l}:lock 1 {l}z => -POLICY managed_key...
		a XGROUP DESTROY {l}:lock g => -POLICY managed_key...
		a FLUSHALL => -POLICY ...`)
}

func TestWhatHostedServicesWithhold(t *testing.T) {
	t.Parallel()
	const (
		noTable       = "gives no COMMAND table"
		administering = "ACL BGREWRITEAOF BGSAVE CONFIG DEBUG MIGRATE MODULE PSYNC REPLICAOF SAVE SHUTDOWN SLAVEOF SYNC"
		unknownModule = "\nJSON.GET k => -ERR unknown command 'JSON.GET'...gives no COMMAND table..."
		noReplicas    = `
			LOCK.ACQUIRE r a 1m REPLICAS 1 => -UNAVAILABLE the replicas could not be asked ...so the lock was released...
			EXISTS {r}:lock => 0`
	)
	for name, c := range map[string]struct {
		upstream func(t *testing.T) (addr string)
		warnings []string
		dialogue string
	}{
		"administration": {
			upstream: func(t *testing.T) string { return renamed(t, administering) },
			dialogue: "CONFIG GET maxmemory => -ERR only the slowlog-* settings...",
		},
		"COMMAND and CLIENT": {
			upstream: func(t *testing.T) string { return renamed(t, administering+" COMMAND CLIENT CLUSTER OBJECT WAIT") },
			warnings: []string{noTable},
			dialogue: noReplicas + unknownModule + `
				OBJECT ENCODING k => -ERR unknown command ...
				WAIT 0 0 => -ERR unknown command ...
				HELLO 3 => {...}
				CLIENT TRACKING ON => -ERR unknown command ...
				GET k => "v"`,
		},
		"an empty table and one database": {
			upstream: func(t *testing.T) string {
				return answering(t, testredis.Server(t, "--databases", "1"), "COMMAND", "*0\r\n")
			},
			warnings: []string{noTable},
			dialogue: "SELECT 1 => -ERR DB index is out of range" + unknownModule,
		},
		"RESP3": {
			upstream: func(t *testing.T) string {
				return answering(t, testredis.Server(t), "HELLO 3", "-NOPROTO unsupported protocol version\r\n")
			},
			warnings: []string{"withholds RESP3"},
			dialogue: "HELLO 3 => -NOPROTO ...\nHELLO 2 => [...]\nGET k => \"v\"",
		},
		"SELECT, patterns, WAIT and watching": {
			upstream: func(t *testing.T) string {
				return denied(t, "-select -psubscribe -punsubscribe -wait -watch -unwatch -slowlog -client -script -info")
			},
			dialogue: noReplicas + `
				SELECT 1 => -NOPERM ...
				PSUBSCRIBE n* => -NOPERM ...
				WAIT 0 0 => -NOPERM ...
				WATCH k => -NOPERM ...
				UNWATCH => OK
				GET k => "v"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gate := start(t, "redis://"+c.upstream(t), patient)
			expectWarnings(t, gate, c.warnings...)
			expectServed(t, gate)
			gate.Dial(t).Play(c.dialogue)
		})
	}
}

func TestAClusterWithoutCommandOrAdministration(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	tell(t, "ACL SETUSER default -command -config -client -acl", cluster.Nodes...)
	gate := start(t, cluster.URL(), patient)
	expectWarnings(t, gate, "gives no COMMAND table")
	expectEveryShard(gate.Dial(t))
	expectServed(t, gate)

	testgate.Start(t, testgate.Options{Upstream: cluster.URL(), YAML: "policy: {audit: true}"}).Dial(t).Play(`
		JSON.GET k => -ERR unknown command ...
		GATE.REPORT => [["rule" "unsupported" "command" "(unknown)" ...]]`)
}

func TestAnUpstreamThatCannotServeIsNotSilentlyReady(t *testing.T) {
	t.Parallel()
	const noScripts = "withholds EVAL or EVALSHA"
	for _, c := range []struct {
		withhold        func(*testing.T, string) string
		commands, warns string
	}{
		{renamed, "EVAL EVALSHA", noScripts},
		{denied, "-eval", noScripts},
		{denied, "-evalsha", noScripts},
		{renamed, "TIME", "withholds TIME"},
	} {
		t.Run(c.commands, func(t *testing.T) {
			gate := start(t, "redis://"+c.withhold(t, c.commands), patient)
			expectWarnings(t, gate, c.warns)
			gate.Dial(t).Expect("1", "INCR", "n")
		})
	}
	t.Run("until it is granted", func(t *testing.T) {
		addr := denied(t, "-@scripting")
		gate := start(t, "redis://"+addr, patient)
		gate.Dial(t).Expect("-NOPERM ...", "LOCK.ACQUIRE", "l", "a", "1m")
		expectWarnings(t, gate, noScripts)
		testredis.Dial(t, addr).Expect("OK", "ACL", "SETUSER", "default", "+@all")
		testredis.Eventually(t, "the warning to end", func() bool {
			_, body := gate.Get(t, "/readyz")
			return body == "ready\n"
		})
	})
	for path, command := range map[string]string{"": "HELLO", "/1": "SELECT"} {
		status, body := start(t, "redis://"+renamed(t, command)+path, hasty).Get(t, "/readyz")
		if status != 503 || !strings.Contains(body, command) {
			t.Errorf("without %s, /readyz gave %d %s", command, status, body)
		}
	}
}

func TestWithheldPartsOfClient(t *testing.T) {
	t.Parallel()
	addr := denied(t, "-client|caching -client|unblock")
	gate := start(t, "redis://"+addr, patient)
	c := gate.Dial(t)
	c.Play(`
		HELLO 3 => {...}
		CLIENT TRACKING ON OPTIN => OK
		CLIENT CACHING YES => OK
		GET k => nil`)
	c.ExpectNext(`>["invalidate" nil]`)

	id := strconv.FormatInt(c.Int("CLIENT", "ID"), 10)
	c.Send("BLPOP", "jobs", "0")
	other := gate.Dial(t)
	other.Await(t, "-NOPERM ...", "CLIENT", "UNBLOCK", id)
	other.Expect("1", "RPUSH", "jobs", "job")
	c.ExpectNext(`["jobs" "job"]`)
}

// Scripts of Redis 6.2 do not heed min-replicas-to-write, so the manual names REPLICAS.
func TestReplicasHoldsBackALockWhereMinReplicasMayNot(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--min-replicas-to-write", "1")
	c := start(t, server.URL(), hasty).Dial(t)
	c.Await(t, "-NOREPLICAS ...", "SET", "k", "v")
	if strings.HasPrefix(c.Do("HELLO").Field("version").Text, "6.") {
		c.Int("LOCK.ACQUIRE", "plain", "t", "1m")
		c.Expect("-UNAVAILABLE 0 of 1 replicas ...", "LOCK.ACQUIRE", "l", "t", "1m", "REPLICAS", "1")
	} else {
		c.Expect("-NOREPLICAS ...", "LOCK.ACQUIRE", "l", "t", "1m")
	}
	c.Expect("0", "EXISTS", "{l}:lock")
}

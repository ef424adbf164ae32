package dropin

import (
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	plain := start(t, server.URL(), hasty, "")
	gate := startDropIn(t, server.URL(), hasty)
	server.Kill()

	plain.Dial(t).Expect("-UNAVAILABLE ...", "GET", "k")
	for _, commands := range []string{
		"GET k", "INCR n", "BLPOP jobs 0", "SUBSCRIBE news", "WATCH k", "EVAL return(1) 0", "DBSIZE", "SCAN 0", "WAIT 0 0", "SELECT 99",
	} {
		c := gate.Dial(t)
		c.SendAll("ECHO before", commands, "ECHO behind")
		c.ExpectAll(t, `"before"`)
		c.ExpectClosed()
	}
	c := gate.Dial(t)
	c.SendAll("MULTI", "INCR n", "EXEC", "ECHO behind")
	c.ExpectAll(t, "OK", "QUEUED")
	c.ExpectClosed()

	gate.Dial(t).Play(`
		TRYSPIN asha => -UNAVAILABLE ...
		LOCK.ACQUIRE job a 1s => -UNAVAILABLE ...
		MULTI => OK
		TRYSPIN asha => QUEUED
		EXEC => -UNAVAILABLE ...
		PING => PONG`)
	if dropped := gate.Metric(t, `atomgate_clients_dropped_total{reason="upstream"}`); dropped != 11 {
		t.Errorf("%v clients count as dropped, want 11", dropped)
	}

	testredis.Must(t, server.Restart(launch.LoseData))
	gate.Dial(t).Await(t, "0", "COUNTER.GET", "any")
	gate.Dial(t).Expect("1", "INCR", "n")
}

func TestALostReplyClosesTheClient(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	relay := testredis.NewRelay(t, server.Addr())
	gate := startDropIn(t, relay.URL(), patient)

	relay.CutReply("ordinary")
	c := gate.Dial(t)
	// The ECHO keeps what follows it out of the write that is cut.
	c.SendAll("SET first 1", "ECHO a", "INCR ordinary", "ECHO b", "INCR behind")
	c.ExpectAll(t, "OK", `"a"`)
	c.ExpectClosed()
	direct.Expect(`["1" nil]`, "MGET", "ordinary", "behind")

	relay.CutReply("{own}")
	gate.Dial(t).Play(`
		COUNTER.INCR own => -UNCERTAIN ...
		COUNTER.GET own => 1`)

	relay.CutReply("read")
	gate.Dial(t).Expect("nil", "GET", "read")
}

// A client resends every command that has no reply, so a close must not swallow the reply of a write.
func TestAWriteBehindAFailureKeepsItsReply(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	gate := startDropIn(t, cluster.URL(), hasty)
	keys, owners := keysApart(t, cluster)
	dead, live := keys[0], keys[1]
	gate.Dial(t).Expect("0", "EXISTS", dead, live)
	owners[0].Kill()

	c := gate.Dial(t)
	c.SendAll("INCR "+live, "INCR "+dead, "GET "+dead, "INCR "+live, "INCR "+dead)
	c.ExpectAll(t, "1", "-CLUSTERDOWN ...", "-CLUSTERDOWN ...", "2", "-CLUSTERDOWN ...")
	c.Expect(`"2"`, "GET", live)

	c.SendAll("INCR "+live, "INCR "+dead, "GET "+live)
	c.ExpectAll(t, "3")
	c.ExpectClosed()

	c = gate.Dial(t)
	c.SendAll("DEL " + live + " " + dead)
	c.ExpectClosed()
}

func TestOrdinaryCommandsOutwaitAStall(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := startDropIn(t, server.URL(), hasty)
	watcher := gate.Dial(t)
	watcher.Expect("OK", "WATCH", "w")
	waiting := map[*testredis.Client][]string{}
	ask := func(c *testredis.Client, commands string, replies ...string) {
		c.SendAll(strings.Split(commands, ", ")...)
		waiting[c] = replies
	}

	thaw := freeze(t, server)
	ask(gate.Dial(t), "INCR early", "1")
	ask(gate.Dial(t), "SET big "+strings.Repeat("x", 1<<20)+", STRLEN big", "OK", "1048576")
	ask(gate.Dial(t), "COUNTER.INCR mixed, INCR mixed", "1", "1")
	gate.Dial(t).Expect("-UN...", "COUNTER.INCR", "own")
	testredis.Eventually(t, "the stall to be noticed", func() bool {
		status, _ := gate.Get(t, "/readyz")
		return status != 200
	})
	ask(gate.Dial(t), "INCR late, GET late", "1", `"1"`)
	ask(gate.Dial(t), "MULTI, INCR tx, EXEC", "OK", "QUEUED", "[1]")
	ask(gate.Dial(t), "RPUSH jobs 1, BLPOP jobs 0", "1", `["jobs" "1"]`)
	ask(gate.Dial(t), "SUBSCRIBE news", `["subscribe" "news" 1]`)
	ask(gate.Dial(t), "SELECT 3, INCR early", "OK", "1")
	ask(gate.Dial(t), "HELLO 3, CLIENT TRACKING ON, GET absent", "{...}", "OK", "nil")
	ask(gate.Dial(t), "SCAN 0 MATCH none, WAIT 0 0", `[... []]`, "0")
	ask(watcher, "MULTI, INCR w, EXEC", "OK", "QUEUED", "[1]")
	gate.Dial(t).Expect("-UNAVAILABLE ...", "TRYSPIN", "asha")
	time.Sleep(2 * hasty)
	thaw()

	for c, replies := range waiting {
		c.ExpectAll(t, replies...)
	}
}

func TestAClientThatLeavesAStallStartsNothing(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := startDropIn(t, server.URL(), hasty)

	thaw := freeze(t, server)
	sent := gate.Dial(t)
	sent.Send("INCR", "sent")
	testredis.Eventually(t, "the stall to be noticed", func() bool {
		status, _ := gate.Get(t, "/readyz")
		return status != 200
	})
	unsent := gate.Dial(t)
	unsent.Expect("PONG", "PING")
	unsent.Send("INCR", "unsent")
	sent.Close()
	unsent.Close()
	testredis.Eventually(t, "both clients to be let go", func() bool { return gate.Metric(t, "atomgate_clients") == 0 })
	thaw()

	gate.Dial(t).Expect("0", "EXISTS", "unsent")
}

func TestAFailoverEndsTheWaitForAFrozenMaster(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1})
	gate := startDropIn(t, cluster.URL(), hasty)
	_, owner, _, err := cluster.Locate("k")
	testredis.Must(t, err)
	writer, reader := gate.Dial(t), gate.Dial(t)
	writer.Expect("OK", "SET", "k", "v")
	writer.Expect("1", "WAIT", "1", "0")

	freeze(t, owner)
	writer.Send("INCR", "{k}n")
	reader.Send("GET", "k")
	_, err = cluster.Failover(owner)
	testredis.Must(t, err)

	writer.ExpectClosed()
	reader.ExpectNext(`"v"`)
	reader.Expect("nil", "GET", "{k}n")
}

func TestShutdownLooksLikeRedis(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := start(t, server.URL(), patient, "drop_in: true\nlimits: {drain: 200ms}")
	worker, waiter := gate.Dial(t), gate.Dial(t)
	worker.SendAll("INCR before", "BLPOP jobs 0", "INCR behind")
	testredis.AwaitBlocked(t, server, 1)
	waiter.Int("LOCK.ACQUIRE", "job", "holder", "1h")
	waiter.Send("LOCK.ACQUIRE", "job", "waiter", "1h", "WAIT", "1h")
	testredis.Eventually(t, "a waiter", func() bool { return gate.Metric(t, "atomgate_lock_waiters") == 1 })

	gate.Shutdown()
	worker.ExpectAll(t, "1")
	worker.ExpectClosed()
	waiter.ExpectNext("-UNAVAILABLE ...shutting down...")
	testredis.Dial(t, server.Addr()).Expect("0", "EXISTS", "behind")
}

func TestAuditAloneHintsAtDropIn(t *testing.T) {
	t.Parallel()
	for _, dropIn := range []bool{false, true} {
		gate := testgate.Start(t, testgate.Options{Audit: true, DropIn: dropIn})
		if hinted := strings.Contains(gate.Log(), "add --drop-in"); hinted == dropIn {
			t.Errorf("with drop-in %v, the log is:\n%s", dropIn, gate.Log())
		}
	}
}

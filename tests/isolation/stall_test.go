package isolation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// outlast returns when a stall has gone on for well over the timeout since the sidecar noticed it.
func outlast(c *testredis.Client) {
	c.Expect("-UNAVAILABLE ...", "GET", "nothing")
	time.Sleep(2 * hasty)
}

// queueForLock has a holder take the lock, and a waiter for each token line up behind it.
func queueForLock(t *testing.T, gate *testgate.Gate, tokens ...string) (waiters []*testredis.Client) {
	t.Helper()
	gate.Dial(t).Int("LOCK.ACQUIRE", "job", "holder", "1h")
	for _, token := range tokens {
		waiter := gate.Dial(t)
		gate.AwaitMore(t, "atomgate_lock_waiters", func() { waiter.Send("LOCK.ACQUIRE", "job", token, "1h", "WAIT", "1h") })
		waiters = append(waiters, waiter)
	}
	return waiters
}

// expectTurns releases the lock, and expects the waiters to get it in their order.
func expectTurns(t *testing.T, gate *testgate.Gate, waiters []*testredis.Client, tokens ...string) {
	t.Helper()
	c := gate.Dial(t)
	holder := "holder"
	for i, token := range tokens {
		c.Expect("1", "LOCK.RELEASE", "job", holder)
		fence, err := waiters[i].Conn.Read()
		if fence.Kind != testredis.Integer {
			t.Fatalf("waiter %s got %v and error %v, want a fence", token, fence, err)
		}
		holder = token
	}
}

func TestStallCostsNothing(t *testing.T) {
	t.Parallel()
	t.Run("Redis is frozen", func(t *testing.T) {
		t.Parallel()
		server := testredis.Server(t)
		freeze := func() { testredis.Must(t, server.Pause()) }
		thaw := func() { testredis.Must(t, server.Resume()) }
		testStall(t, server, start(t, server.URL(), hasty), freeze, thaw)
	})
	t.Run("the network stands still", func(t *testing.T) {
		t.Parallel()
		server := testredis.Server(t)
		relay := testredis.NewRelay(t, server.Addr())
		testStall(t, server, start(t, relay.URL(), hasty), relay.Stall, relay.Resume)
	})
}

func testStall(t *testing.T, server *launch.Server, gate *testgate.Gate, stall, resume func()) {
	const jobs = 10
	const message = `["message" "news" "meanwhile"]`
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("OK", "XGROUP", "CREATE", "stream", "group", "$", "MKSTREAM")
	var workers []*testredis.Client
	for range jobs {
		worker := gate.Dial(t)
		worker.SendAll("BLPOP jobs 0", "SADD done job")
		workers = append(workers, worker)
	}
	consumer := gate.Dial(t)
	consumer.SendAll("XREADGROUP GROUP group me NOACK BLOCK 0 STREAMS stream >")
	testredis.AwaitBlocked(t, server, jobs+1)
	quiet := subscribe(t, gate, "news")
	pinging := subscribe(t, gate, "pinged")
	growing := subscribe(t, gate, "first")
	waiters := queueForLock(t, gate, "a", "b", "c")

	stall()
	direct.SendAll("RPUSH jobs"+strings.Repeat(" job", jobs), "XADD stream 1-1 k v", "PUBLISH news meanwhile")
	pinging.Send("PING")
	growing.Send("SUBSCRIBE", "second")
	outlast(gate.Dial(t))
	resume()
	direct.ExpectAll(t, fmt.Sprint(jobs), `"1-1"`, "...")
	gate.Dial(t).Await(t, "0", "EXISTS", "nothing")
	direct.SendAll("PUBLISH pinged later", "PUBLISH first later")

	t.Run("a blocked client gets its element", func(t *testing.T) {
		for _, worker := range workers {
			worker.ExpectAll(t, `["jobs" "job"]`)
		}
		consumer.ExpectAll(t, `[["stream" [["1-1" ["k" "v"]]]]]`)
	})
	t.Run("and its next command is served", func(t *testing.T) {
		for _, worker := range workers {
			testredis.Must(t, worker.Read().Err())
		}
	})
	t.Run("a subscriber keeps its feed", func(t *testing.T) {
		quiet.ExpectAll(t, message)
	})
	t.Run("also one that pings", func(t *testing.T) {
		expectInAnyOrder(t, pinging, `["pong" ""]`, `["message" "pinged" "later"]`)
	})
	t.Run("and one that adds a channel", func(t *testing.T) {
		expectInAnyOrder(t, growing, `["subscribe" "second" 2]`, `["message" "first" "later"]`)
	})
	t.Run("a waiter keeps its place", func(t *testing.T) {
		expectTurns(t, gate, waiters, "a", "b", "c")
	})
}

// expectInAnyOrder is for a reply and a message, which race inside Redis.
func expectInAnyOrder(t *testing.T, c *testredis.Client, one, other string) {
	t.Helper()
	got, err := c.Conn.Read()
	switch {
	case got.Matches(one):
		c.ExpectAll(t, other)
	case got.Matches(other):
		c.ExpectAll(t, one)
	default:
		t.Fatalf("got %v and error %v, want %s or %s", got, err, one, other)
	}
}

// A stall that a script causes turns into BUSY errors once it has lasted lua-time-limit.
func TestLongScriptCostsNothing(t *testing.T) {
	server := testredis.Server(t, "--lua-time-limit", "10")
	gate := start(t, server.URL(), hasty)
	hog := testredis.Dial(t, server.Addr())
	direct := testredis.Dial(t, server.Addr())
	worker := gate.Dial(t)
	worker.Send("BLPOP", "jobs", "0")
	testredis.AwaitBlocked(t, server, 1)
	pinging := subscribe(t, gate, "news")
	waiters := queueForLock(t, gate, "a", "b")

	hog.Send("EVAL", "while true do end", "0")
	direct.Await(t, "-BUSY ...", "PING")
	pinging.Send("PING")
	time.Sleep(hasty * 3 / 2)
	direct.Expect("OK", "SCRIPT", "KILL")
	hog.ExpectNext("-ERR ...")
	direct.SendAll("RPUSH jobs job", "PUBLISH news later")

	t.Run("a blocked client gets its element", func(t *testing.T) {
		worker.ExpectAll(t, `["jobs" "job"]`)
	})
	t.Run("a subscriber that pings keeps its feed", func(t *testing.T) {
		// Redis answers the PING with BUSY, and the sidecar may pass that on or not.
		pinging.ExpectAll(t, "...", `["message" "news" "later"]`)
	})
	t.Run("a waiter keeps its place", func(t *testing.T) {
		expectTurns(t, gate, waiters, "a", "b")
	})
}

func TestWaitEndsDuringAStall(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := start(t, server.URL(), hasty)
	waiter := gate.Dial(t)
	waiter.Int("LOCK.ACQUIRE", "job", "holder", "1h")
	testredis.Must(t, server.Pause())
	reply := waiter.Do("LOCK.ACQUIRE", "job", "late", "1h", "WAIT", "100ms")
	if !reply.IsNil() && !reply.Matches("-UN...") {
		t.Fatalf("got %v, want no lock", reply)
	}
}

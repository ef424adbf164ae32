package isolation

import (
	"errors"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	// idleLinks is what an idle sidecar has to each master: a probe, and three kept links.
	idleLinks = 4
	// idleLife is about how long any other idle link stays open.
	idleLife = 30 * time.Second
)

// awaitIdleLinks waits until Redis has only direct, and the links of an idle sidecar. A short run ends here.
func awaitIdleLinks(t *testing.T, direct *testredis.Client) {
	t.Helper()
	if testing.Short() {
		t.Skipf("the rest waits %v for idle links to close", idleLife)
	}
	for began := time.Now(); statistic(t, direct, "connected_clients")-1 > idleLinks; time.Sleep(time.Second / 2) {
		if time.Since(began) > 2*idleLife {
			t.Fatalf("want %d links and the test's own, but Redis still has:\n%.3000s", idleLinks, direct.Do("CLIENT", "LIST").Text)
		}
	}
}

// tourDatabases has one client write, read and pop in each database, and leave.
func tourDatabases(t *testing.T, c *testredis.Client) {
	t.Helper()
	defer c.Close()
	for db := range 16 {
		c.Expect("OK", "SELECT", strconv.Itoa(db))
		c.Expect("OK", "SET", "k", strconv.Itoa(db))
		c.Expect(strconv.Quote(strconv.Itoa(db)), "GET", "k")
		c.Expect("nil", "LPOP", "nothing")
	}
}

func TestIdleLinksGiveWayAndClose(t *testing.T) {
	t.Parallel()
	r := startCrowded(t, hasty)
	tourDatabases(t, r.gate.Dial(t))
	inRESP3 := r.gate.Dial(t)
	inRESP3.Expect("{...}", "HELLO", "3")
	tourDatabases(t, inRESP3)

	pushJobs(r.direct, "jobs", 1)
	r.gate.Dial(t).Expect(`["jobs" "job"]`, "BLPOP", "jobs", "0")
	subscribe(t, r.gate, "news").Close()

	awaitIdleLinks(t, r.direct)
	testredis.Dial(t, r.server.Addr()).Expect("PONG", "PING")
}

func TestLinksThatRedisClosedAreNotAllDialledAgain(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	relay := testredis.NewRelay(t, server.Addr())
	gate := start(t, relay.URL(), patient)
	pushJobs(direct, "jobs", 1)
	tourDatabases(t, gate.Dial(t))
	direct.Int("CLIENT", "KILL", "TYPE", "normal")
	testredis.Eventually(t, "Redis to close the idle links", func() bool { return relay.Open() <= idleLinks })

	before := relay.Accepted()
	gate.Dial(t).Expect(`["jobs" "job"]`, "BLPOP", "jobs", "0")
	if dials := relay.Accepted() - before; dials > 1+idleLinks {
		t.Errorf("one BLPOP took %d dials", dials)
	}
}

// outlastIdleTimeout repeats act until Redis has closed two idle connections, one after the other.
// Any link that was idle from the start has then been closed too.
func outlastIdleTimeout(t *testing.T, server *launch.Server, act func()) {
	t.Helper()
	for range 2 {
		idle := testredis.Dial(t, server.Addr())
		testredis.Eventually(t, "Redis to close an idle connection", func() bool {
			act()
			_, err := idle.Conn.ReadWithin(200 * time.Millisecond)
			return !errors.Is(err, os.ErrDeadlineExceeded)
		})
	}
}

func track(c *testredis.Client, keys ...string) {
	c.Expect("{...}", "HELLO", "3")
	c.Expect("OK", "CLIENT", "TRACKING", "ON")
	for _, key := range keys {
		c.Expect("nil", "GET", key)
	}
}

// Directly, a client has one connection, which Redis keeps while the client is active or subscribed.
func TestRedisTimeoutSparesActiveClients(t *testing.T) {
	t.Parallel()
	t.Run("one that tracks and subscribes", func(t *testing.T) {
		t.Parallel()
		server := testredis.Server(t, "--timeout", "2")
		c := start(t, server.URL(), patient).Dial(t)
		track(c, "k")
		c.Expect(`>["subscribe" "news" 1]`, "SUBSCRIBE", "news")
		outlastIdleTimeout(t, server, func() {})

		direct := testredis.Dial(t, server.Addr())
		direct.Expect("OK", "SET", "k", "v")
		c.ExpectNext(`>["invalidate" ["k"]]`)
		direct.Expect("1", "PUBLISH", "news", "hello")
		c.ExpectNext(`>["message" "news" "hello"]`)
	})

	t.Run("one that watches, or tracks, and only pings", func(t *testing.T) {
		t.Parallel()
		server := testredis.Server(t, "--timeout", "2")
		gate := start(t, server.URL(), patient)
		winner, loser, tracker := gate.Dial(t), gate.Dial(t), gate.Dial(t)
		winner.Expect("OK", "WATCH", "untouched")
		loser.Expect("OK", "WATCH", "k")
		track(tracker, "k")
		outlastIdleTimeout(t, server, func() {
			for _, c := range []*testredis.Client{winner, loser, tracker} {
				c.Expect("PONG", "PING")
			}
		})

		testredis.Dial(t, server.Addr()).Expect("OK", "SET", "k", "v")
		winner.SendAll("MULTI", "INCR untouched", "EXEC")
		winner.ExpectAll(t, "OK", "QUEUED", "[1]")
		loser.SendAll("MULTI", "DEL k", "EXEC")
		loser.ExpectAll(t, "OK", "QUEUED", "nil")
		tracker.ExpectNext(`>["invalidate" ["k"]]`)
	})

	// A close could cross its write on the way, and a full Redis would give the place to another.
	t.Run("one that reads, and seldom writes", func(t *testing.T) {
		t.Parallel()
		server := testredis.Server(t, "--timeout", "2")
		c := start(t, server.URL(), patient).Dial(t)
		c.Expect("1", "INCR", "count")
		c.Expect("nil", "LPOP", "nothing")
		outlastIdleTimeout(t, server, func() { c.Expect("nil", "GET", "k") })

		links := testredis.Dial(t, server.Addr()).Do("CLIENT", "LIST").Text
		if old := regexp.MustCompile(` age=([4-9]|\d\d+) `).FindAllString(links, -1); len(old) < idleLinks {
			t.Errorf("want %d links that have outlasted the timeout, but Redis has:\n%s", idleLinks, links)
		}
	})

	t.Run("one that tracks on two masters and polls one", func(t *testing.T) {
		t.Parallel()
		cluster := testredis.Cluster(t, launch.ClusterOptions{})
		const polled, quiet = "a", "b" // In different thirds of the slots.
		for _, node := range cluster.Nodes {
			testredis.Dial(t, node.Addr()).Expect("OK", "CONFIG", "SET", "timeout", "2")
		}
		_, owner, _, err := cluster.Locate(quiet)
		testredis.Must(t, err)
		c := start(t, cluster.URL(), patient).Dial(t)
		track(c, polled, quiet)
		outlastIdleTimeout(t, owner, func() { c.Expect("nil", "GET", polled) })

		testredis.Dial(t, owner.Addr()).Expect("OK", "SET", quiet, "v")
		c.ExpectNext(`>["invalidate" ["b"]]`)
	})
}

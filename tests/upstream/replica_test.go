package upstream

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const writingScript = "return redis.call('INCR', KEYS[1])"

func awaitReplica(t *testing.T, gate *testgate.Gate, addr string, want float64) {
	t.Helper()
	testredis.Eventually(t, fmt.Sprint("the replica's gauge to be ", want), func() bool {
		return gate.Metric(t, fmt.Sprintf("atomgate_upstream_replica{node=%q}", addr)) == want
	})
}

func TestURLThatNamesAReplica(t *testing.T) {
	t.Parallel()
	master := testredis.Server(t)
	tell(t, "SET k v", master)
	replica := testredis.Replica(t, master)
	relay := testredis.NewRelay(t, replica.Addr())
	gate := start(t, relay.URL(), hasty)
	c := gate.Dial(t)
	c.Await(t, `"v"`, "GET", "k")
	awaitStatus(t, gate, http.StatusOK)
	awaitReplica(t, gate, relay.Addr(), 1)

	began, dialsBefore := time.Now(), relay.Accepted()
	c.Await(t, "-UNAVAILABLE ...READONLY...", "INCR", "n")
	const rounds = 20
	triesBefore := gate.Metric(t, refusals)
	for range rounds {
		c.Await(t, "-UNAVAILABLE ...READONLY...", "INCR", "n")
		c.Await(t, "-UNAVAILABLE ...READONLY...", "TRYSPIN", "p")
		c.Await(t, "-...READONLY...", "EVAL", writingScript, "1", "n")
	}
	// A slow machine is allowed more, since the address is tried anew twice a second. Each try replaces all the kept links.
	const keptLinks = 3
	allowed := 8 + 4*int(time.Since(began).Seconds())
	dials, retries := relay.Accepted()-dialsBefore, int(gate.Metric(t, refusals)-triesBefore)
	if dials > keptLinks*allowed || retries > allowed {
		t.Errorf("%d rounds of writes led to %d dials and %d retries", rounds, dials, retries)
	}
	if _, page := gate.Get(t, "/"); !strings.Contains(page, "a replica") || strings.Count(gate.Log(), "is a replica") != 1 {
		t.Errorf("the status page or the log does not say so once:\n%s", gate.Log())
	}

	tell(t, "REPLICAOF NO ONE", replica)
	c.Await(t, "OK", "SET", "k", "w")
	awaitReplica(t, gate, relay.Addr(), 0)
	tell(t, fmt.Sprint("REPLICAOF 127.0.0.1 ", master.Port()), replica)
	awaitReplica(t, gate, relay.Addr(), 1)
}

func TestADropInClientLearnsOfTheReplica(t *testing.T) {
	t.Parallel()
	replica := testredis.Replica(t, testredis.Server(t))
	gate := start(t, replica.URL(), brief, "drop_in: true")
	testredis.Eventually(t, "a write to be answered", func() bool {
		c := gate.Dial(t)
		defer c.Close()
		reply, err := c.Conn.Do("INCR", "n")
		return err == nil && reply.Matches("-READONLY ...")
	})
	for _, c := range []*testredis.Client{testredis.Dial(t, replica.Addr()), gate.Dial(t)} {
		c.SendAll("INCR n", "GET n", "SET n 1", "PING")
		c.ExpectAll(t, "-READONLY ...", "nil", "-READONLY ...", "PONG")
	}
	gate.Dial(t).Await(t, "-UNAVAILABLE ...READONLY...", "TRYSPIN", "p")
}

// A managed Redis fails over by pointing its name at the new master, which only a new connection reaches.
func TestWritesLeaveADemotedServer(t *testing.T) {
	t.Parallel()
	master := testredis.Server(t)
	replica := testredis.Replica(t, master)
	for _, write := range [][]string{{"INCR", "a"}, {"EVAL", writingScript, "1", "b"}} {
		relay := testredis.NewRelay(t, replica.Addr())
		gate := start(t, relay.URL(), hasty)
		c := gate.Dial(t)
		c.Await(t, "-...READONLY...", write...)
		awaitReplica(t, gate, relay.Addr(), 1)
		relay.Retarget(master.Addr())
		testredis.Eventually(t, "a write to reach the master", func() bool { return c.Do(write...).Err() == nil })
		awaitReplica(t, gate, relay.Addr(), 0)
	}
}

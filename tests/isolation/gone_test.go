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

// Patience with a stall must not leave clients waiting on a node that will never answer.
func TestGoneNodeIsNoticed(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *launch.Server, *testredis.Relay){
		"killed": func(_ *testing.T, server *launch.Server, _ *testredis.Relay) {
			server.Kill()
		},
		"restarted": func(t *testing.T, server *launch.Server, _ *testredis.Relay) {
			testredis.Must(t, server.Restart(launch.LoseData))
		},
		"gone without closing its links": func(_ *testing.T, _ *launch.Server, relay *testredis.Relay) {
			relay.Refuse()
			relay.CutSilently()
		},
		"restarted without closing its links": func(t *testing.T, server *launch.Server, relay *testredis.Relay) {
			relay.Stall()
			relay.CutSilently()
			testredis.Must(t, server.Restart(launch.LoseData))
			relay.Resume()
		},
		"replaced behind its address": func(t *testing.T, _ *launch.Server, relay *testredis.Relay) {
			relay.Retarget(testredis.Server(t).Addr())
			relay.CutSilently()
		},
		"frozen, then replaced behind its address": func(t *testing.T, server *launch.Server, relay *testredis.Relay) {
			testredis.Must(t, server.Pause())
			relay.Retarget(testredis.Server(t).Addr())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testredis.Server(t)
			relay := testredis.NewRelay(t, server.Addr())
			gate := start(t, relay.URL(), hasty)
			worker := block(t, gate, server, "jobs")
			subscriber := subscribe(t, gate, "news")
			waiter := queueForLock(t, gate, "a")[0]

			lose(t, server, relay)
			worker.ExpectNext("-UNCERTAIN ...")
			subscriber.ExpectClosed()
			// A successor has no holder, so there the waiter may win.
			if reply := waiter.Read(); reply.Kind != testredis.Integer && !reply.Matches("-UN...") {
				t.Fatalf("the waiter got %v, want a fence or an error", reply)
			}
		})
	}
}

// block returns the only client that is blocked in server.
func block(t *testing.T, gate *testgate.Gate, server *launch.Server, key string) *testredis.Client {
	t.Helper()
	worker := gate.Dial(t)
	worker.Send("BLPOP", key, "0")
	testredis.AwaitBlocked(t, server, 1)
	return worker
}

// The old master stays up and keeps its links, so only the sentinels can tell.
func TestSentinelFailoverIsNoticed(t *testing.T) {
	t.Parallel()
	group := testredis.Sentinel(t)
	gate := testgate.Start(t, testgate.Options{
		YAML: fmt.Sprintf("upstream: {timeout: 1m, sentinel: {master: %s, addrs: [%s]}}", launch.MasterName, strings.Join(group.Addrs(), ", ")),
	})
	worker := block(t, gate, group.Nodes[0], "jobs")
	subscriber := subscribe(t, gate, "news")

	// The sentinels would soon demote the old master, which ends its links.
	testredis.Dial(t, group.Nodes[0].Addr()).Expect("OK", "ACL", "SETUSER", "default", "-slaveof", "-replicaof")
	heir, err := group.Failover()
	testredis.Must(t, err)
	worker.ExpectNext("-UNCERTAIN ...")
	subscriber.ExpectClosed()
	block(t, gate, heir, "jobs").Close()
}

func TestFailoverOfAFrozenShardIsNoticed(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1, NodeTimeout: time.Minute})
	gate := start(t, cluster.URL(), hasty)
	subscriber := subscribe(t, gate, "news")
	master, key := homeOf(t, cluster, "news")
	worker := block(t, gate, master, key)

	testredis.Must(t, master.Pause())
	heir, err := cluster.Failover(master)
	testredis.Must(t, err)
	worker.ExpectNext("-UNCERTAIN ...")
	subscriber.ExpectClosed()
	block(t, gate, heir, key).Close()
}

// homeOf returns the master that has a channel's subscriber, and a key that it owns.
func homeOf(t *testing.T, cluster *launch.Cluster, channel string) (*launch.Server, string) {
	t.Helper()
	for _, key := range []string{"a", "b", "c"} { // One in each third of the slots.
		_, owner, _, err := cluster.Locate(key)
		testredis.Must(t, err)
		if testredis.Dial(t, owner.Addr()).Do("PUBSUB", "NUMSUB", channel).Matches("[... 1]") {
			return owner, key
		}
	}
	t.Fatalf("no master has a subscriber of %s", channel)
	return nil, ""
}

func TestOneSilentLinkHasTheIdleOnesChecked(t *testing.T) {
	t.Parallel()
	const clients = 6
	server := testredis.Server(t)
	relay := testredis.NewRelay(t, server.Addr())
	gate := start(t, relay.URL(), hasty)
	direct := testredis.Dial(t, server.Addr())

	// Clients that were blocked at the same time leave a link each.
	var workers []*testredis.Client
	for range clients {
		worker := gate.Dial(t)
		worker.SendAll("INCR n", "BLPOP jobs 0")
		workers = append(workers, worker)
	}
	testredis.AwaitBlocked(t, server, clients)
	direct.Int(strings.Fields("RPUSH jobs" + strings.Repeat(" job", 2*clients))...)
	for _, worker := range workers {
		worker.ExpectAll(t, "...", `["jobs" "job"]`)
	}

	relay.CutSilently()
	workers[0].Do("INCR", "n") // This one may be sent on a dead link, since nothing has told the sidecar yet.
	workers[0].Await(t, "0", "EXISTS", "nothing")
	for _, worker := range workers {
		worker.Int("INCR", "n")
		worker.Expect(`["jobs" "job"]`, "BLPOP", "jobs", "0")
		// A watch keeps its link, so that the next client needs another.
		worker.Expect("OK", "WATCH", "k")
	}
}

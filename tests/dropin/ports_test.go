package dropin

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const expiries = "__keyevent@0__:expired"

var withEvents = launch.ClusterOptions{Args: []string{"--notify-keyspace-events", "Ex", "--hz", "100"}}

// startPorts runs a sidecar with so many shard_ports, and returns their addresses.
func startPorts(t *testing.T, cluster *launch.Cluster, count int) (*testgate.Gate, []string) {
	t.Helper()
	setting, addrs := testredis.FreePorts(t, count)
	return start(t, cluster.URL(), patient, "drop_in: true\npolicy: {audit: true}\nshard_ports: "+setting), addrs
}

func dialEach(t *testing.T, addrs []string) (clients []*testredis.Client) {
	for _, addr := range addrs {
		clients = append(clients, testredis.Dial(t, addr))
	}
	return clients
}

// numbered returns keys, in sorted order, that are spread over every master.
func numbered(prefix string) (keys []string) {
	for i := range 30 {
		keys = append(keys, fmt.Sprintf("%s%02d", prefix, i))
	}
	return keys
}

func scanAll(c *testredis.Client) (keys []string) {
	for cursor := "0"; ; {
		page := c.Do("SCAN", cursor, "COUNT", "4").Elems
		keys = append(keys, page[1].Strings()...)
		if cursor = page[0].Text; cursor == "0" {
			return keys
		}
	}
}

// expectEachExpiryOnce lets keys expire. An expired key is gone only after its event, so a PING then ends each subscriber's.
func expectEachExpiryOnce(t *testing.T, writer *testredis.Client, subscribers ...*testredis.Client) {
	t.Helper()
	keys := numbered("brief")
	for _, key := range keys {
		writer.Expect("OK", "SET", key, "1", "PX", "1")
	}
	for _, key := range keys {
		writer.Await(t, "nil", "GET", key)
	}
	var heard []string
	for _, subscriber := range subscribers {
		for words := subscriber.Do("PING").Strings(); words[0] != "pong"; words = subscriber.Read().Strings() {
			heard = append(heard, words[len(words)-1])
		}
	}
	if slices.Sort(heard); !slices.Equal(heard, keys) {
		t.Errorf("heard of %v", heard)
	}
}

func TestEveryNodeCountsEachThingOnce(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, withEvents)
	writer := start(t, cluster.URL(), patient, "").Dial(t)
	_, tooFew := startPorts(t, cluster, 2)
	_, toSpare := startPorts(t, cluster, 4)
	for name, addrs := range map[string][]string{"directly": cluster.Addrs(), "too few ports": tooFew, "a port to spare": toSpare} {
		t.Run(name, func(t *testing.T) {
			nodes, subscribers := dialEach(t, addrs), dialEach(t, addrs)
			channel := strings.ReplaceAll(name, " ", "-")
			testredis.Dial(t, addrs[len(addrs)-1]).Expect(`["subscribe" ...]`, "SUBSCRIBE", channel)
			for _, subscriber := range subscribers {
				subscriber.Expect(`["psubscribe" "`+expiries+`" 1]`, "PSUBSCRIBE", expiries)
			}
			expectEachExpiryOnce(t, writer, subscribers...)

			keys := numbered("kept")
			for _, key := range keys {
				writer.Expect("OK", "SET", key, "1")
			}
			var scanned, listed []string
			var sizes, inInfo, listeners int64
			for _, node := range nodes {
				scanned = append(scanned, scanAll(node)...)
				listed = append(listed, node.Do("KEYS", "*").Strings()...)
				sizes += node.Int("DBSIZE")
				var n int64
				_, figures, _ := strings.Cut(node.Do("INFO", "keyspace").Text, "db0:keys=")
				_, _ = fmt.Sscanf(figures, "%d", &n) // A node without keys has no such line.
				inInfo += n
				n, _ = node.Do("PUBSUB", "NUMSUB", channel).Elems[1].Int()
				listeners += n
			}
			slices.Sort(scanned)
			slices.Sort(listed)
			if !slices.Equal(scanned, keys) || !slices.Equal(listed, keys) || sizes != 30 || inInfo != 30 || listeners != 1 {
				t.Errorf("SCAN %v, KEYS %v, DBSIZE %d, INFO %d, NUMSUB %d", scanned, listed, sizes, inInfo, listeners)
			}

			left := sizes - nodes[1].Int("DBSIZE")
			nodes[1].Expect("OK", "FLUSHDB")
			writer.Expect(fmt.Sprint(left), "DBSIZE")
		})
	}
}

func TestAShardsPort(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1})
	gate, addrs := startPorts(t, cluster, 4)
	ports := dialEach(t, addrs)
	var ids []string
	for _, port := range ports {
		ids = append(ids, port.Do("CLUSTER", "MYID").Text)
	}
	// awaitNodes wants each port to list those that have slots, and itself.
	awaitNodes := func(slots ...string) {
		t.Helper()
		for self, port := range ports {
			var want string
			for i, ranges := range slots {
				if flags := map[bool]string{true: "myself,"}[i == self]; ranges != "" || i == self {
					want += fmt.Sprintf("%s %s@0 %smaster - 0 0 1 connected%s\n", ids[i], addrs[i], flags, ranges)
				}
			}
			port.Await(t, fmt.Sprintf("%q", want), "CLUSTER", "NODES")
		}
	}
	awaitNodes(" 0-5460", " 5461-10921", " 10922-16383", "")
	n := strings.Fields(strings.ReplaceAll(strings.Join(addrs, " "), "127.0.0.1:", ""))
	ports[1].Play(fmt.Sprintf(`
		CLUSTER SLOTS => [[0 5460 ["127.0.0.1" %[1]s ...]] [5461 10921 ["127.0.0.1" %[2]s ...]] [10922 16383 ["127.0.0.1" %[3]s ...]]]
		CLUSTER SHARDS => [["slots" [0 5460] ...%[1]s...] ["slots" [5461 10921] ...%[2]s...] ["slots" [10922 16383] ...%[3]s...]]
		CLUSTER INFO => ...cluster_known_nodes:3\r\ncluster_size:3\r\n...
		INFO => ...tcp_port:%[2]s\r\n...connected_clients:1\r\n...`, n[0], n[1], n[2]))
	gate.Dial(t).Expect("[[0 16383 [...]]]", "CLUSTER", "SLOTS")
	ports[3].Expect("-ERR this port of shard_ports has no shard...", "FLUSHALL")

	// Any port serves any key, also by a script that only it was given.
	for i, port := range ports {
		sha := port.Do("SCRIPT", "LOAD", fmt.Sprint("return ", i)).Text
		for _, key := range []string{"a", "b", "c"} {
			port.Expect(fmt.Sprint(i+1), "INCR", key)
			port.Await(t, fmt.Sprint(i), "EVALSHA", sha, "1", key)
		}
	}

	thaw := freeze(t, cluster.Nodes[0])
	ports[0].Send("GET", "b")
	testredis.Dial(t, addrs[1]).Play(`
		COMMAND INFO get => [["get" ...]]
		WAIT 0 0 => ...`)
	ports[1].Play(`
		INCR c => 5
		PUBLISH news hello => 0
		DBSIZE => 1
		INFO keyspace => ...db0:keys=1,...
		SCRIPT LOAD return => "63143b6f8007b98c53ca2149822777b3566f9241"
		SUBSCRIBE news => ["subscribe" "news" 1]
		UNSUBSCRIBE => ["unsubscribe" "news" 0]`)
	thaw()
	ports[0].ExpectNext(`"4"`)

	_, err := cluster.Failover(cluster.Nodes[1])
	testredis.Must(t, err)
	testredis.Must(t, cluster.MigrateSlot(0, cluster.Nodes[2]))
	awaitNodes(" 1-5460", " 5461-10921", " 0 10922-16383", "")
	ports[1].Expect(`["c"]`, "KEYS", "*")
}

// A client that got only atomgate's own commands would take GET for unknown.
func TestCommandListsRedissOwnWhileRedisIsSilent(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	c := startDropIn(t, server.URL(), 300*time.Millisecond).Dial(t)
	c.Await(t, `[["get" ...]]`, "COMMAND", "INFO", "get")
	defer freeze(t, server)()
	c.Expect(`[["get" ...]]`, "COMMAND", "INFO", "get")
}

func TestOneSubscriberHearsTheWholeCluster(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, withEvents)
	gate := start(t, cluster.URL(), patient, "")
	writer := gate.Dial(t)
	for _, command := range [][]string{{"SUBSCRIBE", expiries}, {"PSUBSCRIBE", "__key*__:*"}, {"PSUBSCRIBE", "*"}} {
		subscriber := gate.Dial(t)
		subscriber.Expect(`["subscribe" "first" 1]`, "SUBSCRIBE", "first")
		subscriber.Expect(`[... 2]`, command...)
		expectEachExpiryOnce(t, writer, subscriber)
		subscriber.Close()
	}

	subscriber := gate.Dial(t)
	subscriber.Expect(`["psubscribe" "*" 1]`, "PSUBSCRIBE", "*")
	witnesses := dialEach(t, cluster.Addrs())
	for _, witness := range witnesses {
		witness.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")
	}
	writer.Play(`
		PUBSUB NUMSUB news => ["news" 3]
		PUBSUB CHANNELS n* => ["news"]
		MULTI => OK
		PUBSUB NUMSUB news => QUEUED
		EXEC => [["news" 1]]`)
	// The other masters' copies of a large message are skipped piece by piece.
	large := strings.Repeat("x", 1<<20)
	writer.Int("PUBLISH", "news", large)
	writer.Int("PUBLISH", "news", "once")
	for _, c := range append(witnesses, subscriber) {
		if !slices.Contains(c.Read().Strings(), large) {
			t.Error("the large message did not come first")
		}
	}
	for _, witness := range witnesses {
		witness.ExpectNext(`["message" "news" "once"]`)
	}
	subscriber.SendAll("PING", "PUNSUBSCRIBE", "PING")
	subscriber.ExpectAll(t, `["pmessage" "*" "news" "once"]`, `["pong" ""]`, `["punsubscribe" "*" 0]`, "PONG")
	writer.Await(t, "0", "PUBSUB", "NUMPAT")

	// A master that is down has no subscribers and no events. When it is back, its events would be missed.
	cluster.Nodes[0].Kill()
	testredis.Eventually(t, "the master to be missed", func() bool { return strings.Contains(writer.Do("INFO").Text, "upstream_state:degraded") })
	subscriber.Expect(`["subscribe" "`+expiries+`" 1]`, "SUBSCRIBE", expiries)
	writer.Expect(`["news" 2]`, "PUBSUB", "NUMSUB", "news")
	testredis.Must(t, cluster.Nodes[0].Restart(launch.KeepData))
	subscriber.ExpectClosed()
}

package upstream

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func startOnSentinels(t *testing.T, addrs ...string) *testgate.Gate {
	t.Helper()
	return testgate.Start(t, testgate.Options{
		YAML: fmt.Sprintf("upstream: {timeout: %s, sentinel: {master: %s, addrs: [%s]}}", patient, launch.MasterName, strings.Join(addrs, ", ")),
	})
}

// awaitWritesOn waits until a write through c lands on a master.
func awaitWritesOn(t *testing.T, c *testredis.Client, master *launch.Server) {
	t.Helper()
	direct := testredis.Dial(t, master.Addr())
	testredis.Eventually(t, "writes to reach "+master.Addr(), func() bool {
		id := c.Do("EVAL", "redis.call('SET', KEYS[1], 1) return redis.call('INFO', 'server')", "1", "a").Text
		return strings.Contains(id, fmt.Sprintf("tcp_port:%d\r\n", master.Port())) && direct.Do("GET", "a").Matches(`"1"`)
	})
}

func TestSentinelPromotionIsFollowed(t *testing.T) {
	t.Parallel()
	group := testredis.Sentinel(t)
	c := startOnSentinels(t, group.Addrs()...).Dial(t)
	c.Expect("1", "COUNTER.INCR", "n")
	testredis.Dial(t, group.Nodes[1].Addr()).Await(t, `"1"`, "GET", "{n}:counter")

	// The old master goes on taking writes, so no error tells the sidecar to look.
	heir, err := group.Failover()
	testredis.Must(t, err)
	awaitWritesOn(t, c, heir)
	c.Expect("2", "COUNTER.INCR", "n")
	group.Nodes[0].Kill()
	group.Sentinels[0].Kill()
	c.Expect("3", "COUNTER.INCR", "n")
}

func TestClusterFailoverIsFollowed(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1, NodeTimeout: time.Minute})
	_, first, _ := locate(t, cluster, "a")
	gate := start(t, first.URL(), patient)
	c := gate.Dial(t)
	c.Expect("1", "COUNTER.INCR", "a")
	second, err := cluster.Failover(first)
	testredis.Must(t, err)
	c.Expect("2", "COUNTER.INCR", "a")

	// A crash: the write waits for the promotion.
	testredis.Eventually(t, "the replica to have the counter", func() bool {
		replica := testredis.Dial(t, first.Addr())
		defer replica.Close()
		replica.Expect("OK", "READONLY")
		return replica.Do("GET", "{a}:counter").Matches(`"2"`)
	})
	second.Kill()
	awaitDown(t, gate, second)
	c.Send("COUNTER.INCR", "a")
	_, err = cluster.Failover(second)
	testredis.Must(t, err)
	c.ExpectNext("3")
	awaitWritesOn(t, c, first)

	// Once the cluster is known, the node that the config names is not needed.
	slot, owner, _ := locate(t, cluster, "b")
	masters, err := cluster.Masters()
	testredis.Must(t, err)
	third := slices.DeleteFunc(masters, func(s *launch.Server) bool { return s == first || s == owner })[0]
	first.Kill()
	_, err = cluster.BeginMigration(slot, third)
	testredis.Must(t, err)
	handOver(t, third, "b", third, owner)
	c.Expect("1", "COUNTER.INCR", "b")
}

func awaitDown(t *testing.T, gate *testgate.Gate, node *launch.Server) {
	t.Helper()
	testredis.Eventually(t, node.Addr()+" to count as down", func() bool {
		return gate.Metric(t, fmt.Sprintf("atomgate_upstream_up{node=%q}", node.Addr())) == 0
	})
}

func TestOneBadShard(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{NodeTimeout: time.Minute})
	_, bad, _ := locate(t, cluster, "a")
	waiting, impatient := start(t, cluster.URL(), patient), start(t, cluster.URL(), hasty)
	stuck, bystander, c := waiting.Dial(t), waiting.Dial(t), impatient.Dial(t)
	stuck.Expect("1", "INCR", "a")
	c.Await(t, `"1"`, "GET", "a")

	// The bystander is served while a write to the hung shard is still waiting.
	testredis.Must(t, bad.Pause())
	waiting.AwaitMore(t, "atomgate_lane_depth", func() { stuck.Send("INCR", "a") })
	bystander.Expect("1", "INCR", "b")
	c.Expect("-UN...", "SET", "{a}hung", "1")
	awaitDown(t, impatient, bad)
	c.Expect("-UNAVAILABLE ...", "INCR", "a")
	testredis.Must(t, bad.Resume())
	stuck.ExpectNext("2")
	c.Await(t, `"2"`, "GET", "a")

	bad.Kill()
	awaitDown(t, impatient, bad)
	testredis.Eventually(t, "a pipeline to be served in part", func() bool {
		c.SendAll("INCR a", "GET b")
		c.ExpectNext("-UNAVAILABLE ...")
		return c.Read().Matches(`"1"`)
	})
	awaitStatus(t, impatient, http.StatusOK)
}

func TestAWriteToAReplicaSaysSo(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	var refused atomic.Bool
	over := make(chan struct{})
	addr := peer(t, server.Addr(), func(_ string, args []string) string {
		switch {
		case args[0] == "INCR":
			refused.Store(true)
			return "-READONLY You can't write against a read only replica.\r\n"
		case slices.Contains(args, "SETNAME") && refused.Load(): // The next try's dial outlasts the call.
			<-over
		}
		return ""
	})
	c := start(t, "redis://"+addr, hasty).Dial(t)
	defer close(over)
	c.Await(t, "-UNAVAILABLE ...READONLY...", "INCR", "n")
}

package apps

import (
	"fmt"
	"sync"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// TestClientsWithAConnectionForEachNode has clients that would wait for the frozen master at listen, where all is one node.
func TestClientsWithAConnectionForEachNode(t *testing.T) {
	t.Parallel()
	for _, a := range []app{
		{name: "ioredis", quick: true, client: node("ioredis-cluster")},
		{name: "rueidis", client: goModule("rueidis")},
	} {
		t.Run(a.name, func(t *testing.T) {
			if !a.quick && !full {
				t.Skip("make test-apps runs it")
			}
			client := a.client(t)
			var running sync.WaitGroup
			for name, direct := range map[string]bool{"directly": true, "through shard_ports": false} {
				running.Go(func() { t.Run(name, func(t *testing.T) { playShards(t, client, direct) }) })
			}
			running.Wait()
		})
	}
}

func playShards(t *testing.T, client *program, direct bool) {
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1})
	addrs := cluster.Addrs()
	if !direct {
		var ports string
		ports, addrs = testredis.FreePorts(t, 4)
		testgate.Start(t, testgate.Options{Upstream: cluster.URL(), DropIn: true, YAML: "upstream: {timeout: 1m}\nshard_ports: " + ports})
	}
	caller := client.start(t, addrs[0])
	// These are on the first, second and third master.
	keys := []string{"{b}", "{c}", "{a}"}
	counts := map[string]int{}
	work := func(keys ...string) {
		t.Helper()
		for _, key := range keys {
			counts[key]++
			caller.send("job " + key)
			if got, failure := caller.receive(); got != fmt.Sprint(counts[key]) {
				t.Fatalf("job %d of %s gave %q %s", counts[key], key, got, failure)
			}
		}
	}
	work(keys...)

	testredis.Must(t, cluster.Nodes[0].Pause())
	caller.send("begin {b}late")
	caller.receive()
	work(keys[1:]...)
	work(keys[1:]...)
	testredis.Must(t, cluster.Nodes[0].Resume())
	work(keys...)

	heir, err := cluster.Failover(cluster.Nodes[1])
	testredis.Must(t, err)
	work(keys...)

	slot, err := cluster.Slot(keys[2])
	testredis.Must(t, err)
	migration, err := cluster.BeginMigration(slot, heir)
	testredis.Must(t, err)
	testredis.Must(t, migration.MoveAll())
	work(keys...)
	testredis.Must(t, migration.Finish())
	work(keys...)
}

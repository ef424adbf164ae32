package upstream

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// announced is a master as CLUSTER SLOTS gives it.
type announced struct {
	host, port string
	metadata   []string
}

func announce(addr string, metadata ...string) announced {
	host, port, _ := net.SplitHostPort(addr)
	return announced{host, port, metadata}
}

// asCluster is a peer's answer as a node of a cluster whose slots are divided evenly, or "" for any other command.
func asCluster(args []string, masters ...announced) string {
	switch {
	case args[0] == "HELLO":
		return testredis.Encode("mode", "cluster", "version", "7.0.0")
	case args[0] != "CLUSTER" || !strings.EqualFold(args[1], "slots"):
		return ""
	}
	reply := fmt.Sprintf("*%d\r\n", len(masters))
	for i, m := range masters {
		first, last := i*keyslot.Count/len(masters), (i+1)*keyslot.Count/len(masters)-1
		reply += fmt.Sprintf("*3\r\n:%d\r\n:%d\r\n*4\r\n+%s\r\n:%s\r\n+id%d\r\n%s", first, last, m.host, m.port, i, testredis.Encode(m.metadata...))
	}
	return reply
}

// expectEveryShard writes a key on each of a real cluster's three masters.
func expectEveryShard(c *testredis.Client) {
	for _, key := range []string{"a", "b", "c"} {
		c.Expect("OK", "SET", key, "1")
	}
	c.Expect("3", "DBSIZE")
}

func TestSeeds(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	live, dead := cluster.Nodes[1].Addr(), testredis.FreeAddr(t)
	stranger := testredis.Server(t, "--cluster-enabled", "yes").Addr()
	hung := testredis.NewRelay(t, live)
	hung.Stall()

	expectEveryShard(startWith(t, "", fmt.Sprintf("url: '%s', seeds: ['%s', '%s'], timeout: %s", hung.URL(), dead, live, patient)).Dial(t))
	expectEveryShard(startWith(t, fmt.Sprintf("valkey://%s?addr=%s&addr=%s", dead, stranger, live), "timeout: "+patient).Dial(t))

	single := testredis.Server(t).Addr()
	c := startWith(t, "redis://"+dead+"?addr="+single, "timeout: "+brief).Dial(t)
	c.Await(t, "-UNAVAILABLE ..."+single+" is not a node of a cluster...", "GET", "k")
}

func TestClusterOnAUnixSocket(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "r.sock")
	seed := testredis.Server(t, "--cluster-enabled", "yes", "--unixsocket", socket)
	slots := []string{"CLUSTER", "ADDSLOTS"}
	for slot := range keyslot.Count {
		slots = append(slots, fmt.Sprint(slot))
	}
	direct := testredis.Dial(t, seed.Addr())
	direct.Expect("OK", slots...)
	direct.Await(t, "nil", "GET", "a")
	// A node that is alone announces no host.
	expectEveryShard(startWith(t, "unix://"+socket, "timeout: "+patient).Dial(t))

	cluster := testredis.Cluster(t, launch.ClusterOptions{Args: []string{"--unixsocket", "r.sock"}})
	dir := strings.TrimPrefix(ask(t, cluster.Nodes[0], "CONFIG GET dir"), "dir ")
	expectEveryShard(startWith(t, "unix://"+dir+"/r.sock", "timeout: "+patient).Dial(t))
}

func TestClusterThatAnnouncesNoHost(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	if ask(t, cluster.Nodes[0], "CONFIG GET cluster-preferred-endpoint-type") == "" {
		t.Skip("this server always announces its IP address")
	}
	for kind, key := range map[string]string{"hostname": "{a}asked", "unknown-endpoint": "{b}asked"} {
		tell(t, "CONFIG SET cluster-preferred-endpoint-type "+kind, cluster.Nodes...)
		c := start(t, cluster.URL(), patient).Dial(t)
		expectEveryShard(c)
		slot, _, other := locate(t, cluster, key)
		_, err := cluster.BeginMigration(slot, other)
		testredis.Must(t, err)
		c.Expect("1", "INCR", key)
		c.Expect("1", "DEL", key)
	}
}

func TestMastersOnOnePortThatAnnounceNoHost(t *testing.T) {
	t.Parallel()
	_, port, _ := net.SplitHostPort(testredis.FreeAddr(t))
	hosts := []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}
	var masters []announced
	for _, host := range hosts {
		masters = append(masters, announced{"?", port, []string{"ip", host}})
	}
	var shards []*launch.Server
	for _, host := range hosts {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
		if err != nil {
			t.Skip("this system has only one loopback address: ", err)
		}
		shards = append(shards, testredis.Server(t))
		servePeer(t, listener, shards[len(shards)-1].Addr(), func(_ string, args []string) string {
			if args[0] == "INCR" {
				return "-ASK 1 ?:" + port + "\r\n"
			}
			return asCluster(args, masters...)
		})
	}
	url := "redis://127.0.0.1:" + port
	expectEveryShard(start(t, url, patient).Dial(t))
	if slices.ContainsFunc(shards, func(shard *launch.Server) bool { return ask(t, shard, "DBSIZE") != "1" }) {
		t.Error("a shard was skipped")
	}
	start(t, url, brief).Dial(t).Await(t, "-UNAVAILABLE ...names no host...cluster-preferred-endpoint-type...", "INCR", "n")

	nameless := peer(t, shards[0].Addr(), func(self string, args []string) string {
		master := announced{host: "?", port: announce(self).port}
		return asCluster(args, master, master)
	})
	start(t, "redis://"+nameless, brief).Dial(t).Await(t, "-UNAVAILABLE ...cannot be told apart...", "DBSIZE")
}

func TestSentinelThatNamesADeadMaster(t *testing.T) {
	t.Parallel()
	live := testredis.Server(t)
	sentinel := func(master announced, flags string) string {
		return peer(t, live.Addr(), func(_ string, args []string) string {
			switch {
			case args[0] != "SENTINEL":
				return ""
			case strings.EqualFold(args[1], "master"):
				return testredis.Encode("config-epoch", "0", "flags", flags)
			}
			return testredis.Encode(master.host, master.port)
		})
	}
	stale := sentinel(announce(testredis.FreeAddr(t)), "s_down,master,disconnected")
	right := sentinel(announce(live.Addr()), "master")
	startOnSentinels(t, stale, right, right).Dial(t).Expect("1", "INCR", "n")
	startOnSentinels(t, stale, stale, right).Dial(t).Expect("2", "INCR", "n")
}

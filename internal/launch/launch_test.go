package launch_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestRestart(t *testing.T) {
	t.Parallel()
	aof := []string{"--appendonly", "yes"}
	for name, tc := range map[string]struct {
		args []string
		end  func(*launch.Server)
		data launch.Data
		want string
	}{
		"running, kept":           {data: launch.KeepData, want: `"v"`},
		"running, lost":           {data: launch.LoseData, want: "nil"},
		"stopped, never saved":    {end: (*launch.Server).Stop, data: launch.KeepData, want: "nil"},
		"killed with a log":       {args: aof, end: (*launch.Server).Kill, data: launch.KeepData, want: `"v"`},
		"killed, the log removed": {args: aof, end: (*launch.Server).Kill, data: launch.LoseData, want: "nil"},
	} {
		t.Run(name, func(t *testing.T) {
			s := testredis.Server(t, tc.args...)
			addr := s.Addr()
			before := testredis.Dial(t, addr)
			before.Expect("OK", "SET", "k", "v")
			if tc.end != nil {
				tc.end(s)
			}
			testredis.Must(t, s.Restart(tc.data))
			before.ExpectClosed()
			testredis.Dial(t, addr).Expect(tc.want, "GET", "k")
		})
	}
}

func TestBadArgumentIsReportedWithTheLog(t *testing.T) {
	testredis.NeedServer(t)
	_, err := launch.NewServer("--no-such-setting", "1")
	if err == nil || !strings.Contains(err.Error(), "no-such-setting") {
		t.Fatalf("got %v, want the server's complaint", err)
	}
}

func TestPause(t *testing.T) {
	s := testredis.Server(t)
	c := testredis.Dial(t, s.Addr())
	testredis.Must(t, s.Pause())
	c.Send("PING")
	if reply, err := c.Conn.ReadWithin(50 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a paused server gave %v, %v", reply, err)
	}
	testredis.Must(t, s.Resume())
	c.ExpectNext("PONG")
}

func TestReplicaOfAMasterWithAPassword(t *testing.T) {
	t.Parallel()
	master := testredis.Server(t, "--requirepass", "secret")
	replica := testredis.Replica(t, master)
	c := testredis.Dial(t, master.Addr())
	c.Expect("OK", "AUTH", "secret")
	c.Expect("OK", "SET", "k", "v")
	c.Expect("1", "WAIT", "1", "0")
	if got, err := replica.Text("GET", "k"); got != "v" {
		t.Fatalf("the replica has %q, %v", got, err)
	}
}

func TestMigration(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	slot, from, to, err := cluster.Locate("{a}")
	testredis.Must(t, err)
	source, target := testredis.Dial(t, from.Addr()), testredis.Dial(t, to.Addr())
	source.Expect("OK", "MSET", "{a}1", "x", "{a}2", "y")

	m, err := cluster.BeginMigration(slot, to)
	testredis.Must(t, err)
	testredis.Must(t, m.MoveKeys("{a}1"))
	source.Expect(fmt.Sprintf("-ASK %d %s", slot, to.Addr()), "GET", "{a}1")
	source.Expect(`"y"`, "GET", "{a}2")

	testredis.Must(t, m.Finish())
	source.Expect(fmt.Sprintf("-MOVED %d %s", slot, to.Addr()), "GET", "{a}2")
	target.Expect(`["x" "y"]`, "MGET", "{a}1", "{a}2")

	for range 6 {
		_, _, next, err := cluster.Locate("{a}")
		testredis.Must(t, err)
		testredis.Must(t, cluster.MigrateSlot(slot, next))
		testredis.Dial(t, next.Addr()).Expect(`["x" "y"]`, "MGET", "{a}1", "{a}2")
	}
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1})
	_, first, _, err := cluster.Locate("k")
	testredis.Must(t, err)
	testredis.Dial(t, first.Addr()).Expect("OK", "SET", "k", "v")

	second, err := cluster.Failover(first)
	testredis.Must(t, err)
	testredis.Dial(t, second.Addr()).Expect(`"v"`, "GET", "k")

	second.Kill()
	third, err := cluster.Failover(second)
	testredis.Must(t, err)
	if third != first {
		t.Fatalf("promoted %s, want %s", third.Addr(), first.Addr())
	}
	testredis.Dial(t, first.Addr()).Expect(`"v"`, "GET", "k")
}

func TestClusterFailsOverAlone(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1, NodeTimeout: time.Second})
	slot, old, _, err := cluster.Locate("k")
	testredis.Must(t, err)
	old.Kill()
	testredis.Must(t, cluster.AwaitSettled())
	heir, err := cluster.Owner(slot)
	testredis.Must(t, err)
	testredis.Dial(t, heir.Addr()).Expect("OK", "SET", "k", "v")

	testredis.Must(t, old.Restart(launch.LoseData))
	testredis.Must(t, cluster.AwaitSettled())
	c := testredis.Dial(t, old.Addr())
	c.Expect("OK", "READONLY")
	c.Expect(`"v"`, "GET", "k")
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, failover := range map[string]func(*launch.Group) error{
		"asked for": func(g *launch.Group) error {
			_, err := g.Failover()
			return err
		},
		"after a crash": func(g *launch.Group) error {
			g.Nodes[0].Kill()
			return g.AwaitSettled()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := testredis.Sentinel(t)
			testredis.Must(t, failover(g))
			master, err := g.Master()
			testredis.Must(t, err)
			if master != g.Nodes[1] {
				t.Fatalf("the master is %s, want %s", master.Addr(), g.Nodes[1].Addr())
			}
			testredis.Dial(t, master.Addr()).Expect("OK", "SET", "k", "v")
		})
	}
}

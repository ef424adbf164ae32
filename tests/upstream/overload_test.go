package upstream

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Not parallel, since it measures the heap of the whole process.
func TestRedisStalled(t *testing.T) {
	const clients, commands, valueSize = 8, 512, 64 << 10
	server := testredis.Server(t)
	relay := testredis.NewRelay(t, server.Addr())
	gate := start(t, relay.URL(), hasty)
	c := gate.Dial(t)
	c.Await(t, "nil", "GET", "k")
	frame := testredis.Encode("SET", "k", strings.Repeat("v", valueSize))
	before := liveHeap()

	relay.Stall()
	var flood sync.WaitGroup
	for range clients {
		conn := gate.Dial(t).Conn
		flood.Go(func() {
			for range commands {
				if err := conn.Write(frame); err != nil {
					t.Error(err)
					return
				}
			}
		})
		flood.Go(func() {
			for range commands {
				if reply, err := conn.Read(); !reply.Matches("-UN...") {
					t.Errorf("got %v and error %v, want UNCERTAIN or UNAVAILABLE", reply, err)
					return
				}
			}
		})
	}
	c.Expect("-UNAVAILABLE ...", "GET", "k")
	grown := liveHeap() - before
	flood.Wait()
	if grown, offered := max(grown, liveHeap()-before), int64(clients*commands*valueSize); grown > offered/4 {
		t.Errorf("the heap grew by %d bytes while clients offered %d", grown, offered)
	}

	relay.Resume()
	c.Await(t, "1", "TRYSPIN", "p")
	gate.Shutdown()
	testredis.Eventually(t, "every upstream connection to be closed", func() bool { return relay.Open() == 0 })
}

func TestRedisOutOfMemory(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	c, direct := start(t, server.URL(), patient).Dial(t), testredis.Dial(t, server.Addr())
	c.Int("LOCK.ACQUIRE", "held", "token", "1h")
	direct.Expect("OK", "CONFIG", "SET", "maxmemory", "1")
	direct.Expect("OK", "SCRIPT", "FLUSH")
	for _, command := range []string{
		"SET k v", "TRYSPIN p", "TRYSPIN p ID r", "QUOTA.TAKE api p LIMIT 5 WINDOW 1h", "CL.THROTTLE k 1 1 1", "COUNTER.INCR n",
		"COUNTER.INCR n ID r", "BOARD.ADD b asha 1", "BOARD.INCR b asha 1", "LOCK.ACQUIRE free token 1h", "WRITE.FAIL p no",
	} {
		if reply := c.Do(strings.Fields(command)...); reply.Class() != "OOM" || strings.Contains(reply.Text, "user_script") {
			t.Errorf("%s: got %v, want a plain OOM", command, reply)
		}
	}
	c.Expect("0", "COUNTER.GET", "n")
	c.Expect("1", "LOCK.RELEASE", "held", "token")
	c.Expect("nil", "LOCK.INFO", "held")
	direct.Expect("OK", "CONFIG", "SET", "maxmemory", "0")
	c.Expect("1", "COUNTER.INCR", "n", "ID", "r")
}

func TestMoreThanMaxClients(t *testing.T) {
	t.Parallel()
	relay := testredis.NewRelay(t, testredis.Server(t).Addr())
	gate := start(t, relay.URL(), patient, "limits: {max_clients: 20}")
	var admitted []*testredis.Client
	for i := range 20 {
		admitted = append(admitted, gate.Dial(t))
		admitted[i].Expect(strconv.Itoa(i+1), "COUNTER.INCR", "n")
	}
	for range 100 {
		extra := gate.Dial(t)
		extra.ExpectNext("-ERR max number of clients reached")
		extra.ExpectClosed()
	}
	admitted[0].Expect("21", "COUNTER.INCR", "n")
	if links := relay.Accepted(); links >= len(admitted) {
		t.Errorf("%d clients took %d upstream connections", len(admitted), links)
	}
	admitted[0].Close()
	testredis.Eventually(t, "a place to be free", func() bool { return gate.Metric(t, "atomgate_clients") < 20 })
	gate.Dial(t).Expect("22", "COUNTER.INCR", "n")
}

func TestRedisAtMaxclientsKeepsServing(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := start(t, server.URL(), patient)
	c, blocked, direct := gate.Dial(t), gate.Dial(t), testredis.Dial(t, server.Addr())
	c.Expect("1", "RPUSH", "jobs", "a")
	testredis.Eventually(t, "the probe to be connected", func() bool { return strings.Contains(gate.Log(), "upstream is up") })
	direct.Expect("OK", "CONFIG", "SET", "maxclients", "1")

	gate.AwaitMore(t, `atomgate_upstream_errors_total{kind="dial"}`, func() { blocked.Send("BLPOP", "jobs", "0") })
	c.SendAll(slices.Repeat([]string{"LLEN jobs"}, 3)...)
	c.ExpectAll(t, "1", "1", "1")
	direct.Expect("OK", "CONFIG", "SET", "maxclients", "100")
	blocked.ExpectNext(`["jobs" "a"]`)
	if strings.Contains(gate.Log(), "upstream is down") {
		t.Error("a refused connection took the server out of service")
	}
}

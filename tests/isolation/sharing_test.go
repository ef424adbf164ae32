package isolation

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testredis"
)

const dropIn = "drop_in: true"

const hugeValue = 12 * mib

// Redis closes the connection that has the large reply, and all other replies on it are lost.
func TestEvictedNeighbourCostsNoJob(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]struct {
		setting, value string
		hidden         bool
	}{
		"maxmemory-clients":        {"maxmemory-clients", "4mb", false},
		"hidden maxmemory-clients": {"maxmemory-clients", "4mb", true},
		"a hidden output limit":    {"client-output-buffer-limit", "normal 4mb 0 0", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testredis.Server(t)
			direct := testredis.Dial(t, server.Addr())
			direct.Int("SETRANGE", "huge", strconv.Itoa(hugeValue), "x")
			if err := direct.Do("CONFIG", "SET", limit.setting, limit.value).Err(); err != nil {
				t.Skipf("this server has no %s: %v", limit.setting, err)
			}
			if limit.hidden {
				hideLimit(direct)
			}
			gate := start(t, server.URL(), patient)
			workers := dialMany(t, gate, 12)
			cutOff := 0
			for _, request := range [][]string{
				{"EVAL return(redis.call('GET',KEYS[1])) 1 huge"},
				{"GETEX huge PERSIST"},
				{"MULTI", "GETEX huge PERSIST", "EXEC"},
				{"GET huge"},
			} {
				neighbour := gate.Dial(t)
				popAround(t, direct, workers, func() { neighbour.SendAll(request...) })
				if wasCutOff(t, neighbour, len(request)) {
					cutOff++
				}
			}
			// Redis spares a reply that the kernel takes at once, and newer servers one that they need not copy.
			if cutOff == 0 {
				t.Error("Redis enforced its limit on no request")
			}
		})
	}
}

// popAround has half of the workers ask for a job before between, and half after it. Each must get one.
func popAround(t *testing.T, direct *testredis.Client, workers []*testredis.Client, between func()) {
	t.Helper()
	pushJobs(direct, "jobs", len(workers))
	// The requests pile up meanwhile, so that whatever may share a link does.
	direct.Expect("OK", "CLIENT", "PAUSE", "50")
	for i, worker := range workers {
		if i == len(workers)/2 {
			between()
		}
		worker.Send("LPOP", "jobs")
	}
	for i, worker := range workers {
		if reply := worker.Read(); !reply.Matches(`"job"`) {
			t.Fatalf("worker %d got %v, and %v jobs are left", i, reply, direct.Do("LLEN", "jobs"))
		}
	}
}

// wasCutOff reports whether the last of some commands ends in an error, or with the connection. If not, it must get its value.
func wasCutOff(t *testing.T, c *testredis.Client, commands int) bool {
	t.Helper()
	var reply testredis.Reply
	var err error
	for range commands {
		reply, err = c.Conn.Read()
	}
	if isClosed(err) || reply.Err() != nil && reply.Matches("-UN...") {
		return true
	}
	if err != nil || len(reply.Raw) < hugeValue {
		t.Fatalf("the client over Redis's limit got %.80s and error %v", reply, err)
	}
	return false
}

func pushJobs(c *testredis.Client, queue string, count int) {
	c.Int(strings.Fields("RPUSH " + queue + strings.Repeat(" job", count))...)
}

func TestWritePauseSparesReads(t *testing.T) {
	t.Parallel()
	// Redis also pauses what may replicate, though it has no write flag.
	paused := []string{"INCR n", "EVAL return(1) 0", "PFCOUNT visitors", "PUBLISH news hello", "LPOP jobs", "TRYSPIN asha", "BOARD.RANK game asha"}
	reads := []exchange{
		{testredis.Pipeline("EXISTS k"), ":1\r\n"},
		{testredis.Pipeline("TTL k"), ":-1\r\n"},
		{testredis.Pipeline("HLEN nothing"), ":0\r\n"},
		{testredis.Pipeline("GET k"), bulk("v")},
		{testredis.Pipeline("STRLEN k", "LRANGE nothing 0 -1"), ":1\r\n*0\r\n"},
		{testredis.Pipeline("MULTI", "EXISTS k", "EXEC"), "+OK\r\n+QUEUED\r\n*1\r\n:1\r\n"},
	}
	for name, mode := range map[string]string{"with a timeout": "", "as a drop-in": dropIn} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testredis.Server(t)
			direct := testredis.Dial(t, server.Addr())
			direct.Expect("OK", "SET", "k", "v")
			gate := start(t, server.URL(), hasty, mode)
			reader := gate.Dial(t)
			writers := dialMany(t, gate, len(paused))

			direct.Expect("OK", "CLIENT", "PAUSE", "600000", "WRITE")
			for i, c := range writers {
				c.SendAll(paused[i])
			}
			awaitAnyBlocked(t, direct)
			// The writes time out on the way, which must not be taken for an outage.
			for began := time.Now(); time.Since(began) < 2*hasty; time.Sleep(hasty / 10) {
				for _, read := range reads {
					read.run(t, reader)
				}
			}
			if strings.Contains(gate.Log(), "upstream is down") {
				t.Error("the log says that Redis is down")
			}

			direct.Expect("OK", "CLIENT", "UNPAUSE")
			if mode == dropIn {
				writers[0].ExpectNext("1")
				writers[1].ExpectNext("1")
			}
			expectServed(t, gate, "after")
		})
	}
}

func TestOnePauseIsOneStrike(t *testing.T) {
	t.Parallel()
	const limit = 100 * time.Millisecond
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	gate := start(t, server.URL(), patient, fmt.Sprintf("budget: {limit: %v, action: quarantine, strikes: 3, cooldown: 1h}", limit))
	clients := dialMany(t, gate, 8)
	overrunTogether := func() {
		direct.Expect("OK", "CLIENT", "PAUSE", "600000", "WRITE")
		for _, c := range clients {
			c.SendAll("EVAL return(1) 0", "GET nothing")
		}
		testredis.AwaitBlocked(t, server, len(clients))
		time.Sleep(2 * limit)
		direct.Expect("OK", "CLIENT", "UNPAUSE")
		for _, c := range clients {
			c.ExpectAll(t, "1", "nil")
		}
	}

	overrunTogether()
	clients[0].Expect("1", "EVAL", "return(1)", "0")

	for range 3 {
		overrunTogether()
	}
	clients[0].Expect("-BUDGET ...", "EVAL", "return(1)", "0")
}

// Their writes become a pipeline on the shared link, and Valkey 9 can leave the end of one unread after a pause.
func TestClientsThatDoNotPipelineOutlastAWritePause(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	writers := dialMany(t, start(t, server.URL(), patient), 8)
	for range 4 {
		direct.Expect("OK", "CLIENT", "PAUSE", "50", "WRITE")
		for _, c := range writers {
			c.Send("SET", "k", filler(12*kib))
		}
		for _, c := range writers {
			c.ExpectNext("OK")
		}
	}
}

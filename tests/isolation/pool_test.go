package isolation

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	// mostLent is how many links to a master may be lent for batches.
	mostLent = 256
	// places is the maxclients of a crowded Redis.
	places = 16

	openClients = "atomgate_clients"
)

// statistic asks for a field of INFO over an open connection, since Redis may have no room for another.
func statistic(t *testing.T, direct *testredis.Client, name string) int {
	t.Helper()
	_, rest, _ := strings.Cut(direct.Do("INFO").Text, "\n"+name+":")
	text, _, _ := strings.Cut(rest, "\r")
	n, err := strconv.Atoi(text)
	testredis.Must(t, err)
	return n
}

// crowded is a Redis with few places, and a sidecar before it.
type crowded struct {
	server *launch.Server
	direct *testredis.Client
	gate   *testgate.Gate
}

func startCrowded(t *testing.T, timeout time.Duration, more ...string) crowded {
	t.Helper()
	server := testredis.Server(t, "--maxclients", strconv.Itoa(places))
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("PONG", "PING")
	return crowded{server, direct, start(t, server.URL(), timeout, more...)}
}

// fill has twice as many clients as there are places send commands that keep a link, and returns once Redis has refused one.
func (r crowded) fill(t *testing.T, commands ...string) []*testredis.Client {
	t.Helper()
	clients := dialMany(t, r.gate, 2*places)
	for _, c := range clients {
		c.SendAll(commands...)
	}
	testredis.Eventually(t, "Redis to refuse a link", func() bool { return statistic(t, r.direct, "rejected_connections") > 0 })
	return clients
}

// expectPushesAndPops runs what shares a link and what borrows one, in modes for which no link may be open.
func expectPushesAndPops(t *testing.T, gate *testgate.Gate) {
	t.Helper()
	for _, mode := range []string{"PING", "SELECT 3", "HELLO 3"} {
		c := gate.Dial(t)
		testredis.Must(t, c.Do(strings.Fields(mode)...).Err())
		c.Expect("1", "RPUSH", "list", "a")
		c.Expect("2", "EVAL", "return redis.call('RPUSH', KEYS[1], 'b')", "1", "list")
		c.Expect("nil", "GET", "nothing")
		c.Expect(`"a"`, "LPOP", "list")
		c.SendAll("MULTI", "RPOP list", "EXEC")
		c.ExpectAll(t, "OK", "QUEUED", `["b"]`)
		c.Expect("1", "TRYSPIN", "asha")
		c.Close()
	}
}

func TestKeptPlacesGoToNoHolder(t *testing.T) {
	t.Parallel()
	for name, commands := range map[string][]string{
		"blocked":    {"BLPOP jobs 0"},
		"subscribed": {"SUBSCRIBE news"},
		"watching":   {"WATCH k"},
		"tracking":   {"HELLO 3", "CLIENT TRACKING ON", "GET k"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startCrowded(t, patient)
			r.fill(t, commands...)
			expectPushesAndPops(t, r.gate)
		})
	}
}

func TestSurplusClientsWaitForALink(t *testing.T) {
	t.Parallel()
	r := startCrowded(t, hasty)
	workers := r.fill(t, "BLPOP jobs 0")
	subscriber := r.gate.Dial(t)
	subscriber.Send("SUBSCRIBE", "news")

	// A WATCH waits as long as it would for a reply. By its end, the others have waited longer.
	began := time.Now()
	r.gate.Dial(t).Expect("-UNAVAILABLE ...", "WATCH", "k")
	if waited := time.Since(began); waited < hasty*3/4 {
		t.Errorf("WATCH gave up after %v, with a timeout of %v", waited, hasty)
	}
	expectPushesAndPops(t, r.gate)

	producer := r.gate.Dial(t)
	for range len(workers) / 2 {
		producer.Int("RPUSH", "jobs", "job")
		producer.Int("EVAL", "return redis.call('RPUSH', KEYS[1], 'job')", "1", "jobs")
	}
	for _, worker := range workers {
		worker.ExpectNext(`["jobs" "job"]`)
	}
	subscriber.ExpectNext(`["subscribe" "news" 1]`)
}

func TestWatchWaitsForALinkAsADropIn(t *testing.T) {
	t.Parallel()
	r := startCrowded(t, hasty, dropIn)
	workers := r.fill(t, "BLPOP jobs 0")
	watcher := r.gate.Dial(t)
	watcher.Send("WATCH", "k")
	time.Sleep(hasty * 3 / 2)
	pushJobs(r.gate.Dial(t), "jobs", len(workers))
	watcher.ExpectNext("OK")
}

func TestLeavingEndsTheWaitForALink(t *testing.T) {
	t.Parallel()
	for name, commands := range map[string][]string{
		"a blocking command":     {"BLPOP later 0"},
		"a pop behind it":        {"BLPOP later 0", "LPOP later"},
		"a subscription":         {"SUBSCRIBE news"},
		"a watch":                {"WATCH later"},
		"a read that is tracked": {"HELLO 3", "CLIENT TRACKING ON", "GET k"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testLeavingWithoutALink(t, commands)
		})
	}
}

func testLeavingWithoutALink(t *testing.T, commands []string) {
	r := startCrowded(t, patient)
	workers := r.fill(t, "BLPOP jobs 0")
	c := r.gate.Dial(t)
	c.Expect("PONG", "PING")
	staying := r.gate.Metric(t, openClients) - 1
	c.SendAll(commands...)
	// Nothing shows that the wait has begun. A client that leaves before it must be forgotten as well.
	time.Sleep(200 * time.Millisecond)
	c.Close()
	testredis.Eventually(t, "the client to be forgotten", func() bool { return r.gate.Metric(t, openClients) <= staying })

	pushJobs(r.direct, "later", 3)
	pushJobs(r.direct, "jobs", len(workers))
	for _, worker := range workers {
		worker.ExpectNext(`["jobs" "job"]`)
	}
	// A link that went to a client which had left would be missed here, or would take a job.
	r.gate.Dial(t).Expect(`["later" "job"]`, "BLPOP", "later", "0")
	r.direct.Expect("2", "LLEN", "later")
	r.direct.Expect(`["news" 0]`, "PUBSUB", "NUMSUB", "news")
}

func TestBatchesQueueForTheLentLinks(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	gate := start(t, server.URL(), patient)
	clients := dialMany(t, gate, mostLent+40)

	direct.Expect("OK", "CLIENT", "PAUSE", "600000", "WRITE")
	for _, c := range clients {
		c.SendAll("LPOP nothing", "GET nothing")
	}
	testredis.Eventually(t, "the links to be lent", func() bool { return statistic(t, direct, "blocked_clients") >= mostLent })
	// What shares a link does not queue with them.
	for range 50 {
		gate.Dial(t).Expect("0", "EXISTS", "nothing")
	}
	if lent := statistic(t, direct, "blocked_clients"); lent > mostLent {
		t.Errorf("%d links are lent, want at most %d", lent, mostLent)
	}
	direct.Expect("OK", "CLIENT", "UNPAUSE")
	for _, c := range clients {
		c.ExpectAll(t, "nil", "nil")
	}
}

func TestClientsThatArriveInAStallAreServed(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]time.Duration{"within the timeout": hasty * 2 / 3, "past the timeout": hasty * 3 / 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A dial for each client would overflow this backlog many times.
			server := testredis.Server(t, "--tcp-backlog", "24")
			gate := start(t, server.URL(), hasty)
			workers := dialMany(t, gate, 150)
			subscriber := gate.Dial(t)
			pushJobs(testredis.Dial(t, server.Addr()), "jobs", len(workers))

			testredis.Must(t, server.Pause())
			for _, worker := range workers {
				worker.Send("BLPOP", "jobs", "0")
			}
			subscriber.Send("SUBSCRIBE", "news")
			time.Sleep(stall)
			testredis.Must(t, server.Resume())
			for _, worker := range workers {
				worker.ExpectNext(`["jobs" "job"]`)
			}
			subscriber.ExpectNext(`["subscribe" "news" 1]`)
		})
	}
}

func TestWaitersOutlastAFailover(t *testing.T) {
	t.Parallel()
	group := testredis.Sentinel(t)
	// The sentinels need longer than this timeout.
	gate := testgate.Start(t, testgate.Options{
		YAML: fmt.Sprintf("upstream: {timeout: 1500ms, sentinel: {master: %s, addrs: [%s]}}", launch.MasterName, strings.Join(group.Addrs(), ", ")),
	})
	c := gate.Dial(t)
	c.Await(t, "OK", "SET", "k", "v")
	c.Expect(`["run" ...]`, "ONCE.BEGIN", "payout", "runner", "1h")
	caller := gate.Dial(t)
	gate.AwaitMore(t, "atomgate_lock_waiters", func() { caller.Send("ONCE.BEGIN", "payout", "caller", "1h", "WAIT", "1h") })
	tokens := strings.Fields("a b c d e f g h")
	waiters := queueForLock(t, gate, tokens...)
	direct := testredis.Dial(t, group.Nodes[0].Addr())
	direct.Expect("OK", "SET", "k", "last")
	direct.Expect("1", "WAIT", "1", "0")

	group.Nodes[0].Kill()
	testredis.Must(t, group.AwaitSettled())
	c.Await(t, "OK", "SET", "k", "v")
	c.Expect("1", "ONCE.DONE", "payout", "runner", "1h", "paid")
	caller.ExpectNext(`["done" "paid"]`)

	// Their places may have lapsed meanwhile, so they win in any order.
	work := newBackground(t)
	for i, waiter := range waiters {
		work.run(waiter, func() error { return winAndRelease(waiter.Conn, "job", tokens[i]) })
	}
	c.Expect("1", "LOCK.RELEASE", "job", "holder")
	work.wait()
}

// winAndRelease reads the reply to an acquire that waits.
func winAndRelease(conn *testredis.Conn, lock, token string) error {
	fence, err := conn.Read()
	if fence.Kind != testredis.Integer {
		return errors.Join(fmt.Errorf("waiter %s got %v, want a fence", token, fence), err)
	}
	released, err := conn.Do("LOCK.RELEASE", lock, token)
	if !released.Matches("1") {
		return errors.Join(fmt.Errorf("waiter %s got %v for its release", token, released), err)
	}
	return nil
}

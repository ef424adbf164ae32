package isolation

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

// lightWork is one of each kind of small request, on keys that start with id and are used once.
// It has no GET, so that Redis's count of those is the heavy client's.
func lightWork(id string) []exchange {
	key := func(n int) string { return fmt.Sprintf("%s:%d", id, n) }
	return []exchange{
		{testredis.Pipeline("INCR " + key(0)), ":1\r\n"},
		{testredis.Pipeline("STRLEN " + key(1)), ":0\r\n"},
		{testredis.Pipeline("TRYSPIN " + key(2)), ":1\r\n"},
		{testredis.Pipeline("STRLEN "+key(3), "INCR "+key(3)), ":0\r\n:1\r\n"},
		{testredis.Pipeline("INCR "+key(4), "STRLEN "+key(4)), ":1\r\n:1\r\n"},
		{testredis.Pipeline("MULTI", "INCR "+key(5), "STRLEN "+key(5), "EXEC"), "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n:1\r\n:1\r\n"},
	}
}

// crowd has heavy clients send a request each, between bystanders, while Redis is frozen, so
// that whatever may share a link does. It checks the bystanders; the heavy clients' replies stay unread.
func crowd(t *testing.T, gate *testgate.Gate, server *launch.Server, heavy []*testredis.Client, request string) {
	t.Helper()
	depth := 0.0
	wave := func(clients []*testredis.Client, work []exchange) {
		for i, c := range clients {
			c.Write(work[i].request)
		}
		want := depth + float64(len(clients))
		testredis.Eventually(t, "the requests to wait for Redis", func() bool {
			depth = gate.Metric(t, "atomgate_lane_depth")
			return depth >= want
		})
	}
	work := slices.Concat(lightWork("first"), lightWork("second"), lightWork("last"))
	bystanders := dialMany(t, gate, len(work))
	third := len(work) / 3

	testredis.Must(t, server.Pause())
	// Two waves come first, so that the heavy clients find no link idle.
	wave(bystanders[:third], work)
	wave(bystanders[third:2*third], work[third:])
	wave(heavy, slices.Repeat([]exchange{{request: request}}, len(heavy)))
	wave(bystanders[2*third:], work[2*third:])
	testredis.Must(t, server.Resume())
	for i, c := range bystanders {
		work[i].expectReply(t, c)
	}
}

func dialMany(t *testing.T, gate *testgate.Gate, count int) (clients []*testredis.Client) {
	t.Helper()
	for range count {
		clients = append(clients, gate.Dial(t))
	}
	return clients
}

// serverWithOutputLimit closes a connection that has more than 1 MiB of replies waiting.
func serverWithOutputLimit(t *testing.T) (*launch.Server, *testredis.Client) {
	t.Helper()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("OK", "CONFIG", "SET", "client-output-buffer-limit", "normal 1mb 0 0")
	return server, direct
}

// hideLimit takes CONFIG away, as hosted services do.
func hideLimit(direct *testredis.Client) { direct.Expect("OK", "ACL", "SETUSER", "default", "-config") }

// Each reply fits Redis's limit for a connection, but those of a few clients together do not.
func TestRepliesThatOverflowOnlyTogether(t *testing.T) {
	const clients = 12
	value := filler(256 * kib)
	large := bulk(value)
	write := exchange{testredis.Pipeline("GETEX large PERSIST"), large}
	script := exchange{testredis.Pipeline("EVAL return(redis.call('GET',KEYS[1])) 1 large"), large}
	for name, test := range map[string]struct {
		exchange
		// Where Redis hides its limit, a client's first large reply to a write cannot be foreseen.
		hidden bool
	}{
		"a read":               {exchange: exchange{testredis.Pipeline("GET large"), large}},
		"a write, then a read": {exchange: exchange{testredis.Pipeline("SET k v", "GET large"), "+OK\r\n" + large}},
		"a read, then a write": {exchange: exchange{testredis.Pipeline("GET large", "SET k v"), large + "+OK\r\n"}},
		"a transaction": {exchange: exchange{
			testredis.Pipeline("MULTI", "SET {large}k v", "GET large", "EXEC"), "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n" + large,
		}},
		"a write":                             {exchange: write},
		"a script":                            {exchange: script},
		"a write that has had a large reply":  {write, true},
		"a script that has had a large reply": {script, true},
	} {
		t.Run(name, func(t *testing.T) {
			server, direct := serverWithOutputLimit(t)
			direct.Expect("OK", "SET", "large", value)
			if test.hidden {
				hideLimit(direct)
			}
			gate := start(t, server.URL(), patient)
			heavy := dialMany(t, gate, clients)
			if test.hidden {
				for _, c := range heavy {
					test.run(t, c)
				}
			}
			before := runs(t, server, "get")
			crowd(t, gate, server, heavy, test.request)
			for _, c := range heavy {
				expectBytes(t, c, test.reply)
			}
			if reads := runs(t, server, "get") - before; reads > 2*clients+3 { // The three bystanders that spin read too.
				t.Errorf("%d reads ran %d times", clients, reads)
			}
		})
	}
}

// Workers that take jobs of a modest size would lose them all with a shared link.
func TestModestRepliesToWritesDoNotAddUp(t *testing.T) {
	server, direct := serverWithOutputLimit(t)
	hideLimit(direct)
	job := filler(100 * kib)
	pop := exchange{testredis.Pipeline("LPOP jobs"), bulk(job)}
	gate := start(t, server.URL(), patient)
	workers := dialMany(t, gate, 24)
	for _, c := range workers {
		direct.Do("RPUSH", "jobs", job, job)
		pop.run(t, c)
	}
	crowd(t, gate, server, workers, pop.request)
	for _, c := range workers {
		pop.expectReply(t, c)
	}
}

// Redis has begun to send the first reply when the second passes its limit.
func TestLargeReadSurvivesTheReadsBehindIt(t *testing.T) {
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("OK", "CONFIG", "SET", "client-output-buffer-limit", "normal 20mb 0 0")
	value := filler(12 * mib)
	direct.Expect("OK", "SET", "large", value)
	relay := testredis.NewRelay(t, server.Addr())
	clients := dialMany(t, start(t, relay.URL(), patient), 2)

	trap := relay.HoldReply("large")
	for i, c := range clients {
		c.Send("GET", "large")
		testredis.Eventually(t, "the read to run", func() bool { return runs(t, server, "get") > i })
		trap.Wait()
	}
	trap.Release()
	for _, c := range clients {
		expectBytes(t, c, bulk(value))
	}
}

// expectFailure reads a pipeline's replies until one is an error or the connection is closed.
func expectFailure(t *testing.T, c *testredis.Client) {
	t.Helper()
	for {
		reply, err := c.Conn.Read()
		if isClosed(err) || reply.Err() != nil {
			return
		}
		testredis.Must(t, err)
		if len(reply.Raw) > kib {
			t.Fatalf("got %d bytes that Redis should not have sent", len(reply.Raw))
		}
	}
}

func TestReplyOverRedisLimitFailsOnlyItsClient(t *testing.T) {
	for name, request := range map[string]string{
		"a read":               testredis.Pipeline("HGET huge field"),
		"a write, then a read": testredis.Pipeline("INCR writes", "HGET huge field"),
		"a read, then a write": testredis.Pipeline("HGET huge field", "INCR writes"),
		"a transaction":        testredis.Pipeline("MULTI", "INCR {huge}writes", "HGET huge field", "EXEC"),
	} {
		t.Run(name, func(t *testing.T) {
			server, direct := serverWithOutputLimit(t)
			direct.Expect("1", "HSET", "huge", "field", filler(2*mib))
			// A sidecar that resends without end must run out of time before the test does.
			gate := start(t, server.URL(), 10*hasty)
			heavy := dialMany(t, gate, 1)
			crowd(t, gate, server, heavy, request)
			expectFailure(t, heavy[0])
			if reads := runs(t, server, "hget"); reads < 1 || reads > 2 {
				t.Errorf("the read ran %d times, want once or twice", reads)
			}
			for _, key := range []string{"writes", "{huge}writes"} {
				if reply := direct.Do("GET", key); !reply.IsNil() && !reply.Matches(`"1"`) {
					t.Errorf("the write ran %s times", reply.Text)
				}
			}
		})
	}
}

func TestRequestOverRedisLimitFailsOnlyItsClient(t *testing.T) {
	value := filler(mib + kib)
	set := testredis.Encode("SET", "huge", value)
	for name, test := range map[string]struct{ limit, request string }{
		"a value":          {"--proto-max-bulk-len", set},
		"a read's key":     {"--proto-max-bulk-len", testredis.Encode("GET", value)},
		"a transaction":    {"--proto-max-bulk-len", testredis.Pipeline("MULTI") + set + testredis.Pipeline("EXEC")},
		"the query buffer": {"--client-query-buffer-limit", set},
	} {
		t.Run(name, func(t *testing.T) {
			server := testredis.Server(t, test.limit, "1mb")
			relay := testredis.NewRelay(t, server.Addr())
			// Redis hangs up just after its error. This widens the moment in which the link looks usable.
			relay.DelayCloses(50 * time.Millisecond)
			gate := start(t, relay.URL(), 10*hasty)
			heavy := dialMany(t, gate, 2)
			crowd(t, gate, server, heavy, test.request)
			for _, c := range heavy {
				expectFailure(t, c)
			}
			gate.Dial(t).Expect("0", "EXISTS", "huge")
		})
	}
}

func TestLostReadIsTriedOnceMore(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	relay := testredis.NewRelay(t, server.Addr())
	c := start(t, relay.URL(), patient).Dial(t)

	relay.CutReply("unlucky")
	c.Expect("nil", "GET", "unlucky")
	if reads := runs(t, server, "get"); reads != 2 {
		t.Fatalf("a read that was lost once ran %d times", reads)
	}
	for range 3 {
		relay.CutReply("doomed")
	}
	c.Expect("-UNAVAILABLE ...", "HGET", "doomed", "field")
	if reads := runs(t, server, "hget"); reads != 2 {
		t.Fatalf("a read that is always lost ran %d times", reads)
	}
}

// Requests of different sizes and kinds may take different links, and each must see the one before it.
func TestOrderHoldsAcrossSizes(t *testing.T) {
	gate := start(t, testredis.Server(t).URL(), patient)
	work := newBackground(t)
	for client := range 2 {
		key := fmt.Sprint("k", client)
		var request, reply strings.Builder
		for _, size := range slices.Repeat([]int{1, mib + kib, 2, 100 * kib, 3, 20 * kib}, 2) {
			value := filler(size)
			request.WriteString(testredis.Encode("SET", key, value))
			request.WriteString(testredis.Pipeline("GET "+key, "APPEND "+key+" !", "MULTI", "GETDEL "+key, "EXEC", "EXISTS "+key))
			fmt.Fprintf(&reply, "+OK\r\n%s:%d\r\n+OK\r\n+QUEUED\r\n*1\r\n%s:0\r\n", bulk(value), size+1, bulk(value+"!"))
		}
		work.exchange(gate.Dial(t), request.String(), reply.String())
	}
	work.wait()
}

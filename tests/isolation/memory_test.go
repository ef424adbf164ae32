package isolation

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	// budget is the smallest limits.memory, and overBudget more than the share of it that buffers get.
	budget     = 32 * mib
	overBudget = 24 * mib
	tight      = "limits: {memory: 32MiB}"

	memoryUsed     = "atomgate_memory_used_bytes"
	memoryLimit    = "atomgate_memory_limit_bytes"
	droppedClients = `atomgate_clients_dropped_total{reason="memory"}`

	// stuckAfter is how long a client must make no progress before it may be dropped.
	stuckAfter = 2 * time.Second
)

// waitWithin waits for work, and fails if the sidecar's buffers meanwhile exceed size.
func waitWithin(t *testing.T, gate *testgate.Gate, work *background, size int) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		work.wait()
		close(done)
	}()
	peak := 0.0
	for waiting := true; waiting; {
		peak = max(peak, gate.Metric(t, memoryUsed))
		select {
		case <-done:
			waiting = false
		case <-time.After(25 * time.Millisecond):
		}
	}
	if peak > float64(size) {
		t.Errorf("the buffers reached %.0f bytes, want at most %d", peak, size)
	}
}

// awaitReturned waits until the buffers have been given back, or else the budget would shrink with use.
func awaitReturned(t *testing.T, gate *testgate.Gate) {
	t.Helper()
	testredis.Eventually(t, "the buffers to be given back", func() bool { return gate.Metric(t, memoryUsed) < budget/8 })
}

func expectDropped(t *testing.T, gate *testgate.Gate, want int) {
	t.Helper()
	if got := gate.Metric(t, droppedClients); got != float64(want) {
		t.Errorf("%v clients were dropped for memory, want %d", got, want)
	}
}

func TestBudgetIsShown(t *testing.T) {
	gate := start(t, testredis.Server(t).URL(), patient, tight)
	if limit := gate.Metric(t, memoryLimit); limit < budget/2 || limit > budget {
		t.Errorf("%s is %.0f with a limits.memory of %d", memoryLimit, limit, budget)
	}
	c := gate.Dial(t)
	set := testredis.Encode("SET", "k", filler(8*mib))
	c.Write(set[:6*mib])
	testredis.Eventually(t, "the request to be charged", func() bool { return gate.Metric(t, memoryUsed) >= 6*mib })
	c.Close()
	awaitReturned(t, gate)
}

func TestRepliesLargerThanTheBudget(t *testing.T) {
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	reads := largeReads(direct, "huge", overBudget)
	// Each of these replies is small enough to be gathered; the pipeline's are not.
	repeated := func(key string, count int) exchange {
		value := filler(overBudget / count)
		direct.Expect("OK", "SET", key, value)
		return exchange{strings.Repeat(testredis.Pipeline("GET "+key), count), strings.Repeat(bulk(value), count)}
	}
	reads["a pipeline"] = repeated("large", 40)
	deep := repeated("medium", 511)
	reads["a write and 511 reads"] = exchange{testredis.Pipeline("SET k v") + deep.request, "+OK\r\n" + deep.reply}

	for name, read := range reads {
		t.Run(name, func(t *testing.T) {
			gate := start(t, server.URL(), patient, tight)
			work := newBackground(t)
			for _, c := range dialMany(t, gate, 2) {
				work.exchange(c, read.request, read.reply)
			}
			waitWithin(t, gate, work, budget)
			expectDropped(t, gate, 0)
			awaitReturned(t, gate)
		})
	}
	t.Run("and than max_client_output", func(t *testing.T) {
		gate := start(t, server.URL(), patient, "limits: {max_client_output: 12MiB}")
		reads["a write and 511 reads"].run(t, gate.Dial(t))
	})
}

func TestRequestsLargerThanTheBudget(t *testing.T) {
	server := testredis.Server(t)
	const pieces = overBudget / mib
	piece := testredis.Encode("SET", "k", filler(mib))
	transaction := exchange{
		testredis.Pipeline("MULTI") + strings.Repeat(piece, pieces) + testredis.Pipeline("EXEC"),
		"+OK\r\n" + strings.Repeat("+QUEUED\r\n", pieces) + fmt.Sprintf("*%d\r\n", pieces) + strings.Repeat("+OK\r\n", pieces),
	}
	for name, test := range map[string]struct {
		clients int
		exchange
	}{
		"together":       {8, exchange{testredis.Encode("SET", "k", filler(5*mib)), "+OK\r\n"}},
		"each by itself": {2, exchange{testredis.Encode("SET", "k", filler(overBudget)), "+OK\r\n"}},
		"a transaction":  {1, transaction},
	} {
		t.Run(name, func(t *testing.T) {
			gate := start(t, server.URL(), patient, tight)
			work := newBackground(t)
			for _, c := range dialMany(t, gate, test.clients) {
				work.exchange(c, test.request, test.reply)
			}
			// One request may overdraw the budget, so that one can always finish.
			waitWithin(t, gate, work, budget+len(test.request))
			expectDropped(t, gate, 0)
			awaitReturned(t, gate)
		})
	}
}

// A sidecar that stopped reading from a client with unread replies would wait for it, and it for the sidecar.
func TestClientMayWriteAllBeforeItReads(t *testing.T) {
	gate := start(t, testredis.Server(t).URL(), patient)
	value := filler(256 * kib)
	const count = 64
	request := strings.Repeat(testredis.Encode("SET", "k", value)+testredis.Pipeline("GET k"), count)
	exchange{request, strings.Repeat("+OK\r\n"+bulk(value), count)}.run(t, narrow(t, gate.Dial(t)))
}

func TestSlowReaderSlowsOnlyItself(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	huge, large := filler(overBudget), filler(mib/2)
	direct.Expect("OK", "SET", "huge", huge)
	direct.Expect("OK", "SET", "large", large)
	const count = overBudget / (mib / 2)
	// The readers hold up their links for longer than this timeout, which is not Redis's fault.
	gate := start(t, server.URL(), stuckAfter, tight)

	resume := make(chan struct{})
	work := newBackground(t)
	for _, read := range []exchange{
		{testredis.Pipeline("GET huge"), bulk(huge)},
		{strings.Repeat(testredis.Pipeline("GET large"), count), strings.Repeat(bulk(large), count)},
	} {
		c := narrow(t, gate.Dial(t))
		c.Write(read.request)
		expectBytes(t, c, read.reply[:kib])
		work.run(c, func() error { return trickle(c, read.reply[kib:], resume) })
	}
	for began, round := time.Now(), 0; time.Since(began) < stuckAfter*3/2; round++ {
		expectServed(t, gate, strconv.Itoa(round))
		exchange{testredis.Pipeline("GET large"), bulk(large)}.run(t, gate.Dial(t))
		time.Sleep(stuckAfter / 8)
	}
	close(resume)
	waitWithin(t, gate, work, budget)
	expectDropped(t, gate, 0)
}

// trickle reads a little at a time until resume is closed, and then the rest. It
// leaves the second half until then, so that nobody is served by its finishing.
func trickle(c *testredis.Client, want string, resume <-chan struct{}) error {
	const sip = 32 * kib
	for half := len(want) / 2; len(want) > half; want = want[sip:] {
		select {
		case <-resume:
			return receive(c, want)
		case <-time.After(50 * time.Millisecond):
		}
		if err := receive(c, want[:sip]); err != nil {
			return err
		}
	}
	return fmt.Errorf("the bystanders were still waiting with %d bytes left to read", len(want))
}

func TestLargestStuckClientIsDropped(t *testing.T) {
	t.Parallel()
	gate := start(t, testredis.Server(t).URL(), patient, tight)
	smallSet := testredis.Encode("SET", "small", filler(mib))
	hugeSet := testredis.Encode("SET", "huge", filler(overBudget))
	idle, small, huge := gate.Dial(t), gate.Dial(t), gate.Dial(t)
	idle.Expect("PONG", "PING")
	// The small one has been stuck for longer, so only size can single out the other.
	gate.AwaitMore(t, memoryUsed, func() { small.Write(smallSet[:mib/2]) })
	huge.Write(hugeSet[:overBudget-mib])
	testredis.Eventually(t, "the budget to be used up", func() bool { return gate.Metric(t, memoryUsed) >= overBudget-mib })
	time.Sleep(stuckAfter * 5 / 4)

	gate.Dial(t).Expect("OK", "SET", "live", filler(overBudget))
	huge.ExpectClosed()
	expectDropped(t, gate, 1)
	small.Write(smallSet[mib/2:])
	small.ExpectNext("OK")
	idle.Expect("0", "EXISTS", "huge")
	awaitReturned(t, gate)
}

// Its backlog is short, but its request is held until the reply is out.
func TestStuckReaderOfALargeRequestIsDropped(t *testing.T) {
	t.Parallel()
	gate := start(t, testredis.Server(t).URL(), patient, tight)
	stuck := narrow(t, gate.Dial(t))
	stuck.Send("EVAL", "return ARGV[1]", "0", filler(overBudget))
	expectBytes(t, stuck, "$")

	gate.Dial(t).Expect("OK", "SET", "live", filler(overBudget))
	expectDropped(t, gate, 1)
	awaitReturned(t, gate)
}

func TestStuckClientIsKeptWhileThereIsRoom(t *testing.T) {
	t.Parallel()
	gate := start(t, testredis.Server(t).URL(), patient, tight)
	value := filler(6 * mib)
	set := testredis.Encode("SET", "k", value)
	reader, writer := narrow(t, gate.Dial(t)), gate.Dial(t)
	reader.Expect("OK", "SET", "k", value)
	reader.Send("GET", "k")
	writer.Write(set[:mib])
	time.Sleep(stuckAfter * 3 / 2)
	expectBytes(t, reader, bulk(value))
	writer.Write(set[mib:])
	writer.ExpectNext("OK")
}

// A message is held whole for each subscriber, so they must take turns.
func TestLargeMessageToManySubscribers(t *testing.T) {
	server := testredis.Server(t)
	gate := start(t, server.URL(), patient, tight)
	payload := filler(6 * mib)
	message := testredis.Encode("message", "news", payload)
	work := newBackground(t)
	for range 16 {
		work.exchange(narrow(t, subscribe(t, gate, "news")), "", message)
	}
	testredis.Dial(t, server.Addr()).Send("PUBLISH", "news", payload)
	waitWithin(t, gate, work, budget)
	expectDropped(t, gate, 0)
	awaitReturned(t, gate)
}

func TestStuckSubscribersCostOthersNothing(t *testing.T) {
	const stuck, count = 8, 192
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	// Redis must not be the one that ends the stuck feeds.
	direct.Expect("OK", "CONFIG", "SET", "client-output-buffer-limit", "pubsub 0 0 0")
	gate := start(t, server.URL(), patient, tight)
	payload := filler(64 * kib)
	feed := strings.Repeat(testredis.Encode("message", "news", payload), count)
	var sleepers []*testredis.Client
	for range stuck {
		sleepers = append(sleepers, narrow(t, subscribe(t, gate, "news")))
	}
	work := newBackground(t)
	work.exchange(subscribe(t, gate, "news"), "", feed)
	publisher := gate.Dial(t)
	work.run(publisher, func() error {
		for range count {
			reply, err := publisher.Conn.Do("PUBLISH", "news", payload)
			if reply.Kind != testredis.Integer {
				return errors.Join(fmt.Errorf("PUBLISH got %v", reply), err)
			}
		}
		return nil
	})
	waitWithin(t, gate, work, budget)
	expectServed(t, gate, "bystander")

	// A feed may be cut off, but never has a gap.
	for _, c := range sleepers {
		work.run(c, func() error {
			if err := receive(c, feed); !isClosed(err) {
				return err
			}
			return nil
		})
	}
	work.wait()
}

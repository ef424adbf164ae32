package isolation

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// startTight runs a sidecar with the smallest budget, and no client.
func startTight(t *testing.T, url string) *testgate.Gate {
	t.Helper()
	gate := testgate.Start(t, testgate.Options{Upstream: url, YAML: fmt.Sprintf("upstream: {timeout: %dms}\n%s", patient.Milliseconds(), tight)})
	testredis.Eventually(t, "the first probe", func() bool { return strings.Contains(gate.Log(), "upstream is up") })
	return gate
}

func awaitNothingHeld(t *testing.T, gate *testgate.Gate) {
	t.Helper()
	testredis.Eventually(t, "the clients that left to be forgotten", func() bool { return gate.Metric(t, openClients) == 0 })
	testredis.Eventually(t, "all memory to be given back", func() bool { return gate.Metric(t, memoryUsed) == 0 })
}

// offer writes as much as the sidecar takes, until either side closes the connection.
func offer(work *background, c *testredis.Client, request string) {
	work.run(c, func() error {
		if err := c.Conn.Write(request); !isClosed(err) && !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	})
}

func TestHoardersCannotHangTheSidecar(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	gate := startTight(t, server.URL())
	work := newBackground(t)
	hoard := testredis.Encode("SET", "before", filler(600*kib)) + testredis.Pipeline("BLPOP jobs 0") + testredis.Encode("SET", "behind", filler(2*mib))
	hoarders := dialMany(t, gate, 12)
	for _, c := range hoarders {
		offer(work, c, hoard)
	}
	testredis.Eventually(t, "the memory to be taken", func() bool { return gate.Metric(t, memoryUsed) >= budget/3 })

	// Small is up to 4 KiB each way.
	small, medium := filler(4*kib-100), testredis.Encode("SET", "medium", filler(100*kib))
	bystander := gate.Dial(t)
	for round := range 5 {
		impatient := dialMany(t, gate, 40)
		for _, c := range impatient {
			offer(work, c, medium)
		}
		bystander.Expect("PONG", "PING")
		bystander.Expect("OK", "SET", "small", small)
		exchange{testredis.Pipeline("GET small"), bulk(small)}.run(t, bystander)
		expectServed(t, gate, fmt.Sprint(round))
		for _, c := range impatient {
			c.Close()
		}
	}

	for _, c := range append(hoarders, bystander) {
		c.Close()
	}
	awaitNothingHeld(t, gate)
	testredis.AwaitBlocked(t, server, 0)
	pushJobs(direct, "jobs", 10)
	direct.Expect("10", "LLEN", "jobs")
}

// uploadSlowly sends most of a request that overdraws the budget, and then a little at a time until finish is called.
func uploadSlowly(t *testing.T, gate *testgate.Gate) (finish func()) {
	t.Helper()
	const reserve, sip = 4 * mib, 8 * kib
	request := testredis.Encode("SET", "upload", filler(overBudget))
	c := gate.Dial(t)
	c.Write(request[:len(request)-reserve])
	hurry := make(chan struct{})
	work := newBackground(t)
	work.run(c, func() error {
		for rest := request[len(request)-reserve:]; len(rest) > sip; rest = rest[sip:] {
			select {
			case <-hurry:
				return errors.Join(c.Conn.Write(rest), receive(c, "+OK\r\n"))
			case <-t.Context().Done():
				return nil
			case <-time.After(50 * time.Millisecond):
			}
			if err := c.Conn.Write(rest[:sip]); err != nil {
				return fmt.Errorf("the upload: %w", err)
			}
		}
		return errors.New("the others were still waiting at the end of the upload")
	})
	testredis.Eventually(t, "the upload to be charged", func() bool { return gate.Metric(t, memoryUsed) >= overBudget-2*reserve })
	return func() {
		close(hurry)
		work.wait()
		c.Close()
	}
}

func TestSlowUploadIsNotHeldAgainstOthers(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	gate := startTight(t, server.URL())
	subscriber := subscribe(t, gate, "news")
	finish := uploadSlowly(t, gate)

	value := filler(100 * kib)
	c := gate.Dial(t)
	for range 10 {
		c.Expect("OK", "SET", "k", value)
		exchange{testredis.Pipeline("GET k"), bulk(value)}.run(t, c)
		direct.Expect("1", "PUBLISH", "news", value)
		expectBytes(t, subscriber, testredis.Encode("message", "news", value))
	}
	finish()
	expectDropped(t, gate, 0)
}

func TestLeavingEndsTheWaitForMemory(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := startTight(t, server.URL())
	finish := uploadSlowly(t, gate)

	c := gate.Dial(t)
	c.Conn.Timeout = stuckAfter / 2
	if err := c.Conn.Send("SET", "second", filler(2*overBudget)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a second request over the budget did not have to wait: %v", err)
	}
	// An orderly close would queue behind the bytes that are still to be sent.
	testredis.Must(t, c.Conn.NetConn().(*net.TCPConn).SetLinger(0))
	c.Close()
	testredis.Eventually(t, "the client that left to be forgotten", func() bool { return gate.Metric(t, openClients) == 1 })

	finish()
	awaitNothingHeld(t, gate)
	expectDropped(t, gate, 0)
}

func TestInputBehindABlockedCommand(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	gate := startTight(t, server.URL())
	modest, greedy := gate.Dial(t), gate.Dial(t)
	modest.Write(testredis.Pipeline("BLPOP jobs 0") + testredis.Encode("SET", "modest", filler(100*kib)))
	testredis.AwaitBlocked(t, server, 1)
	greedy.Send("BLPOP", "jobs", "0")
	testredis.AwaitBlocked(t, server, 2)

	began := time.Now()
	offer(newBackground(t), greedy, strings.Repeat(testredis.Encode("SET", "greedy", filler(mib)), 3*budget/2/mib))
	greedy.ExpectClosed()
	if waited := time.Since(began); waited < stuckAfter*3/4 {
		t.Errorf("the client was closed after %v, though room might have come", waited)
	}
	expectDropped(t, gate, 1)
	testredis.AwaitBlocked(t, server, 1)

	pushJobs(direct, "jobs", 2)
	modest.ExpectAll(t, `["jobs" "job"]`, "OK")
	direct.Expect("1", "LLEN", "jobs")
	direct.Expect("0", "EXISTS", "greedy")
	modest.Close()
	awaitNothingHeld(t, gate)
}

func TestStuckHolderIsNamedInTheLog(t *testing.T) {
	t.Parallel()
	gate := startTight(t, testredis.Server(t).URL())
	const pieces = overBudget / mib
	stuck := gate.Dial(t)
	exchange{
		testredis.Pipeline("MULTI") + strings.Repeat(testredis.Encode("SET", "k", filler(mib)), pieces),
		"+OK\r\n" + strings.Repeat("+QUEUED\r\n", pieces),
	}.run(t, stuck)

	live := gate.Dial(t)
	live.Expect("OK", "SET", "live", filler(overBudget))
	stuck.ExpectClosed()
	line := `client dropped.*` + regexp.QuoteMeta(stuck.Conn.NetConn().LocalAddr().String()) + `.*reason=memory`
	if !regexp.MustCompile(line).MatchString(gate.Log()) {
		t.Errorf("the log has no line like %s", line)
	}
	live.Close()
	awaitNothingHeld(t, gate)
}

// Messages wait while their subscriber's own command is out, and are not its fault.
func TestBusySubscribersGetLargeMessages(t *testing.T) {
	t.Parallel()
	const subscribers, messages = 16, 3
	server := testredis.Server(t)
	network := testredis.Delay(t, server.Addr(), 2*time.Millisecond)
	gate := startTight(t, network.URL())
	payload := filler(3 * mib / 2)
	work := newBackground(t)
	for _, c := range dialMany(t, gate, subscribers) {
		c.Expect("{...}", "HELLO", "3")
		c.Expect(`>["subscribe" "news" 1]`, "SUBSCRIBE", "news")
		work.run(c, func() error { return pollUntilReceived(c, payload, messages) })
	}
	direct := testredis.Dial(t, server.Addr())
	for range messages {
		direct.Int("PUBLISH", "news", payload)
	}
	work.wait()
	expectDropped(t, gate, 0)
}

// pollUntilReceived repeats a GET, in RESP3, until count messages have come between the replies.
func pollUntilReceived(c *testredis.Client, payload string, count int) error {
	message := testredis.Encode("message", "news", payload)
	socket := c.Conn.NetConn()
	kind := make([]byte, 1)
	for received, began := 0, time.Now(); received < count; time.Sleep(10 * time.Millisecond) {
		err := c.Conn.Send("GET", "nothing")
		for answered := false; err == nil && !answered; {
			_ = socket.SetReadDeadline(began.Add(2 * c.Conn.Timeout))
			if _, err = socket.Read(kind); err != nil {
				break
			}
			if answered = kind[0] != '>'; answered {
				err = receive(c, "\r\n")
			} else {
				err = receive(c, message[1:])
				received++
			}
		}
		if err != nil {
			return fmt.Errorf("at message %d of %d: %w", received, count, err)
		}
	}
	return nil
}

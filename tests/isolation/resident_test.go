package isolation

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// These have hundreds of clients, and judge the process as a whole. Their margins are wide; the benchmark has the figures.
func TestCrowds(t *testing.T) {
	t.Parallel()
	if os.Getenv("ATOMGATE_TEST_RACE") == "1" {
		t.Skip("the race detector multiplies the sidecar's memory")
	}
	testredis.NeedServer(t)
	binary := testgate.Build(t)
	for name, test := range map[string]struct {
		memory int
		run    func(*testing.T, process)
	}{
		"blocked workers hold only what they need":    {budget, testBlockedAfterLargeWrites},
		"callers take turns at a large result":        {budget, testWaitersForALargeResult},
		"a small limit causes few collections":        {budget, testFewCollections},
		"slow readers leave the lent links to others": {2 * budget, testSlowReadersAreNotLent},
	} {
		t.Run(name, func(t *testing.T) { test.run(t, startProcess(t, binary, test.memory)) })
	}
}

func (p process) expectPeakWithin(size int64) {
	p.t.Helper()
	peak, err := p.PeakMemory()
	if err != nil {
		p.t.Skipf("this system does not tell a process's peak memory: %v", err)
	}
	p.t.Logf("the peak was %d MiB", peak/mib)
	if peak > size {
		p.t.Errorf("want a resident size of at most %d MiB", size/mib)
	}
}

func testBlockedAfterLargeWrites(t *testing.T, p process) {
	request := testredis.Encode("SET", "result", filler(900*kib)) + testredis.Pipeline("BLPOP jobs 0")
	workers := p.dial(160)
	for _, worker := range workers {
		exchange{request, "+OK\r\n"}.run(t, worker)
	}
	testredis.AwaitBlocked(t, p.server, len(workers))
	pushJobs(p.direct, "jobs", len(workers))
	for _, worker := range workers {
		worker.ExpectNext(`["jobs" "job"]`)
	}
	p.expectPeakWithin(3 * budget)
}

func testWaitersForALargeResult(t *testing.T, p process) {
	result := filler(mib)
	runner := p.dial(1)[0]
	runner.Expect(`["run" ...]`, "ONCE.BEGIN", "payout", "runner", "1h")
	runner.Int("LOCK.ACQUIRE", "job", "runner", "1h")
	work := newBackground(t)
	callers, waiters := p.dial(200), p.dial(10)
	done := testredis.Encode("done", result)
	for i, c := range callers {
		work.exchange(c, testredis.Encode("ONCE.BEGIN", "payout", strconv.Itoa(i), "1h", "WAIT", "1h"), done)
	}
	for i, c := range waiters {
		c.Send("LOCK.ACQUIRE", "job", strconv.Itoa(i), "1h", "WAIT", "1h")
		work.run(c, func() error { return winAndRelease(c.Conn, "job", strconv.Itoa(i)) })
	}
	testredis.Eventually(t, "all to wait", func() bool { return p.metric("atomgate_lock_waiters") == len(callers)+len(waiters) })

	// The results would pass this limit together, and so break a link that they shared with the lock's waiters.
	p.direct.Expect("OK", "CONFIG", "SET", "client-output-buffer-limit", "normal 8mb 0 0")
	runner.Write(testredis.Encode("ONCE.DONE", "payout", "runner", "1h", result) + testredis.Pipeline("LOCK.RELEASE job runner"))
	runner.ExpectAll(t, "1", "1")
	work.wait()
	p.expectPeakWithin(3 * budget)
}

func testFewCollections(t *testing.T, p process) {
	before := p.metric(collections)
	clients := p.dial(600)
	for call := range 3 {
		for i, c := range clients {
			c.Send("TRYSPIN", fmt.Sprint(i, ":", call))
		}
		for _, c := range clients {
			c.ExpectNext("1")
		}
	}
	ran := p.metric(collections) - before
	t.Logf("%d collections", ran)
	if ran > 15 {
		t.Error("want a few")
	}
}

func testSlowReadersAreNotLent(t *testing.T, p process) {
	value := filler(3 * mib / 2)
	p.direct.Expect("OK", "SET", "large", value)
	reply := bulk(value)
	// The sidecar takes the first replies whole, while it has memory to spare.
	var last *testredis.Client
	for range mostLent + 40 {
		last = dialNarrow(t, p.Addr())
		last.Send("GETEX", "large", "PERSIST")
		expectBytes(t, last, reply[:1])
	}
	if held := strings.Count(p.direct.Do("CLIENT", "LIST").Text, "cmd=getex"); held <= mostLent {
		t.Fatalf("the readers hold only %d links, so this shows nothing", held)
	}
	p.dial(1)[0].Expect("1", "EVAL", "return 1", "0")
	expectBytes(t, last, reply[1:])
}

// dialNarrow connects with small segments. The sender's kernel sizes its buffer by them, and would take megabytes on loopback.
func dialNarrow(t *testing.T, addr string) *testredis.Client {
	t.Helper()
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
		// Should this fail, the test finds that no link is held.
		return socket.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400) })
	}}
	conn, err := dialer.Dial("tcp", addr)
	testredis.Must(t, err)
	return testredis.Wrap(t, conn)
}

package operations

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	longDrain  = "limits: {drain: 10m}\n"
	shortDrain = "limits: {drain: 200ms}\n"
)

func awaitInfo(t *testing.T, redis *launch.Server, field, want string) {
	t.Helper()
	testredis.Eventually(t, field+" to be "+want, func() bool {
		info, err := redis.Info("clients")
		return err == nil && info[field] == want
	})
}

func blockOn(t *testing.T, addr string, redis *launch.Server) *testredis.Client {
	t.Helper()
	worker := testredis.Dial(t, addr)
	worker.Send("BLPOP", "jobs", "0")
	awaitInfo(t, redis, "blocked_clients", "1")
	return worker
}

func (b binary) sigtermUnderLoad(t *testing.T) {
	redis := testredis.Server(t)
	direct := testredis.Dial(t, redis.Addr())
	p := b.serve(t, "--config", configFile(t, patient+longDrain), "--upstream", redis.URL())
	idle, subscriber, waiter, inMulti := testredis.Dial(t, p.listen), testredis.Dial(t, p.listen), testredis.Dial(t, p.listen), testredis.Dial(t, p.listen)
	idle.Int("LOCK.ACQUIRE", "report", "holder", "1h")
	subscriber.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")
	inMulti.Expect("OK", "MULTI")
	inMulti.Expect("QUEUED", "SET", "unfinished", "1")
	waiter.Send("LOCK.ACQUIRE", "report", "waiter", "1h", "WAIT", "1h")
	testredis.Eventually(t, "a waiter", func() bool { return strings.Contains(get(t, p.http, "/metrics"), "\natomgate_lock_waiters 1") })
	worker := blockOn(t, p.listen, redis)
	traffic := startLoad(t, dialer(t, p.listen))
	contains(t, get(t, p.http, "/readyz"), "200 ready")

	p.signal(t, syscall.SIGTERM)
	if !traffic.exact(t, direct) {
		t.Error("a write ran and was not answered")
	}
	waiter.ExpectNext("-UNAVAILABLE ...shutting down...")
	for _, client := range []*testredis.Client{idle, subscriber, waiter, inMulti} {
		client.ExpectClosed()
	}
	direct.Expect(`"holder"`, "GET", "{report}:lock")
	direct.Expect("nil", "GET", "unfinished")

	// The worker holds the drain open. Further signals change nothing.
	p.signal(t, syscall.SIGTERM)
	p.signal(t, syscall.SIGHUP)
	contains(t, get(t, p.http, "/readyz"), "503 shutting down")
	contains(t, get(t, p.http, "/healthz"), "200 ok")
	contains(t, get(t, p.http, "/metrics"), "\natomgate_ready 0")
	if late, err := testredis.Connect(p.listen); err == nil {
		late.Close()
		t.Error("a new client was let in during the drain")
	}
	direct.Expect("1", "RPUSH", "jobs", "last")
	worker.ExpectNext(`["jobs" "last"]`)
	worker.ExpectClosed()
	p.expectExit(t, 0)
	lacks(t, p.output(t), "cutting off")
}

// repliesInFlight signals while Redis has run writes whose replies are still on their way. SIGKILL shows that the check can fail.
func (b binary) repliesInFlight(t *testing.T) {
	for signal, drains := range map[syscall.Signal]bool{syscall.SIGTERM: true, syscall.SIGKILL: false} {
		redis := testredis.Server(t)
		relay := testredis.NewRelay(t, redis.Addr())
		p := b.serve(t, "--config", configFile(t, patient+longDrain), "--upstream", relay.URL())
		traffic := startLoad(t, dialer(t, p.listen))
		trap := relay.HoldReply("{load")
		trap.Wait()
		if p.signal(t, signal); drains {
			p.await(t, "shutting down")
		} else {
			p.expectExit(t, -1)
		}
		trap.Release()
		if traffic.exact(t, testredis.Dial(t, redis.Addr())) != drains {
			t.Errorf("after the signal %q, exact counts should be %v", signal, drains)
		}
	}
}

// sigtermStalled has upstream.timeout so long that only limits.drain can end the process in time.
func (b binary) sigtermStalled(t *testing.T) {
	redis := testredis.Server(t)
	relay := testredis.NewRelay(t, redis.Addr())
	p := b.serve(t, "--config", configFile(t, "upstream: {timeout: 1h}\n"+shortDrain), "--upstream", relay.URL())
	watcher := testredis.Dial(t, p.listen)
	watcher.Expect("OK", "WATCH", "k")
	worker, writer, subscriber := blockOn(t, p.listen, redis), testredis.Dial(t, p.listen), testredis.Dial(t, p.listen)
	subscriber.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")
	trap := relay.HoldReply("hits")
	writer.Send("INCR", "hits")
	trap.Wait()
	relay.Stall()
	subscriber.Send("SUBSCRIBE", "more")

	p.signal(t, syscall.SIGTERM)
	writer.ExpectNext("-UNCERTAIN ...")
	worker.ExpectNext("-UNCERTAIN ...")
	p.expectExit(t, 0)
	testredis.Dial(t, redis.Addr()).Expect(`"1"`, "GET", "hits")
}

func (b binary) secondInterrupt(t *testing.T) {
	redis := testredis.Server(t)
	p := b.serve(t, "--config", configFile(t, patient+longDrain), "--upstream", redis.URL())
	blockOn(t, p.listen, redis)
	p.signal(t, syscall.SIGINT)
	p.await(t, "shutting down")
	p.signal(t, syscall.SIGINT)
	p.expectExit(t, -1)
}

// closedLog is `atomgate 2>&1 | tee` after Ctrl-C, which ends tee first.
func (b binary) closedLog(t *testing.T) {
	reader, writer, err := os.Pipe()
	testredis.Must(t, err)
	cmd := b.command(nil, "--listen", testredis.FreeAddr(t), "--admin", "off")
	cmd.Stderr = writer
	p := start(t, cmd)
	testredis.Must(t, writer.Close())
	_, err = reader.Read(make([]byte, 1))
	testredis.Must(t, err)
	testredis.Must(t, reader.Close())
	p.signal(t, syscall.SIGTERM)
	p.expectExit(t, 0)
}

// largeReplies leaves more replies unread than the sockets hold.
func largeReplies(t *testing.T, gate *testgate.Gate, count int) *testredis.Client {
	t.Helper()
	client := gate.Dial(t)
	client.Expect("OK", "SET", "large", strings.Repeat("x", 1<<20))
	client.Write(strings.Repeat(testredis.Encode("GET", "large"), count))
	awaitMetric(t, gate, `atomgate_commands_total{command="GET",result="ok"}`, float64(count))
	return client
}

// shutDown returns a function that waits for the end of the shutdown that it begins.
func shutDown(t *testing.T, gate *testgate.Gate) (await func()) {
	go gate.Shutdown()
	logged := func(text string) {
		testredis.Eventually(t, text, func() bool { return strings.Contains(gate.Log(), text) })
	}
	logged("atomgate is shutting down")
	return func() { logged("atomgate has stopped") }
}

// In a pod, the worker and its sidecar are told to stop together.
func TestAWorkerThatLeavesDuringTheDrainTakesNoJob(t *testing.T) {
	t.Parallel()
	redis := testredis.Server(t)
	gate := testgate.Start(t, testgate.Options{Upstream: redis.URL(), YAML: patient + longDrain})
	worker := blockOn(t, gate.Addr(), redis)
	idle := gate.Dial(t)
	idle.Expect("PONG", "PING")
	await := shutDown(t, gate)
	idle.ExpectClosed()
	worker.Close()
	await()
	awaitInfo(t, redis, "blocked_clients", "0")
}

func TestDrainWaitsForALateReader(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + longDrain})
	client := largeReplies(t, gate, 12)
	await := shutDown(t, gate)
	for range 12 {
		if reply := client.Read(); len(reply.Text) != 1<<20 {
			t.Fatalf("a reply has %d bytes", len(reply.Text))
		}
	}
	client.ExpectClosed()
	await()
}

func TestDrainEndsWhatOutlastsIt(t *testing.T) {
	t.Parallel()
	redis := testredis.Server(t)
	gate := testgate.Start(t, testgate.Options{Upstream: redis.URL(), YAML: patient + shortDrain})
	largeReplies(t, gate, 12)
	worker := blockOn(t, gate.Addr(), redis)
	shutDown(t, gate)()
	worker.ExpectNext("-UNCERTAIN ...")
	worker.ExpectClosed()
	contains(t, gate.Log(), "cutting off")

	// Nothing is left to eat a job.
	awaitInfo(t, redis, "connected_clients", "1")
	direct := testredis.Dial(t, redis.Addr())
	direct.Expect("1", "RPUSH", "jobs", "next")
	direct.Expect("1", "LLEN", "jobs")
}

func TestShutdownLeavesNoGoroutine(t *testing.T) {
	for name, upstream := range map[string]func(*testing.T) string{
		"embedded":   func(*testing.T) string { return "embedded" },
		"one server": func(t *testing.T) string { return testredis.Server(t).URL() },
		"cluster":    func(t *testing.T) string { return testredis.Cluster(t, launch.ClusterOptions{}).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			url := upstream(t)
			before := goleak.IgnoreCurrent()
			gate := testgate.Start(t, testgate.Options{Upstream: url, YAML: patient + shortDrain})
			traffic := startLoad(t, dialer(t, gate.Addr()))
			gate.Dial(t).Int("LOCK.ACQUIRE", "report", "holder", "1h")
			gate.Dial(t).Expect("OK", "WATCH", "k")
			gate.Dial(t).Expect(`["subscribe" ...]`, "SUBSCRIBE", "news")
			gate.Dial(t).Send("BLPOP", "jobs", "0")
			gate.Dial(t).Write("*2\r\n$3\r\nGE")
			gate.Dial(t).Send("LOCK.ACQUIRE", "report", "waiter", "1h", "WAIT", "1h")
			awaitMetric(t, gate, "atomgate_lock_waiters", 1)
			testredis.Must(t, gate.Reload())
			if goleak.Find(before) == nil {
				t.Fatal("a running sidecar shows no goroutines")
			}
			shutDown(t, gate)()
			traffic.running.Wait()
			expectNoLeak(t, before)
		})
	}
	t.Run("never reached", func(t *testing.T) {
		before := goleak.IgnoreCurrent()
		shutDown(t, testgate.Start(t, testgate.Options{Upstream: "redis://" + testredis.FreeAddr(t)}))()
		expectNoLeak(t, before)
	})
}

// expectNoLeak looks several times, since goleak alone gives a loaded machine less than a second.
func expectNoLeak(t *testing.T, before goleak.Option) {
	t.Helper()
	for range 20 {
		if goleak.Find(before) == nil {
			return
		}
	}
	goleak.VerifyNone(t, before)
}

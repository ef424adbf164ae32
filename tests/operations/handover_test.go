package operations

import (
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testredis"
)

// callOnce is a client that connects for one command, and tries nothing again.
func callOnce(addr string, args ...string) error {
	c, err := testredis.Connect(addr)
	if err != nil {
		return err
	}
	defer c.Close()
	reply, err := c.Do(args...)
	if err != nil {
		return err
	}
	return reply.Err()
}

func (b binary) replacement(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("reuse_port needs Linux")
	}
	server := testredis.Server(t)
	redis := testredis.Dial(t, server.Addr())
	args := []string{"--upstream", server.URL(), "--config", configFile(t, patient+"reuse_port: true\nlimits: {drain: 1m}")}
	old := b.serve(t, args...)
	worker := testredis.Dial(t, old.listen)
	worker.Send("BLPOP", "jobs", "0")
	testredis.AwaitBlocked(t, server, 1)

	var calls atomic.Int64
	var over atomic.Bool
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer over.Store(true)
	for range 4 {
		traffic.Go(func() {
			for !over.Load() {
				if err := callOnce(old.listen, "INCR", "calls"); err != nil {
					t.Error(err)
					return
				}
				calls.Add(1)
				time.Sleep(time.Millisecond) // The cores and the ports are shared with other tests.
			}
		})
	}
	awaitTraffic := func() {
		before := calls.Load()
		testredis.Eventually(t, "more calls", func() bool { return t.Failed() || calls.Load() > before+50 })
	}

	next := start(t, b.command(nil, append(args, "--listen", old.listen, "--admin", old.http)...))
	next.await(t, "atomgate is listening")
	awaitTraffic()
	old.signal(t, syscall.SIGTERM)
	old.await(t, "atomgate is shutting down")
	awaitTraffic()
	for range 10 {
		contains(t, get(t, old.http, "/readyz"), "200")
	}
	testredis.Must(t, callOnce(old.listen, "RPUSH", "jobs", "one"))
	worker.ExpectNext(`["jobs" "one"]`)
	old.expectExit(t, 0)
	awaitTraffic()

	over.Store(true)
	traffic.Wait()
	if counted := redis.Int("INCRBY", "calls", "0"); counted != calls.Load() {
		t.Errorf("%d calls were answered, and %d ran", calls.Load(), counted)
	}
}

func (b binary) drainDelay(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	p := b.serve(t, "--upstream", server.URL(), "--config", configFile(t, patient+"limits: {drain_delay: 1h}"))
	app := testredis.Dial(t, p.listen)
	app.Int("LOCK.ACQUIRE", "report", "token", "1h", "RENEW", "2h")
	app.Expect(`["run" ...]`, "ONCE.BEGIN", "mail", "token", "1h")

	p.signal(t, syscall.SIGTERM)
	p.await(t, "no longer ready")
	contains(t, get(t, p.http, "/readyz"), "503 shutting down")
	contains(t, get(t, p.http, "/healthz"), "200")
	app.Expect("1", "LOCK.RELEASE", "report", "token")
	testredis.Dial(t, p.listen).Expect("1", "ONCE.DONE", "mail", "token", "1h")

	p.signal(t, syscall.SIGINT)
	p.expectExit(t, -1)

	brief := b.serve(t, "--upstream", server.URL(), "--config", configFile(t, "limits: {drain_delay: 50ms}"))
	brief.signal(t, syscall.SIGTERM)
	brief.expectExit(t, 0)
}

package operations

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

// load is clients that each raise a counter of their own, in pipelines of different depths, and never reconnect.
type load struct {
	clients []*loadClient
	ending  atomic.Bool
	running sync.WaitGroup
}

type loadClient struct {
	counter string
	acked   atomic.Int64
	// wrong is a reply that was not the next count, and lost is why the connection ended.
	wrong, lost error
}

func startLoad(t *testing.T, dial func() *testredis.Client) *load {
	t.Helper()
	l := &load{}
	for _, depth := range []int{1, 1, 1, 4, 4, 16, 100, 600} {
		c, conn := &loadClient{counter: fmt.Sprint("load", len(l.clients))}, dial().Conn
		l.clients = append(l.clients, c)
		l.running.Go(func() {
			defer conn.Close()
			for !l.ending.Load() && c.wrong == nil && c.lost == nil {
				c.round(conn, depth)
			}
		})
	}
	t.Cleanup(func() { l.ending.Store(true) })
	l.awaitProgress(t)
	return l
}

func (c *loadClient) round(conn *testredis.Conn, depth int) {
	c.lost = conn.Write(strings.Repeat(testredis.Encode("COUNTER.INCR", c.counter), depth))
	for range depth {
		reply, err := conn.Read()
		if err != nil {
			c.lost = err
			return
		}
		if want := c.acked.Add(1); reply.String() != fmt.Sprint(want) {
			c.wrong = fmt.Errorf("%s got %s, want %d", c.counter, reply, want)
			return
		}
	}
}

func (l *load) awaitProgress(t *testing.T) {
	t.Helper()
	for _, c := range l.clients {
		before := c.acked.Load()
		testredis.Eventually(t, c.counter+" to be answered", func() bool { return c.acked.Load() > before })
	}
}

// expectUnbroken ends the load, which must have had only right replies on connections that are still open.
func (l *load) expectUnbroken(t *testing.T) {
	t.Helper()
	l.awaitProgress(t)
	l.ending.Store(true)
	l.running.Wait()
	for _, c := range l.clients {
		testredis.Must(t, c.wrong)
		testredis.Must(t, c.lost)
	}
}

// exact waits for the sidecar to close every connection, and reports whether Redis has just what was acknowledged.
func (l *load) exact(t *testing.T, redis *testredis.Client) bool {
	t.Helper()
	l.running.Wait()
	for _, c := range l.clients {
		testredis.Must(t, c.wrong)
		if stored := redis.Do("GET", "{"+c.counter+"}:counter").Text; stored != fmt.Sprint(c.acked.Load()) {
			t.Logf("%s: %s stored, %d acknowledged", c.counter, stored, c.acked.Load())
			return false
		}
	}
	return true
}

func dialer(t *testing.T, addr string) func() *testredis.Client {
	return func() *testredis.Client { return testredis.Dial(t, addr) }
}

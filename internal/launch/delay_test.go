package launch_test

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestDelayHoldsRepliesAndCountsBytes(t *testing.T) {
	t.Parallel()
	const roundTrip = 30 * time.Millisecond
	delay := testredis.Delay(t, testredis.Server(t).Addr(), 0)
	c := testredis.Dial(t, delay.Addr())
	c.Expect("PONG", "PING")

	delay.SetRoundTrip(roundTrip)
	began := time.Now()
	c.Expect("PONG", "PING")
	if took := time.Since(began); took < roundTrip {
		t.Errorf("a round trip took %v, want at least %v", took, roundTrip)
	}
	if got, want := delay.Sent(), int64(2*len(testredis.Encode("PING"))); got != want {
		t.Errorf("%d bytes were sent, want %d", got, want)
	}
	if got, want := delay.Received(), int64(2*len("+PONG\r\n")); got != want {
		t.Errorf("%d bytes were received, want %d", got, want)
	}
}

func TestDelayKeepsOrderAndTheLastWords(t *testing.T) {
	t.Parallel()
	const count = 20
	delay := testredis.Delay(t, testredis.Server(t).Addr(), 0)
	c := testredis.Dial(t, delay.Addr())
	for i := range count {
		// Each reply is due before the one ahead of it.
		delay.SetRoundTrip(time.Duration(count-i) * 5 * time.Millisecond)
		before := delay.Received()
		c.Send("INCR", "n")
		testredis.Eventually(t, "the reply to be in flight", func() bool { return delay.Received() > before })
	}
	c.Send("QUIT")
	for i := range count {
		c.ExpectNext(strconv.Itoa(i + 1))
	}
	c.ExpectNext("OK")
	c.ExpectClosed()
}

// No reply is ever delivered here, so a relay that slept for each read would hold just one.
func TestDelayHasManyRepliesInFlight(t *testing.T) {
	t.Parallel()
	delay := testredis.Delay(t, testredis.Server(t).Addr(), time.Hour)
	c := testredis.Dial(t, delay.Addr())
	c.Send("ECHO", strings.Repeat("x", 2<<20))
	testredis.Eventually(t, "the whole reply to be in flight", func() bool { return delay.Received() > 2<<20 })
	if reply, err := c.Conn.ReadWithin(time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v and error %v, want nothing yet", reply.Kind, err)
	}
}

func TestDelayPassesBackpressure(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--client-output-buffer-limit", "normal 32mb 0 0")
	delay := testredis.Delay(t, server.Addr(), time.Millisecond)
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("1000000", "SETRANGE", "big", "999999", "x")

	stuck := testredis.Dial(t, delay.Addr())
	stuck.Expect("OK", "CLIENT", "SETNAME", "stuck")
	isConnected := func() bool { return strings.Contains(direct.Do("CLIENT", "LIST").Text, "name=stuck") }
	// One at a time, so that only replies which the relay leaves unread can add up in Redis.
	for asked := 1; isConnected(); asked++ {
		if asked > 200 {
			t.Fatalf("the relay took %d bytes for a client that reads none", delay.Received())
		}
		before := delay.Received()
		if stuck.Conn.Send("GET", "big") != nil {
			break
		}
		for range 10 {
			if delay.Received() < before+1e6 {
				time.Sleep(time.Millisecond)
			}
		}
	}
}

func TestDelayPassesAClose(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	delay, err := launch.NewDelay(server.Addr(), time.Millisecond)
	testredis.Must(t, err)
	defer delay.Close()
	blocked := func(want string) {
		testredis.Eventually(t, want+" blocked clients", func() bool {
			info, err := server.Info("clients")
			return err == nil && info["blocked_clients"] == want
		})
	}
	c := testredis.Dial(t, delay.Addr())
	c.Send("BLPOP", "jobs", "0")
	blocked("1")
	c.Close()
	blocked("0")
}

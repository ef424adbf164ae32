package commands_test

import (
	"net"
	"strconv"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func awaitWaiters(t *testing.T, gate *testgate.Gate, n int) {
	t.Helper()
	testredis.Eventually(t, strconv.Itoa(n)+" waiters", func() bool { return gate.Metric(t, "atomgate_lock_waiters") == float64(n) })
}

// queue starts a waiter for each token, in order, on a sidecar that has none.
func queue(t *testing.T, gate *testgate.Gate, lock string, tokens ...string) (waiters []*testredis.Client) {
	t.Helper()
	awaitWaiters(t, gate, 0)
	observer := gate.Dial(t)
	for i, token := range tokens {
		waiters = append(waiters, gate.Dial(t))
		waiters[i].Send("LOCK.ACQUIRE", lock, token, "1h", "WAIT", "1h")
		awaitWaiters(t, gate, i+1)
		observer.Await(t, strconv.Itoa(i+1), "ZCARD", "{"+lock+"}:lock#queue")
	}
	return waiters
}

func readFence(t *testing.T, waiter *testredis.Client) int64 {
	t.Helper()
	fence, err := waiter.Read().Int()
	testredis.Must(t, err)
	return fence
}

func TestWait(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		gate, other := startGate(t, url, ""), startGate(t, url, "")
		run := func(name string, test func(t *testing.T, c *testredis.Client, lock string)) {
			t.Run(name, func(t *testing.T) {
				c, lock := other.Dial(t), freshID()
				c.Int("LOCK.ACQUIRE", lock, "holder", "1h")
				test(t, c, lock)
			})
		}
		run("arrival order, with releases through another sidecar", func(t *testing.T, c *testredis.Client, lock string) {
			tokens, holder, last := words("a b c d e f"), "holder", int64(0)
			for i, waiter := range queue(t, gate, lock, tokens...) {
				c.Expect("1", "LOCK.RELEASE", lock, holder)
				fence := readFence(t, waiter)
				if fence <= last {
					t.Errorf("fence %d came after %d", fence, last)
				}
				holder, last = tokens[i], fence
			}
		})
		run("the time runs out, and the pipeline goes on", func(_ *testing.T, c *testredis.Client, lock string) {
			c.Write(testredis.Encode("PING") + testredis.Encode("LOCK.ACQUIRE", lock, "a", "1h", "WAIT", "20ms") + testredis.Encode("LOCK.RELEASE", lock, "a"))
			c.ExpectNext("PONG")
			c.ExpectNext("nil")
			c.ExpectNext("0")
		})
		for name, free := range map[string]func(lock string) []string{
			"an expiry":           func(lock string) []string { return []string{"LOCK.EXTEND", lock, "holder", "30ms"} },
			"a DEL by other code": func(lock string) []string { return []string{"DEL", "{" + lock + "}:lock"} },
		} {
			run(name, func(t *testing.T, c *testredis.Client, lock string) {
				waiter := queue(t, gate, lock, "a")[0]
				c.Expect("1", free(lock)...)
				readFence(t, waiter)
				c.Expect("0", "LOCK.EXTEND", lock, "holder", "1h")
			})
		}
		run("the first waiter is killed", func(t *testing.T, c *testredis.Client, lock string) {
			waiters := queue(t, gate, lock, "a", "b")
			waiters[0].Close()
			awaitWaiters(t, gate, 1)
			c.Expect("1", "LOCK.RELEASE", lock, "holder")
			readFence(t, waiters[1])
		})
		run("a resend does not wait behind others", func(t *testing.T, c *testredis.Client, lock string) {
			waiters := queue(t, gate, lock, "a", "b", "a")
			c.Expect("1", "LOCK.RELEASE", lock, "holder")
			waiters[2].ExpectNext(waiters[0].Read().String())
			gate.Dial(t).Int("LOCK.ACQUIRE", lock, "a", "1h", "WAIT", "1h")
			c.Expect("1", "LOCK.RELEASE", lock, "a")
			readFence(t, waiters[1])
		})
	})
}

// Polling would hide a wake-up that never comes, so this checks both ends of the channel.
func TestAnAnnouncementWakesAWaiter(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate, direct, listener := startGate(t, server.URL(), ""), testredis.Dial(t, server.Addr()), testredis.Dial(t, server.Addr())
	const channel = "{job}:lock#free"
	c := gate.Dial(t)
	c.Int(words("LOCK.ACQUIRE job holder 1h")...)
	waiter := queue(t, gate, "job", "a")[0]
	subscribers := func(n string) func() bool {
		return func() bool { return direct.Do("PUBSUB", "NUMSUB", channel).Elems[1].Text == n }
	}
	testredis.Eventually(t, "the sidecar to subscribe", subscribers("1"))
	direct.Expect("1", words("CLIENT KILL TYPE pubsub")...)
	testredis.Eventually(t, "the sidecar to subscribe again", subscribers("1"))
	listener.Do("SUBSCRIBE", channel)
	c.Expect("1", words("LOCK.RELEASE job holder")...)
	listener.ExpectNext(`["message" "` + channel + `" ""]`)
	readFence(t, waiter)
	listener.Close()
	testredis.Eventually(t, "the sidecar to unsubscribe", subscribers("0"))
}

func TestWaitWithoutChannels(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	testredis.Dial(t, server.Addr()).Expect("OK", words("ACL SETUSER mute on >secret ~* resetchannels +@all")...)
	gate := startGate(t, "redis://mute:secret@"+server.Addr(), "")
	c := gate.Dial(t)
	c.Int(words("LOCK.ACQUIRE job holder 1h")...)
	waiter := queue(t, gate, "job", "a")[0]
	c.Expect("1", words("LOCK.EXTEND job holder 30m")...)
	c.Expect("1", words("LOCK.RELEASE job holder")...)
	readFence(t, waiter)
}

// The waiter's try wins the lock, and its client leaves while the reply is on the way.
// The lock is given up, unless a resend has claimed it meanwhile.
func TestAWaiterThatLeftAsItWon(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	relay := testredis.NewRelay(t, server.Addr())
	gate, c := startGate(t, relay.URL(), ""), startGate(t, server.URL(), "").Dial(t)
	gate.Dial(t).Int(words("LOCK.ACQUIRE loads-the-script t 1h")...)
	for outcome, info := range map[string]string{"UNAVAILABLE": "nil", "UNCERTAIN": "[...]"} {
		var lock string
		// Nothing shows when the sidecar has seen the departure, so a round that the reply wins is repeated.
		testredis.Eventually(t, "a departure to be answered "+outcome, func() bool {
			lock = freshID()
			waiter, trap := gate.Dial(t), relay.HoldReply("{"+lock+"}:lock")
			waiter.Send("LOCK.ACQUIRE", lock, "t", "1h", "WAIT", "1h")
			trap.Wait()
			testredis.Eventually(t, "the try to run", func() bool { return !c.Do("LOCK.INFO", lock).IsNil() })
			if outcome == "UNCERTAIN" {
				c.Int("LOCK.ACQUIRE", lock, "t", "1h")
			}
			// A half-close is a departure that can still read what the sidecar concluded.
			testredis.Must(t, waiter.Conn.NetConn().(*net.TCPConn).CloseWrite())
			awaitWaiters(t, gate, 1)
			trap.Release()
			return waiter.Read().Class() == outcome
		})
		c.Expect(info, "LOCK.INFO", lock)
	}
}

// The sidecar cannot tell a try that ran from one that is still on its way.
func TestAWaiterThatLeftAsItsReplyWasLost(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	relay, direct := testredis.NewRelay(t, server.Addr()), testredis.Dial(t, server.Addr())
	gate := startGate(t, relay.URL(), "")
	// A round in which the sidecar sees the loss before the departure is repeated.
	testredis.Eventually(t, "the lock to be given up", func() bool {
		lock, waiter := freshID(), gate.Dial(t)
		waiter.Int("LOCK.ACQUIRE", freshID(), "loads-the-script", "1h")
		key := "{" + lock + "}:lock"
		trap := relay.HoldReply(key)
		waiter.Send("LOCK.ACQUIRE", lock, "t", "1h", "WAIT", "1h")
		trap.Wait()
		testredis.Eventually(t, "the try to run", func() bool { return direct.Int("EXISTS", key) == 1 })
		testredis.Must(t, waiter.Conn.NetConn().(*net.TCPConn).CloseWrite())
		awaitWaiters(t, gate, 1)
		relay.CutAll()
		waiter.ExpectNext("-UNCERTAIN ...")
		return direct.Int("EXISTS", key) == 0
	})
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	master := testredis.Server(t)
	replica := testredis.Dial(t, testredis.Replica(t, master).Addr())
	c := startGate(t, master.URL(), "locks: {replicas: 1}").Dial(t)
	for i, option := range []string{"", "REPLICAS 1", "WAIT 1m"} {
		lock := "job" + strconv.Itoa(i)
		c.Int(words("LOCK.ACQUIRE " + lock + " t 1h " + option)...)
		replica.Expect(`"t"`, "GET", "{"+lock+"}:lock")
		c.Expect("nil", "LOCK.ACQUIRE", lock, "other", "1h")
	}

	hasty := testgate.Start(t, testgate.Options{Upstream: master.URL(), YAML: "upstream: {timeout: 4s}"})
	play(t, hasty.Dial(t).Do, `
		LOCK.ACQUIRE $ t 1h REPLICAS 2 => -UNAVAILABLE ... of 2 replicas confirmed the lock...so the lock was released...
		LOCK.INFO $ => nil
		LOCK.ACQUIRE $ t 1h => <fence>
		LOCK.ACQUIRE $ t 1h REPLICAS 2 => -UNCERTAIN ...this token still holds it...
		LOCK.INFO $ => [<fence> ~1h]`)
}

// WAIT names no key, and must still be answered by the master that took the lock.
func TestReplicasOnACluster(t *testing.T) {
	t.Parallel()
	c := startGate(t, testredis.Cluster(t, launch.ClusterOptions{Replicas: 1}).URL(), "").Dial(t)
	for _, lock := range words("a b c") { // One in each third of the slots.
		c.Int("LOCK.ACQUIRE", lock, "t", "1h", "REPLICAS", "1")
		c.Expect("nil", "LOCK.ACQUIRE", lock, "other", "1h", "REPLICAS", "1")
	}
}

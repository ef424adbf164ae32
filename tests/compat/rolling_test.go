package compat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// fleet is two versions in front of one Redis, as in a rolling upgrade.
type fleet struct {
	redis    *launch.Server
	sidecars [2]*launch.Sidecar
}

func newFleet(t *testing.T, first, second launch.Build) fleet {
	t.Helper()
	redis := testredis.Server(t)
	config := configFile(t, declared())
	return fleet{redis, [2]*launch.Sidecar{serve(t, first, redis.URL(), config), serve(t, second, redis.URL(), config)}}
}

// dial connects to the two sidecars in turn as i rises.
func (f fleet) dial(t *testing.T, i int) *testredis.Client {
	t.Helper()
	return testredis.Dial(t, f.sidecars[i%len(f.sidecars)].Addr())
}

const racerCount = 8

// race runs racerCount clients at once, half of them on each sidecar.
func (f fleet) race(t *testing.T, racer func(i int, conn *testredis.Conn) error) {
	t.Helper()
	var racers sync.WaitGroup
	var conns [racerCount]*testredis.Conn
	for i := range conns {
		conns[i] = f.dial(t, i).Conn
	}
	for i, conn := range conns {
		racers.Go(func() {
			if err := racer(i, conn); err != nil {
				t.Errorf("racer %d: %v", i, err)
			}
		})
	}
	racers.Wait()
}

// resends loses the reply of a write through one version, and resends it through the other.
func (v versions) resends(t *testing.T) {
	v.bothWays(t, func(t *testing.T, first, second launch.Build) {
		redis := testredis.Server(t)
		config := configFile(t, declared())
		relay := testredis.NewRelay(t, redis.Addr())
		lossy := testredis.Dial(t, serve(t, first, relay.URL(), config).Addr())
		other := testredis.Dial(t, serve(t, second, redis.URL(), config).Addr())
		for i, tc := range []struct{ command, want, countedOnce string }{
			{"TRYSPIN a", "1", "QUOTA.PEEK spins a => [1 5 3 ...]"},
			{"QUOTA.TAKE hourly a AND monthly COST 2", "[1 10 6 ...]", "QUOTA.PEEK monthly a => [1 100 96 ...]"},
			{"COUNTER.INCR a BY 3", "6", "COUNTER.GET a => 6"},
			{"BOARD.INCR week a 4", `"8"`, `BOARD.SCORE week a => "8"`},
			{"TALLY a 5", "[10 ...]", `GET {a}:tally => "10"`},
		} {
			// This first write loads the script, so that the lost reply is not a NOSCRIPT.
			lossy.Do(strings.Fields(fmt.Sprint(tc.command, " ID loads-", i))...)
			id := fmt.Sprint("lost-", i)
			write := tc.command + " ID " + id
			relay.CutReply(id)
			lossy.Play(write + " => -UNCERTAIN ...")
			other.Play(tc.countedOnce)
			other.Play(write + " => " + tc.want)
			other.Play(tc.countedOnce)
		}
	})
}

// racers asks both versions at once for more than a limit allows.
func (v versions) racers(t *testing.T) {
	const tries = 25
	f := newFleet(t, v.released, v.present)
	for _, tc := range []struct {
		command, denied string
		limit           int64
	}{
		{"TRYSPIN hot 30 3600", "0", 30},
		{"TRYSPIN receipts 30 3600 ID <unique>", "0", 30},
		{"QUOTA.TAKE daily hot AND monthly COST 2", "[0 ...]", 10},
		{"COUNTER.INCR hot MAX 30", "nil", 30},
		{"CL.THROTTLE hot 29 1 3600", "[1 ...]", 30},
		{"LOCK.ACQUIRE hot <unique> 1h", "nil", 1},
	} {
		var allowed atomic.Int64
		f.race(t, func(i int, conn *testredis.Conn) error {
			// One write for all, so that each sidecar merges calls.
			var pipeline strings.Builder
			for try := range tries {
				command := strings.ReplaceAll(tc.command, "<unique>", fmt.Sprint(i, "-", try))
				pipeline.WriteString(testredis.Encode(strings.Fields(command)...))
			}
			if err := conn.Write(pipeline.String()); err != nil {
				return err
			}
			for range tries {
				reply, err := conn.Read()
				switch {
				case err != nil:
					return err
				case reply.Err() != nil:
					return reply.Err()
				case !reply.Matches(tc.denied):
					allowed.Add(1)
				}
			}
			return nil
		})
		if allowed.Load() != tc.limit {
			t.Errorf("%s: %d allowed, want %d", tc.command, allowed.Load(), tc.limit)
		}
	}
}

// exclusion has waiters on both versions take one lock in turn.
func (v versions) exclusion(t *testing.T) {
	const turns = 10
	var holders, lastFence atomic.Int64
	newFleet(t, v.released, v.present).race(t, func(i int, conn *testredis.Conn) error {
		for turn := range turns {
			token := fmt.Sprint(i, "-", turn)
			fence, err := integer(conn, "LOCK.ACQUIRE", "job", token, "1h", "WAIT", "20s")
			if err != nil {
				return err
			}
			if holders.Add(1) != 1 {
				t.Errorf("%s shares the lock", token)
			}
			if last := lastFence.Swap(fence); fence <= last {
				t.Errorf("fence %d follows %d", fence, last)
			}
			// The round trip gives a second holder time to show.
			if _, err := integer(conn, "LOCK.EXTEND", "job", token, "1h"); err != nil {
				return err
			}
			holders.Add(-1)
			released, err := integer(conn, "LOCK.RELEASE", "job", token)
			if err != nil {
				return err
			}
			if released != 1 {
				t.Errorf("%s lost the lock", token)
			}
		}
		return nil
	})
}

func integer(conn *testredis.Conn, args ...string) (int64, error) {
	reply, err := conn.Do(args...)
	if err != nil {
		return 0, err
	}
	return reply.Int()
}

// wakeUps shows that one version publishes where the other listens. A waiter also
// polls, so that it wins the lock would prove nothing.
func (v versions) wakeUps(t *testing.T) {
	v.bothWays(t, func(t *testing.T, first, second launch.Build) {
		f := newFleet(t, first, second)
		holder, waiter := f.dial(t, 0), f.dial(t, 1)
		direct := testredis.Dial(t, f.redis.Addr())
		held := holder.Int("LOCK.ACQUIRE", "job", "holder", "1h")
		waiter.Send("LOCK.ACQUIRE", "job", "waiter", "1h", "WAIT", "10m")
		var listening []string
		testredis.Eventually(t, "the waiter's sidecar to subscribe", func() bool {
			listening = direct.Do("PUBSUB", "CHANNELS").Strings()
			return len(listening) > 0
		})

		observer := testredis.Dial(t, f.redis.Addr())
		observer.Expect(`["psubscribe" "*" 1]`, "PSUBSCRIBE", "*")
		for _, wakes := range []string{"LOCK.EXTEND job holder 30m", "LOCK.RELEASE job holder"} {
			holder.Play(wakes + " => 1")
			published := channelsPublished(observer)
			heard := slices.ContainsFunc(published, func(channel string) bool { return slices.Contains(listening, channel) })
			if !heard {
				t.Errorf("%s published on %q, but the waiter listens on %q", wakes, published, listening)
			}
		}
		fence, err := waiter.Read().Int()
		testredis.Must(t, err)
		if fence <= held {
			t.Errorf("the waiter's fence %d follows %d", fence, held)
		}
	})
}

// channelsPublished drains a pattern subscriber. Redis answers its PING after every earlier message.
func channelsPublished(observer *testredis.Client) []string {
	var channels []string
	for reply := observer.Do("PING"); reply.Matches(`["pmessage" ...]`); reply = observer.Read() {
		channels = append(channels, reply.Elems[2].Text)
	}
	return channels
}

// fences starts from a fence far ahead of Redis's clock, as if that had stepped
// back. Only what the other version stored can then keep them rising.
func (v versions) fences(t *testing.T) {
	f := newFleet(t, v.released, v.present)
	last := int64(8e15)
	testredis.Dial(t, f.redis.Addr()).Expect("OK", "SET", "{job}:lock#fence", fmt.Sprint(last, " - -"))
	for turn := range 4 {
		token := strconv.Itoa(turn)
		fence := f.dial(t, turn).Int("LOCK.ACQUIRE", "job", token, "1h")
		if fence <= last {
			t.Fatalf("turn %d: fence %d follows %d", turn, fence, last)
		}
		last = fence
		// Each version releases both its own lock and the other's.
		f.dial(t, turn/2).Expect("1", "LOCK.RELEASE", "job", token)
	}
}

package compat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// hold is the commands of something named job that one token can have at a time.
type hold struct {
	acquire, extend, release string
	key                      string
	// setFence is the command, for Redis itself, that stores a last fence.
	setFence string
}

var (
	lock      = hold{"LOCK.ACQUIRE", "LOCK.EXTEND", "LOCK.RELEASE", "{job}:lock", `SET {job}:lock#fence "%d - -" => OK`}
	semaphore = hold{"SEM.ACQUIRE", "SEM.EXTEND", "SEM.RELEASE", "{job}:lock#sem", "HSET {job}:lock#sem#record fence %d => 1"}
	once      = hold{"ONCE.BEGIN", "ONCE.EXTEND", "ONCE.ABORT", "{job}:lock#once", "HSET {job}:lock#once#record fence %d => 1"}
)

var queues = feature{checks: checks{"queues": versions.queues}}

func (v versions) eachHold(t *testing.T, check func(*testing.T, hold)) {
	for _, h := range v.holds {
		t.Run(h.acquire, func(t *testing.T) { check(t, h) })
	}
}

// fenceOf reads the reply of an acquire that won.
func fenceOf(reply testredis.Reply) (int64, error) {
	if reply.Matches(`["run" ...]`) {
		reply = reply.Elems[1]
	}
	return reply.Int()
}

func wonFence(t *testing.T, reply testredis.Reply) int64 {
	t.Helper()
	fence, err := fenceOf(reply)
	testredis.Must(t, err)
	return fence
}

// confirm runs a command that only a holder gets 1 for.
func confirm(conn *testredis.Conn, args ...string) error {
	reply, err := conn.Do(args...)
	if err == nil && !reply.Matches("1") {
		return fmt.Errorf("%s: got %v", args, reply)
	}
	return err
}

// exclusion has waiters on both versions take one hold in turn.
func (v versions) exclusion(t *testing.T) {
	const turns = 10
	p := v.newPair(t, v.released, v.present)
	v.eachHold(t, func(t *testing.T, h hold) {
		var holders, lastFence atomic.Int64
		p.race(t, func(i int, conn *testredis.Conn) error {
			for turn := range turns {
				token := fmt.Sprint(i, "-", turn)
				reply, err := conn.Do(h.acquire, "job", token, "1h", "WAIT", "20s")
				if err != nil {
					return err
				}
				fence, err := fenceOf(reply)
				if err != nil {
					return err
				}
				if holders.Add(1) != 1 {
					t.Errorf("%s shares the hold", token)
				}
				if last := lastFence.Swap(fence); fence <= last {
					t.Errorf("fence %d follows %d", fence, last)
				}
				// The round trip gives a second holder time to show.
				if err := confirm(conn, h.extend, "job", token, "1h"); err != nil {
					return err
				}
				holders.Add(-1)
				if err := confirm(conn, h.release, "job", token); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// wakeUps shows that one version publishes where the other listens. A waiter also
// polls, so that it wins the hold would prove nothing.
func (v versions) wakeUps(t *testing.T) {
	v.bothWays(t, func(t *testing.T, first, second launch.Build) {
		p := v.newPair(t, first, second)
		v.eachHold(t, func(t *testing.T, h hold) {
			holder, waiter := p.dial(t, 0), p.dial(t, 1)
			held := wonFence(t, holder.Do(h.acquire, "job", "holder", "1h"))
			waiter.Send(h.acquire, "job", "waiter", "1h", "WAIT", "10m")
			channel := h.key + "#free"
			testredis.Dial(t, p.redis.Addr()).Await(t, `["`+channel+`"]`, "PUBSUB", "CHANNELS", channel)

			observer := testredis.Dial(t, p.redis.Addr())
			observer.Expect(`["psubscribe" "*" 1]`, "PSUBSCRIBE", "*")
			for _, wakes := range []string{h.extend + " job holder 30m", h.release + " job holder"} {
				holder.Play(wakes + " => 1")
				if published := channelsPublished(observer); !slices.Contains(published, channel) {
					t.Errorf("%s published on %q, but the waiter listens on %s", wakes, published, channel)
				}
			}
			if fence := wonFence(t, waiter.Read()); fence <= held {
				t.Errorf("the waiter's fence %d follows %d", fence, held)
			}
		})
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
	p := v.newPair(t, v.released, v.present)
	v.eachHold(t, func(t *testing.T, h hold) {
		last := int64(8e15)
		testredis.Dial(t, p.redis.Addr()).Play(fmt.Sprintf(h.setFence, last))
		for turn := range 4 {
			token := strconv.Itoa(turn)
			fence := wonFence(t, p.dial(t, turn).Do(h.acquire, "job", token, "1h"))
			if fence <= last {
				t.Fatalf("turn %d: fence %d follows %d", turn, fence, last)
			}
			last = fence
			// Each version releases both its own hold and the other's.
			p.dial(t, turn/2).Expect("1", h.release, "job", token)
		}
	})
}

// breaks has the present version list and break a hold of the release, which then extends and releases one that has a label.
func (v versions) breaks(t *testing.T) {
	p := v.newPair(t, v.released, v.present)
	v.eachHold(t, func(t *testing.T, h hold) {
		released, present := p.dial(t, 0), p.dial(t, 1)
		family, _, _ := strings.Cut(h.acquire, ".")
		fence := strconv.FormatInt(wonFence(t, released.Do(h.acquire, "job", "old", "1h")), 10)
		present.Expect(`["0" [[..."fence" `+fence+` "owner" "" ...]]]`, "GATE.HOLDS", "0", "MATCH", "job")
		present.Expect("1", family+".BREAK", "job", fence)
		released.Expect("0", h.extend, "job", "old", "1h")

		wonFence(t, present.Do(h.acquire, "job", "new", "1h", "OWNER", "web-7"))
		released.Expect("1", h.extend, "job", "new", "2h")
		present.Expect(`["0" [[..."owner" "web-7" ...]]]`, "GATE.HOLDS", "0", "MATCH", "job")
		released.Expect("1", h.release, "job", "new")
		wonFence(t, released.Do(h.acquire, "job", "new", "1h"))
		present.Expect(`["0" [[..."owner" "" ...]]]`, "GATE.HOLDS", "0", "MATCH", "job")
		present.Expect("1", h.release, "job", "new")
	})
}

// queuePatience is how long a free turn is kept for a silent sidecar, in scripts/lib/queue.lua.
const queuePatience = 800 * time.Millisecond

// queues has waiters join one queue through the two versions in turn, and be served in that order.
func (v versions) queues(t *testing.T) {
	p := v.newPair(t, v.released, v.present)
	v.eachHold(t, func(t *testing.T, h hold) {
		holder, direct := p.dial(t, 0), testredis.Dial(t, p.redis.Addr())
		wonFence(t, holder.Do(h.acquire, "job", "holder", "1h"))
		var waiters [6]*testredis.Client
		for i := range waiters {
			token := strconv.Itoa(i)
			waiters[i] = p.dial(t, i)
			waiters[i].SendAll(h.acquire+" job "+token+" 1h WAIT 10m", h.release+" job "+token)
			direct.Await(t, strconv.Itoa(i+1), "ZCARD", h.key+"#queue")
		}
		// Each version drops the waiters of a sidecar that it does not find there by its own reading.
		seen := direct.Do("ZRANGE", h.key+"#seen", "0", "-1").Strings()
		for _, waiter := range direct.Do("ZRANGE", h.key+"#queue", "0", "-1").Strings() {
			if sidecar, _, _ := strings.Cut(waiter, ":"); !slices.Contains(seen, sidecar) {
				t.Errorf("the sidecar of %s is not among %q", waiter, seen)
			}
		}

		freed := time.Now()
		holder.Expect("1", h.release, "job", "holder")
		var fences []int64
		for _, waiter := range waiters {
			fences = append(fences, wonFence(t, waiter.Read()))
			waiter.ExpectNext("1")
		}
		// A sidecar that the machine stalls for longer is rightly passed over.
		if !slices.IsSorted(fences) && time.Since(freed) < queuePatience {
			t.Errorf("in the order of their arrival, the waiters got the fences %d", fences)
		}
		direct.Expect("0", "EXISTS", h.key+"#queue", h.key+"#seen")
	})
}

var semaphores = feature{
	declared: sections{"semaphores": `[{match: job, max: 1}]`},
	keepers:  map[string]keeper{"semaphore": keepSemaphore},
	raced:    []race{{"SEM.ACQUIRE hot <unique> 1h MAX 5", "nil", 5}},
	holds:    []hold{semaphore},
	probes:   []string{"SEM.ACQUIRE jobs:1 token 1h MAX 0"},
	tour: `
		SEM.ACQUIRE job token 1h MAX 2 => -POLICY ...`,
}

func keepSemaphore(_ *testing.T, writer *testredis.Client) reading {
	plain := writer.Int("SEM.ACQUIRE", "pool", "plain", "1h", "MAX", "2")
	claimed := writer.Int("SEM.ACQUIRE", "pool", "claimed", "1h", "MAX", "2", "WAIT", "1m", "RENEW", "1h", "REPLICAS", "0")
	return func(reader *testredis.Client) {
		reader.Play(fmt.Sprintf(`
			SEM.INFO pool => [2 0]
			SEM.ACQUIRE pool other 1h MAX 2 => nil
			SEM.RELEASE pool other => 0
			SEM.EXTEND pool plain 2h => 1
			SEM.ACQUIRE pool plain 1h MAX 2 => %d
			SEM.ACQUIRE pool claimed 1h MAX 2 => %d
			SEM.RELEASE pool plain => 1
			SEM.INFO pool => [1 0]
			SEM.ACQUIRE pool other 1h MAX 2 => <fence>`, plain, claimed))
	}
}

var onceRecords = feature{
	records: map[string]record{
		"finished work": {
			write: `
				ONCE.BEGIN paid mine 1h CHECK 50 => ["run" <first>]
				ONCE.DONE paid mine 1h charge-9 => 1
				ONCE.BEGIN empty mine 1h => ["run" <second>]
				ONCE.DONE empty mine 1h => 1`,
			read: `
				ONCE.BEGIN paid other 1h CHECK 50 => ["done" "charge-9"]
				ONCE.BEGIN paid other 1h CHECK 60 => -ERR ...
				ONCE.DONE paid mine 1h another => 1
				ONCE.DONE paid other 1h another => 0
				ONCE.BEGIN paid other 1h => ["done" "charge-9"]
				ONCE.BEGIN empty other 1h => ["done" ""]
				ONCE.RESET paid => 1
				ONCE.BEGIN paid other 1h CHECK 60 => ["run" <fence>]`,
		},
		"aborted work": {
			write: `
				ONCE.BEGIN aborted mine 1h CHECK 50 => ["run" <fence>]
				ONCE.ABORT aborted mine => 1`,
			read: `
				ONCE.DONE aborted mine 1h => 0
				ONCE.BEGIN aborted other 1h CHECK 60 => ["run" <fence>]`,
		},
	},
	keepers: map[string]keeper{"running work": keepRun},
	raced:   []race{{"ONCE.BEGIN hot <unique> 1h", `["busy" ...]`, 1}},
	holds:   []hold{once},
}

func keepRun(t *testing.T, writer *testredis.Client) reading {
	fence := wonFence(t, writer.Do("ONCE.BEGIN", "running", "mine", "1h", "CHECK", "50", "WAIT", "1m"))
	return func(reader *testredis.Client) {
		reader.Play(fmt.Sprintf(`
			ONCE.BEGIN running other 1h CHECK 50 => ["busy" ~1h]
			ONCE.BEGIN running other 1h CHECK 60 => -ERR ...
			ONCE.RESET running => 0
			ONCE.EXTEND running mine 2h => 1
			ONCE.BEGIN running mine 1h CHECK 50 => ["run" %d]
			ONCE.DONE running mine 1h result => 1
			ONCE.BEGIN running other 1h => ["done" "result"]`, fence))
	}
}

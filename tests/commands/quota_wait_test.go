package commands_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const pacedQuotas = `
quotas:
  quick: {limit: 20, window: 100ms, algorithm: bucket}
  slow:  {limit: 20, window: 20h, algorithm: bucket, plans: {low: 10}, adjustable: true}
  tried: {limit: 1, window: 1h, mode: shadow}
  paced: {all: [slow, tried]}
  fined: {limit: 20, window: 20h, algorithm: bucket, block: 50h}
`

// served is one allowed take, as its caller saw it.
type served struct {
	sent, answered time.Time
	cost           int64
}

// outrun reports whether the takes that lie within some span are more than a bucket of 20 allows. A slow machine only lengthens spans.
func outrun(takes []served, window time.Duration) bool {
	for _, first := range takes {
		for _, last := range takes {
			var units int64
			for _, take := range takes {
				if !take.sent.Before(first.sent) && !take.answered.After(last.answered) {
					units += take.cost
				}
			}
			// One unit allows for the drift between Redis's clock and ours.
			if units > 21+int64(20*max(last.answered.Sub(first.sent), 0)/window) {
				return true
			}
		}
	}
	return false
}

// pace has callers of cost 1 go on until two of cost 20 have been served twice each.
func pace(t *testing.T, gates []*testgate.Gate, command func(cost int64) string) (takes []served) {
	var mu sync.Mutex
	var running sync.WaitGroup
	var large atomic.Int64
	for i, cost := range []int64{1, 1, 1, 1, 20, 20} {
		conn := gates[i%len(gates)].Dial(t).Conn
		running.Go(func() {
			for n := 0; n < 2 || (cost == 1 && n < 30 && large.Load() < 4); n++ {
				sent := time.Now()
				reply, err := conn.Do(words(command(cost))...)
				answered := time.Now()
				if err != nil || reply.Err() != nil || reply.Matches("[0 ...]") {
					t.Errorf("a cost of %d got %v %v", cost, reply, err)
				}
				large.Add(cost / 20)
				mu.Lock()
				takes = append(takes, served{sent, answered, cost})
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return takes
}

// On a starved machine the embedded store can expire a key early, which would refill the bucket.
func TestRepliesNeverOutrunABucket(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		gates := []*testgate.Gate{startGate(t, url, pacedQuotas), startGate(t, url, pacedQuotas)}
		waiting := func(cost int64) string { return fmt.Sprint("QUOTA.TAKE quick s WAIT 1m COST ", cost) }
		if takes := pace(t, gates, waiting); outrun(takes, 100*time.Millisecond) {
			t.Errorf("these were too quick: %v", takes)
		}
		atOnce := func(cost int64) string { return fmt.Sprint("QUOTA.CHARGE slow s ", cost, " ID ", freshID()) }
		if !outrun(pace(t, gates, atOnce), 20*time.Hour) {
			t.Error("reserving without holding the reply back passed the check")
		}
	})
}

func TestWaitersOfABucketAreServedInTurn(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		one, other := startGate(t, url, pacedQuotas), startGate(t, url, pacedQuotas)
		c, large, small := other.Dial(t), one.Dial(t), other.Dial(t)
		awaitUsed := func(units string) {
			c.Await(t, `[["slow" 20 "default" `+units+` ...]]`, words("QUOTA.INFO slow s")...)
		}
		// A caller that only comes back after its retry_after_ms is overtaken.
		c.Play(`
			QUOTA.TAKE paced s COST 20 WAIT 1h => [1 20 0 0 ~20h]
			QUOTA.TAKE paced s COST 20 => [0 20 0 ~20h ~20h]
			QUOTA.TAKE paced s WAIT 1m => [0 20 0 ~1h ~20h]`)
		id := large.Do("CLIENT", "ID").String()
		large.Send(words("QUOTA.TAKE paced s COST 20 WAIT 21h")...)
		awaitUsed("40")
		c.Play("QUOTA.TAKE paced s WAIT 20h => [0 20 0 ~21h ~40h]")
		small.Send(words("QUOTA.TAKE paced s WAIT 22h")...)
		awaitUsed("41")

		// Those that go forfeit their units.
		small.Close()
		one.Dial(t).Await(t, "1", "CLIENT", "UNBLOCK", id)
		large.ExpectNext("-UNBLOCKED ...")
		testredis.Eventually(t, "the wait to end", func() bool { return other.Metric(t, "atomgate_clients") == 1 })
		c.Play(`
			QUOTA.TAKE paced s COST 20 => [0 20 0 ~41h ~41h]
			QUOTA.TAKE paced s COST 21 WAIT 100d => [0 20 0 -1 ~41h]
			MULTI => OK
			QUOTA.TAKE paced s WAIT 1s => -ERR QUOTA.TAKE cannot wait inside MULTI...
			EXEC => -EXECABORT ...`)
	})
}

func TestWhenReservationsAreDue(t *testing.T) {
	t.Parallel()
	redis := newSteered(t, pacedQuotas)
	for _, step := range []struct {
		line string
		due  time.Duration
	}{
		{"QUOTA.TAKE slow s COST 20 WAIT 1h => [1 20 0 0 72000000]", 0},
		{"QUOTA.TAKE slow s COST 20 WAIT 9d => [1 20 0 0 72000000]", 20 * time.Hour},
		{"QUOTA.TAKE slow s WAIT 9d => [1 20 0 0 72000000]", 21 * time.Hour},
		// A lower limit comes behind them, at its own pace.
		{"QUOTA.TAKE slow s WAIT 9d PLAN low => [1 10 0 0 ...]", 33 * time.Hour},
		{"QUOTA.TAKE slow s WAIT 9d PLAN low COST 5 => [1 10 0 0 ...]", 43 * time.Hour},
		{"QUOTA.TAKE slow s WAIT 44h PLAN low => [0 10 0 ...]", 0},

		{"QUOTA.TAKE slow bonus COST 20 => [1 ...]", 0},
		{"QUOTA.GRANT slow bonus 3 ID g => 3", 0},
		{"QUOTA.TAKE slow bonus COST 5 WAIT 9d => [1 20 0 0 72000000]", 2 * time.Hour},

		{"QUOTA.TAKE fined s COST 20 => [1 ...]", 0},
		{"QUOTA.TAKE fined s WAIT 1m => [0 20 0 ~50h ~50h]", 0},
		{"QUOTA.TAKE fined s WAIT 9d => [0 20 0 ~50h ~50h]", 0},
	} {
		redis.due = 0
		redis.after(0, step.line)
		if late := redis.due - step.due; late < 0 || late > time.Millisecond {
			t.Fatalf("%s is due in %v, want %v", step.line, redis.due, step.due)
		}
	}
}

func TestADrainNeverAllowsATakeEarly(t *testing.T) {
	t.Parallel()
	gate := startGate(t, stores["server"](t), pacedQuotas+"limits: {drain: 50ms}")
	c := gate.Dial(t)
	c.Expect("[1 ...]", words("QUOTA.TAKE slow s COST 20")...)
	c.Send(words("QUOTA.TAKE slow s WAIT 2h")...)
	gate.Dial(t).Await(t, `[["slow" 20 "default" 21 ...]]`, words("QUOTA.INFO slow s")...)
	gate.Shutdown()
	c.ExpectNext("-UNCERTAIN ...")
}

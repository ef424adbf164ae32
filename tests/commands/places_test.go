package commands_test

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func reload(t *testing.T, gate *testgate.Gate, yaml string) {
	t.Helper()
	testredis.Must(t, os.WriteFile(gate.ConfigFile, []byte(patient+yaml), 0o600))
	testredis.Must(t, gate.Reload())
}

// costing returns the contest for callers of another cost.
func (c contest) costing(cost string) contest {
	c.acquire += " COST " + cost
	return c
}

func TestWeightedPlaces(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		gates := []*testgate.Gate{startGate(t, url, ""), startGate(t, url, "")}
		f := families["semaphore"]
		f.acquire = "SEM.ACQUIRE $ @ 1h MAX 100"
		run := func(what string, test func(contest)) {
			t.Run(what, func(t *testing.T) { test(newContest(t, f, gates[0])) })
		}
		run("readers and a writer", func(c contest) {
			c.free("holder")
			shareWithAWriter(c, gates)
		})
		run("a writer keeps its place behind a slow reader", func(c contest) {
			writer := c.costing("ALL").wait(gates[0].Addr(), "writer")
			reader := c.wait(gates[1].Addr(), "reader")
			// This is longer than the queue's patience with a silent sidecar.
			for end := time.Now().Add(1200 * time.Millisecond); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
				c.admin.Expect("nil", c.typed(c.acquire, "late")...)
			}
			c.free("holder")
			writer.ExpectNext(c.won)
			c.admin.Expect("[100 1]", "SEM.INFO", c.name)
			c.admin.Expect("1", "SEM.BREAK", c.name, c.fence())
			reader.ExpectNext(c.won)
			c.admin.Expect("[1 0]", "SEM.INFO", c.name)
		})
		run("a last holder that expires leaves no record", func(c contest) {
			c.free("holder")
			c.admin.Int("SEM.ACQUIRE", c.name, "crashes", "1ms", "MAX", "100", "COST", "2", "OWNER", "web-7")
			time.Sleep(10 * time.Millisecond)
			c.admin.Int(c.typed(c.acquire, "next")...)
			c.admin.Expect("2", "HLEN", c.typed(f.key, "")[0]+"#record")
		})
		run("a writer that leaves or dies holds up nobody", func(c contest) {
			writer := c.costing("ALL").wait(gates[0].Addr(), "writer")
			reader := c.costing("99").wait(gates[1].Addr(), "reader")
			writer.Close()
			reader.ExpectNext(c.won)
			c.free("reader")
			c.admin.Expect("1", "ZADD", c.queueKey(), "1", "dead:1*10001")
			c.admin.Expect("1", "PEXPIRE", c.queueKey(), "3600000")
			c.admin.Expect(c.won, c.typed(c.acquire+" WAIT 1h", "next")...)
		})
	})
}

// shareWithAWriter has readers whose holds overlap, so that only the queue can give the writer a turn.
func shareWithAWriter(c contest, gates []*testgate.Gate) {
	const readers, writes = 6, 10
	var reading atomic.Int64
	var writing, over atomic.Bool
	var all sync.WaitGroup
	defer all.Wait()
	defer over.Store(true)
	for i := range readers {
		conn := gates[i%2].Dial(c.t).Conn
		all.Go(func() {
			for token := strconv.Itoa(i); !over.Load(); {
				if reply, err := conn.Do(c.typed(c.acquire+" WAIT 1h", token)...); err != nil || !reply.Matches(c.won) {
					c.t.Errorf("a reader got %v, %v", reply, err)
					return
				}
				reading.Add(1)
				if writing.Load() {
					c.t.Error("a reader came in beside the writer")
				}
				time.Sleep(time.Duration(3+i) * time.Millisecond)
				reading.Add(-1)
				if reply, err := conn.Do(c.typed(c.release, token)...); err != nil || !reply.Matches("1") {
					c.t.Errorf("a reader's release got %v, %v", reply, err)
				}
			}
		})
	}
	writers := []*testredis.Client{gates[0].Dial(c.t), gates[1].Dial(c.t)}
	for i := range writes {
		testredis.Eventually(c.t, "readers to overlap", func() bool { return reading.Load() > 1 })
		writers[i%2].Expect(c.won, c.typed(c.acquire+" COST ALL WAIT 20s", "writer")...)
		writing.Store(true)
		if n := reading.Load(); n > 0 {
			c.t.Errorf("the writer came in beside %d readers", n)
		}
		time.Sleep(5 * time.Millisecond)
		writing.Store(false)
		c.free("writer")
	}
}

func TestAReloadUnderWaitersAndBoards(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := startGate(t, server.URL(), "semaphores: [{match: '*', max: 3}]")
	f := families["semaphore"]
	f.acquire = "SEM.ACQUIRE $ @ 1h"
	c := newContest(t, f, gate)
	c.admin.Int(c.typed(f.acquire, "x")...)
	c.admin.Int(c.typed(f.acquire, "y")...)
	heavy := c.costing("2").wait(gate.Addr(), "heavy")
	waiter := c.wait(gate.Addr(), "a")
	reload(t, gate, "semaphores: [{match: '*', max: 1}]")
	c.free("holder")
	heavy.ExpectNext("-ERR COST 2 can never fit...")
	// Only a try of the waiter, which is now first, puts the next free turn an hour ahead.
	seen := c.typed(f.key, "")[0] + "#seen"
	c.admin.Do("ZREM", seen, "due")
	testredis.Eventually(t, "the waiter to try", func() bool {
		c.admin.Do("PUBLISH", c.typed(f.key, "")[0]+"#free", "")
		return !c.admin.Do("ZSCORE", seen, "due").IsNil()
	})
	c.admin.Expect("[2 1]", "SEM.INFO", c.name)
	reload(t, gate, "semaphores: [{match: '*', max: 10}]")
	waiter.ExpectNext(f.won)

	for _, layout := range []string{"{<id>}:board", "board:<id>"} {
		keys := "keys: {layout: {board: '" + layout + "'}}\n"
		gate := startGate(t, server.URL(), keys+"boards: [{match: '*', data: true, ties: first}]")
		c.admin = gate.Dial(t)
		for _, entry := range []string{"b a", "b b", "c a"} {
			c.admin.Expect("[1 ...]", words("BOARD.SUBMIT "+entry+" 5 DATA x")...)
		}
		reload(t, gate, keys)
		c.admin.Play("BOARD.REMOVE b a => 1\nBOARD.CLEAR c => 1")
		data := allKeys(c.admin, "*#data")
		if len(data) != 1 || !c.admin.Do("HKEYS", data[0]).Matches(`["b"]`) {
			t.Fatalf("with %s, the data of one member is not all that is left in %q", layout, data)
		}
		c.admin.Expect("1", "BOARD.REMOVE", "b", "b")
		if left := allKeys(c.admin, "*board*"); len(left) > 0 {
			t.Errorf("with %s, %q are left", layout, left)
		}
	}
}

func TestALockWithoutAnOwnerMakesNoCallForOne(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	c, direct := startGate(t, server.URL(), "").Dial(t), testredis.Dial(t, server.Addr())
	monitor := testredis.Dial(t, server.Addr())
	monitor.Expect("OK", "MONITOR")
	for _, step := range [][2]string{
		{"LOCK.ACQUIRE a t 1h", "MGET TIME SET SET"},
		{"LOCK.EXTEND a t 2h", "GET GET PTTL PEXPIRE PEXPIRE"},
		{"LOCK.RELEASE a t", "GET GET DEL SET PUBLISH"},
		{"LOCK.ACQUIRE a t 1h WAIT 1s", "GET ZCARD GET TIME SET SET"},
	} {
		c.Int(words(step[0])...)
		direct.Do("ECHO", "over")
		var calls []string
		for line := monitor.Read().Text; !strings.HasSuffix(line, `"over"`); line = monitor.Read().Text {
			if _, call, scripted := strings.Cut(line, `[0 lua] "`); scripted {
				name, _, _ := strings.Cut(call, `"`)
				calls = append(calls, name)
			}
		}
		if got := strings.Join(calls, " "); got != step[1] {
			t.Errorf("%s calls %s, want %s", step[0], got, step[1])
		}
	}
}

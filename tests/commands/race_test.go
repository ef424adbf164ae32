package commands_test

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const racers = 200

// crowd is many connections, spread over two sidecars.
type crowd struct {
	t     *testing.T
	conns []*testredis.Conn
}

type doFunc func(args ...string) testredis.Reply

func newCrowd(t *testing.T, gates ...*testgate.Gate) crowd {
	c := crowd{t: t}
	for i := range racers {
		conn := gates[i%len(gates)].Dial(t).Conn
		// The last in line for a lock has no reply until all the others have had their turn.
		conn.Timeout = 2 * time.Minute
		c.conns = append(c.conns, conn)
	}
	return c
}

// race runs one function a connection, all at once. Two in a row force the
// interleaving that a naive version loses, so that it fails every time.
func (c crowd) race(run func(i int, do doFunc)) {
	var running sync.WaitGroup
	for i, conn := range c.conns {
		running.Go(func() {
			run(i, func(args ...string) testredis.Reply {
				reply, err := conn.Do(args...)
				if err != nil || reply.Err() != nil {
					c.t.Errorf("%q: %v %v", args, reply, err)
				}
				return reply
			})
		})
	}
	running.Wait()
}

func number(reply testredis.Reply) int64 {
	n, _ := reply.Int()
	return n
}

func TestRaces(t *testing.T) {
	aloneOnRealStores(t, func(t *testing.T, url string) {
		gate := startGate(t, url, "")
		all, c := newCrowd(t, gate, startGate(t, url, "")), gate.Dial(t)
		raceSpins(t, all, c)
		raceScores(t, all, c)
		raceLocks(t, all, c)
	})
}

func raceSpins(t *testing.T, all crowd, c *testredis.Client) {
	var naive atomic.Int64
	var used [racers]int64
	all.race(func(i int, do doFunc) { used[i] = number(do("GET", "spins:p")) })
	all.race(func(i int, do doFunc) {
		if used[i] < 5 {
			do("SET", "spins:p", strconv.FormatInt(used[i]+1, 10), "EX", "86400")
			naive.Add(1)
		}
	})
	if naive.Load() <= 5 {
		t.Errorf("GET then SET gave only %d spins, so the racers do not race", naive.Load())
	}

	var spins [6]atomic.Int64
	c.Expect("[1 5 1 ...]", words("QUOTA.TAKE spins p0 COST 4")...)
	spins[0].Store(4)
	all.race(func(i int, do doFunc) {
		for p := range spins {
			args := []string{"TRYSPIN", "p" + strconv.Itoa(p), "ID", strconv.Itoa(i)}
			// Some players are sent with ids, some without, and some both ways.
			if p%3 == 0 || (p%3 == 1 && i%4 < 2) {
				args = args[:2]
			}
			spins[p].Add(number(do(args...)))
		}
	})
	for p := range spins {
		if c.Expect(`"5"`, "GET", "{p"+strconv.Itoa(p)+"}:spins"); spins[p].Load() != 5 {
			t.Errorf("player %d got %d spins", p, spins[p].Load())
		}
	}
}

func raceScores(t *testing.T, all crowd, c *testredis.Client) {
	var boards [racers]string
	all.race(func(i int, do doFunc) { boards[i] = do("GET", "board:g").Text })
	all.race(func(i int, do doFunc) { do("SET", "board:g", boards[i]+" m"+strconv.Itoa(i)) })
	if kept := len(strings.Fields(c.Do("GET", "board:g").Text)); kept == racers {
		t.Error("GET then SET lost no score, so the racers do not race")
	}

	var counts, stock [racers]int64
	all.race(func(i int, do doFunc) {
		for _, score := range []int{i, i + 1000, i + 1} {
			do("BOARD.ADD", "g", "m"+strconv.Itoa(i), strconv.Itoa(score))
		}
		do("BOARD.INCR", "sum", "m", "0.5")
		do("BOARD.INCR", "sum", "m", "1000", "ID", "once")
		do("COUNTER.INCR", "resent", "ID", strconv.Itoa(i/2))
		counts[i] = number(do("COUNTER.INCR", "hits"))
		stock[i] = number(do("COUNTER.INCR", "sold", "BY", "3", "MAX", "100"))
	})
	c.Expect(`"1100"`, words("BOARD.SCORE sum m")...)
	c.Expect("100", words("COUNTER.GET resent")...)
	c.Expect("99", words("COUNTER.GET sold")...)
	slices.Sort(counts[:])
	slices.Sort(stock[:])
	for i := range int64(racers) {
		c.Expect(`"`+strconv.FormatInt(i+1000, 10)+`"`, "BOARD.SCORE", "g", "m"+strconv.FormatInt(i, 10))
		if counts[i] != i+1 || stock[i] != max(99-3*(racers-1-i), 0) {
			t.Fatalf("each value must go to one caller; got %v and %v", counts, stock)
		}
	}
}

func raceLocks(t *testing.T, all crowd, c *testredis.Client) {
	play(t, c.Do, `
		SET lock:$ slow NX PX 30000 => OK
		PEXPIREAT lock:$ 1 => 1
		SET lock:$ next NX PX 30000 => OK
		DEL lock:$ => 1`)

	late := c.Int(words("LOCK.ACQUIRE report slow 1ms")...)
	if next := c.Int(words("LOCK.ACQUIRE report next 1h WAIT 1m")...); next <= late {
		t.Errorf("fence %d came after %d", next, late)
	}
	c.Expect("0", words("LOCK.RELEASE report slow")...)
	c.Expect("1", words("LOCK.RELEASE report next")...)

	var holders, lastFence atomic.Int64
	all.race(func(i int, do doFunc) {
		token := "t" + strconv.Itoa(i)
		fence := number(do("LOCK.ACQUIRE", "report", token, "1h"))
		if fence == 0 {
			if number(do("LOCK.RELEASE", "report", token)) != 0 {
				t.Error("a loser released the lock")
			}
			fence = number(do("LOCK.ACQUIRE", "report", token, "1h", "WAIT", "1m"))
		}
		if holders.Add(1) != 1 || lastFence.Swap(fence) >= fence || do("GET", "{report}:lock").Text != token {
			t.Errorf("%s does not hold the lock alone, with the highest fence", token)
		}
		holders.Add(-1)
		if number(do("LOCK.RELEASE", "report", token)) != 1 {
			t.Errorf("%s lost its lock", token)
		}
	})
}

func TestResendsThroughAnotherSidecar(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		first, second := startDeclared(t, url).Dial(t), startDeclared(t, url).Dial(t)
		first.Expect("OK", words("SET {p}:wallet 10")...)
		for _, line := range []string{
			"TRYSPIN p ID r", "QUOTA.TAKE large p AND small ID r", "COUNTER.INCR p ID r", "BOARD.INCR p m 2 ID r",
			"WALLET.SPEND p 3 ID r", "LOCK.ACQUIRE p r 1h",
		} {
			second.Expect(first.Do(words(line)...).String(), words(line)...)
		}
		second.Expect(`["1" "1" "1" "1" "7"]`, words("MGET {p}:spins {p}:quota:large {p}:quota:small {p}:counter {p}:wallet")...)
	})
}

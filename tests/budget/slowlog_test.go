// Package budget tests the time budget over the wire: SLOWLOG, blame, quarantine and GATE.SCRIPTS.
//
// A loaded machine can make any call slow, so these tests rely on lower bounds
// only: a budget is either far too long to overrun, or too short to keep.
package budget

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// burn runs for ARGV[1] rounds. It cannot watch the clock, which newer servers freeze inside a script.
const burn = "local n = 0 for i = 1, tonumber(ARGV[1]) do n = n + i end return 1"

var burnSHA = fmt.Sprintf("%x", sha1.Sum([]byte(burn)))

func start(t *testing.T, url, yaml string) *testgate.Gate {
	t.Helper()
	return testgate.Start(t, testgate.Options{Upstream: url, YAML: "upstream: {timeout: 60s}\n" + yaml, Files: map[string]string{"burn.lua": burn}})
}

// roundsFor returns how many rounds of burn take about d or more. It goes by the
// fastest of many short runs, as Redis timed them, since some of those escape the machine's load.
func roundsFor(t *testing.T, server *launch.Server, d time.Duration) string {
	const sample = 20_000
	c, fastest := testredis.Dial(t, server.Addr()), d.Microseconds()
	c.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
	for range 100 {
		c.Expect("1", "EVAL", burn, "0", fmt.Sprint(sample))
		fastest = min(fastest, number(t, c.Do("SLOWLOG", "GET", "1").Elems[0].Elems[2]))
	}
	return fmt.Sprint(sample * d.Microseconds() / fastest)
}

func number(t *testing.T, reply testredis.Reply) int64 {
	t.Helper()
	n, err := reply.Int()
	testredis.Must(t, err)
	return n
}

func TestSlowlog(t *testing.T) {
	url := testredis.Server(t).URL()
	logAll := func(t *testing.T) (*testgate.Gate, *testredis.Client) {
		g := start(t, url, "budget: {limit: 1h}")
		c := g.Dial(t)
		c.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
		return g, c
	}
	t.Run("format", func(t *testing.T) {
		_, c := logAll(t)
		began := time.Now().Unix()
		c.Expect("OK", "CLIENT", "SETNAME", "game")
		c.Expect("1", "trySpin", "asha")
		c.Expect("0", "COUNTER.GET", "n")
		c.Expect("nil", "GET", "ordinary")
		entries := c.Expect(fmt.Sprintf(`[[1 ... ["COUNTER.GET" "n"] %[1]q "game"] [0 ... ["trySpin" "asha"] %[1]q "game"]]`,
			c.Conn.NetConn().LocalAddr()), "SLOWLOG", "GET").Elems
		if entry := entries[0].Elems; len(entry) != 6 || number(t, entry[1]) < began || number(t, entry[1]) > time.Now().Unix() || entry[2].Kind != testredis.Integer {
			t.Errorf("the entry is %s", entries[0])
		}
		c.Expect("OK", "slowlog", "reset")
		c.Expect("0", "SLOWLOG", "LEN")
		c.Expect("0", "COUNTER.GET", "n")
		c.Expect("[[2 ...]]", "SLOWLOG", "GET")
	})
	t.Run("counts and length", func(t *testing.T) {
		_, c := logAll(t)
		for range 130 {
			c.Expect("0", "COUNTER.GET", "n")
		}
		c.Expect("128", "SLOWLOG", "LEN")
		for command, want := range map[string]int{"SLOWLOG GET": 10, "SLOWLOG GET 0": 0, "SLOWLOG GET 3": 3, "SLOWLOG GET -1": 128, "SLOWLOG GET 999": 128} {
			if got := len(c.Expect("[...]", strings.Fields(command)...).Elems); got != want {
				t.Errorf("%s gave %d entries, want %d", command, got, want)
			}
		}
		c.Expect("OK", "CONFIG", "SET", "slowlog-max-len", "1", "SLOWLOG-LOG-SLOWER-THAN", "-1")
		c.Expect("0", "COUNTER.GET", "n")
		c.Expect("1", "SLOWLOG", "LEN")
		c.Expect("[[129 ...]]", "SLOWLOG", "GET")
	})
	t.Run("tokens are redacted", func(t *testing.T) {
		g, c := logAll(t)
		for _, command := range []string{
			"LOCK.ACQUIRE l t0ken 1h", "LOCK.ACQUIRE l t0ken 1h WAIT 1s", "LOCK.EXTEND l t0ken 1h", "MULTI", "LOCK.EXTEND l t0ken 1h", "EXEC",
			"MULTI", "LOCK.EXTEND l t0ken 1h", "LOCK.INFO l", "EXEC", "LOCK.RELEASE l t0ken",
		} {
			testredis.Must(t, c.Do(strings.Fields(command)...).Err())
		}
		log := c.Expect(`[[... ["LOCK.RELEASE" "l" "(redacted)"] ...]`, "SLOWLOG", "GET")
		_, page := g.Get(t, "/")
		if len(log.Elems) != 6 || strings.Contains(log.Raw+page+g.Log(), "t0ken") {
			t.Errorf("the slow log is %s", log)
		}
	})
	t.Run("long commands are cut as Redis cuts them", func(t *testing.T) {
		_, c := logAll(t)
		direct := testredis.Dial(t, strings.TrimPrefix(url, "redis://"))
		direct.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
		for _, n := range []int{27, 28, 100} {
			args := slices.Concat([]string{"EVAL", "return 1", "0", strings.Repeat("a", 128), strings.Repeat("b", 129)}, slices.Repeat([]string{"c"}, n))
			c.Expect("1", args...)
			direct.Expect("1", args...)
			c.Expect("[[... "+direct.Do("SLOWLOG", "GET", "1").Elems[0].Elems[3].String()+" ...]]", "SLOWLOG", "GET", "1")
		}
	})
}

func TestSettingsAndMistakes(t *testing.T) {
	c := testgate.Start(t, testgate.Options{}).Dial(t)
	for _, step := range [][2]string{
		{"CONFIG GET slowlog-log-slower-than", `["slowlog-log-slower-than" "10000"]`},
		{"CONFIG GET slowlog-none", "[]"},
		{"CONFIG SET slowlog-max-len 10001", "-ERR slowlog-max-len must be an integer from 0 to 10000"},
		{"CONFIG SET slowlog-max-len 5 slowlog-log-slower-than 1ms", "-ERR slowlog-log-slower-than must be ..."},
		{"CONFIG SET slowlog-max-len 5 maxmemory 1", "-ERR ... separate CONFIG command"},
		{"CONFIG GET maxmemory slowlog-max-len", "-ERR ... separate CONFIG command"},
		{"CONFIG SET slowlog-max-len", "-ERR wrong number of arguments ..."},
		{"config get SLOWLOG*", `["slowlog-log-slower-than" "10000" "slowlog-max-len" "128"]`},
		{"SLOWLOG GET -2", "-ERR count should be ..."},
		{"SLOWLOG GET many", "-ERR count should be ..."},
		{"SLOWLOG LEN 1", "-ERR wrong number of arguments ..."},
		{"SLOWLOG SHOW", "-ERR unknown subcommand 'SHOW'..."},
		{"HELLO 3", "{...}"},
		{"CONFIG GET slowlog-max-len", `{"slowlog-max-len": "128"}`},
	} {
		c.Expect(step[1], strings.Fields(step[0])...)
	}
}

func TestRaisedThresholdSilencesOverruns(t *testing.T) {
	c := start(t, testredis.Server(t).URL(), "budget: {limit: 1us}").Dial(t)
	c.Expect("1", "EVAL", burn, "0", "10000")
	c.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "3600000000")
	c.Expect("1", "EVAL", burn, "0", "10000")
	c.Expect("1", "SLOWLOG", "LEN")
}

func TestTheHogGetsTheBlame(t *testing.T) {
	server := testredis.Server(t)
	rounds := roundsFor(t, server, 50*time.Millisecond)
	_, err := server.Do("ACL", "SETUSER", "clockless", "on", ">pw", "~*", "+@all", "-time")
	testredis.Must(t, err)

	// blame returns how many of the hog's runs and of the spins beside them are in the slow log.
	const runs = 16
	blame := func(url, timing string) (hogs, spins int) {
		g := start(t, url, "budget: {limit: 10ms, log_len: 10000}")
		c := g.Dial(t)
		testredis.Eventually(t, timing, func() bool { return strings.Contains(c.Do("INFO").Text, "budget_timing:"+timing) })
		hog := start(t, server.URL(), "").Dial(t)
		stop := make(chan struct{})
		var spinning sync.WaitGroup
		spinner := g.Dial(t).Conn
		spinning.Go(func() {
			for {
				select {
				case <-stop:
					return
				default:
				}
				if reply, err := spinner.Do("TRYSPIN", "p"); err != nil || reply.Err() != nil {
					t.Errorf("a spin gave %s, %v", reply, err)
					return
				}
			}
		})
		// Half of the runs come through another sidecar, so that spins wait for them inside Redis and not in a lane.
		for range runs {
			c.Expect("1", "EVAL", burn, "0", rounds)
			hog.Expect("1", "EVAL", burn, "0", rounds)
		}
		close(stop)
		spinning.Wait()
		for _, entry := range c.Do("SLOWLOG", "GET", "-1").Elems {
			if entry.Elems[3].Elems[0].Text == "EVAL" {
				hogs++
			} else if number(t, entry.Elems[2]) >= 20_000 {
				spins++
			}
		}
		return hogs, spins
	}

	// The system may stop Redis in the middle of a spin, and that is then truly the spin's time. It is rare; waiting behind the hog is not.
	hogs, spins := blame(server.URL(), "redis_time")
	if t.Logf("by Redis's clock: %d runs of the hog, %d spins", hogs, spins); hogs != runs || spins >= runs/4 {
		t.Error("the slow log must name every run of the hog, and not the spins")
	}
	_, spins = blame("redis://clockless:pw@"+server.Addr(), "round_trip")
	if t.Logf("by round trips: %d spins", spins); spins < runs/4 {
		t.Error("round trips do not blame the spins either, so this test shows nothing")
	}
}

package isolation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const pairs = 256

// alternating is a pipeline in which no two own commands are neighbours, so that none can merge.
func alternating(id string) exchange {
	var commands []string
	for i := range pairs {
		player := fmt.Sprintf("%s:%d", id, i)
		commands = append(commands, "TRYSPIN "+player, "HINCRBY {"+player+"}:stats attempts 1")
	}
	return exchange{testredis.Pipeline(commands...), strings.Repeat(":1\r\n", 2*pairs)}
}

func transactions(id string, count int) exchange {
	var commands []string
	for i := range count {
		player := fmt.Sprintf("%s:%d", id, i)
		commands = append(commands, "MULTI", "TRYSPIN "+player, "HINCRBY {"+player+"}:stats attempts 1", "EXEC")
	}
	return exchange{testredis.Pipeline(commands...), strings.Repeat("+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n:1\r\n:1\r\n", count)}
}

func TestDeepPipelineSendsLittle(t *testing.T) {
	server := testredis.Server(t)
	relay := testredis.NewRelay(t, server.Addr())
	c := start(t, relay.URL(), patient).Dial(t)
	direct := testredis.Dial(t, server.Addr())
	// Redis 6.2 counts SCRIPT LOAD under "script".
	texts := func() int { return runs(t, server, "eval", "script", "script|load") }

	for _, state := range []string{"new", "cached", "flushed"} {
		if state == "flushed" {
			direct.Expect("OK", "SCRIPT", "FLUSH")
		}
		pipeline := alternating(state)
		bytesBefore, textsBefore := relay.Requested(), texts()
		pipeline.run(t, c)
		if sent := relay.Requested() - bytesBefore; sent > 3*len(pipeline.request) {
			t.Errorf("script %s: Redis was sent %d bytes for the client's %d", state, sent, len(pipeline.request))
		}
		// The kernel may hand the pipeline over in a few pieces, and each is a write.
		if sent := texts() - textsBefore; sent > 8 {
			t.Errorf("script %s: its text was sent %d times for %d calls", state, sent, pairs)
		}
	}
}

// All that Redis runs while the replies are held back has cost no round trip.
func TestPipelineIsSentWithoutWaitingForReplies(t *testing.T) {
	const count = 100
	for name, test := range map[string]struct {
		build  func(id string) exchange
		writes int
	}{
		"alternating commands": {alternating, pairs},
		"transactions":         {func(id string) exchange { return transactions(id, count) }, count},
	} {
		t.Run(name, func(t *testing.T) {
			server := testredis.Server(t)
			relay := testredis.NewRelay(t, server.Addr())
			gate := start(t, relay.URL(), patient)
			c := gate.Dial(t)
			test.build("warm").run(t, c)

			// The start of a pipeline may go as a batch of its own, before the rest has been read. A pipeline
			// that waits behind a blocked command is read whole.
			c.Send("BLPOP", "go", "0")
			testredis.AwaitBlocked(t, server, 1)
			pipeline := test.build("held")
			trap := relay.HoldReply("{held:0}")
			c.Write(pipeline.request)
			testredis.Dial(t, server.Addr()).Expect("1", "RPUSH", "go", "now")
			testredis.Eventually(t, "half of the pipeline to run before its first reply", func() bool {
				return runs(t, server, "hincrby")-test.writes >= test.writes/2
			})
			trap.Release()
			expectBytes(t, c, "*2\r\n"+bulk("go")+bulk("now")+pipeline.reply)
		})
	}
}

func TestManyDeepPipelinesOnASlowNetwork(t *testing.T) {
	relay := testredis.NewRelay(t, testredis.Server(t).Addr())
	relay.Throttle(mib)
	gate := start(t, relay.URL(), 2*hasty)
	work := newBackground(t)
	for i, c := range dialMany(t, gate, 12) {
		pipeline := alternating(fmt.Sprint("client", i))
		work.exchange(c, pipeline.request, pipeline.reply)
	}
	expectServed(t, gate, "bystander")
	work.wait()
}

// Since 7.4, Redis keeps only the last 500 scripts that came by EVAL.
func TestEvictedScriptsDoNotBreakOwnCommands(t *testing.T) {
	server := testredis.Server(t)
	if info(t, server, "stats")["evicted_scripts"] == "" {
		t.Skip("this server evicts no scripts; Redis does since 7.4")
	}
	const flood = 505
	scripts := 0
	evals := func() (commands []string) {
		for range flood {
			scripts++
			commands = append(commands, fmt.Sprintf("EVAL return(0*%d) 0", scripts))
		}
		return commands
	}
	zeros := slices.Repeat([]string{"0"}, flood)
	gate := start(t, server.URL(), patient)

	t.Run("by another client", func(t *testing.T) {
		c := gate.Dial(t)
		direct := testredis.Dial(t, server.Addr())
		for round := range 2 {
			alternating(fmt.Sprint("a", round)).run(t, c)
			transactions(fmt.Sprint("t", round), 2).run(t, c)
			direct.SendAll(evals()...)
			direct.ExpectAll(t, zeros...)
		}
		if info(t, server, "stats")["evicted_scripts"] == "0" {
			t.Error("no script was evicted, so this test shows nothing")
		}
	})
	t.Run("within a pipeline", func(t *testing.T) {
		c := gate.Dial(t)
		own := []string{"COUNTER.INCR p", "GET {p}:counter"}
		c.SendAll(slices.Concat(own, evals(), own)...)
		c.ExpectAll(t, slices.Concat([]string{"1", `"1"`}, zeros, []string{"2", `"2"`})...)
	})
	t.Run("within a transaction", func(t *testing.T) {
		c := gate.Dial(t)
		c.SendAll(slices.Concat([]string{"MULTI", "COUNTER.INCR t"}, evals(), []string{"COUNTER.INCR t", "EXEC"})...)
		c.ExpectAll(t, "OK")
		c.ExpectAll(t, slices.Repeat([]string{"QUEUED"}, flood+2)...)
		if last := c.Read().Elems[flood+1]; !last.Matches("2") {
			t.Fatalf("the second call got %v, want 2", last)
		}
	})
}

// burn runs for ARGV[1] rounds. It cannot watch the clock, which newer servers freeze inside a script.
const burn = "local n = 0 for i = 1, tonumber(ARGV[1]) do n = n + i end return 1"

// roundsFor returns how many rounds of burn take about d or more. It goes by the
// fastest of many short runs, since some of those escape the machine's load.
func roundsFor(t *testing.T, server *launch.Server, d time.Duration) string {
	t.Helper()
	const sample = 20_000
	c := testredis.Dial(t, server.Addr())
	c.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
	fastest := d
	for range 100 {
		c.Expect("1", "EVAL", burn, "0", strconv.Itoa(sample))
		fastest = min(fastest, slowlog(t, c, 1)[0].took)
	}
	return fmt.Sprint(int64(sample * d / fastest))
}

type slowCall struct {
	took time.Duration
	hog  bool
}

func slowlog(t *testing.T, c *testredis.Client, count int) (calls []slowCall) {
	t.Helper()
	for _, entry := range c.Do("SLOWLOG", "GET", strconv.Itoa(count)).Elems {
		micros, err := entry.Elems[2].Int()
		testredis.Must(t, err)
		calls = append(calls, slowCall{time.Duration(micros) * time.Microsecond, slices.Contains(entry.Elems[3].Strings(), burn)})
	}
	return calls
}

// blamed counts the hog's entries of a slow log, and the others that took at least as long as atLeast.
func blamed(t *testing.T, c *testredis.Client, atLeast time.Duration) (hogs, others int) {
	t.Helper()
	for _, call := range slowlog(t, c, 10000) {
		if call.hog {
			hogs++
		} else if call.took >= atLeast {
			others++
		}
	}
	return hogs, others
}

// Redis turns to other clients after each 16 KiB that it reads, which is in the middle of a deep pipeline.
func TestHogIsBlamedAndNotDeepPipelines(t *testing.T) {
	const hogTime = 30 * time.Millisecond
	const pipelines = 4
	server := testredis.Server(t)
	rounds := roundsFor(t, server, hogTime)
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "10000")
	direct.Expect("OK", "SLOWLOG", "RESET")
	gate := start(t, server.URL(), patient, "budget: {limit: 10ms, log_len: 10000}")

	// One hog bypasses the sidecar, and takes every turn that Redis gives it.
	outsider := testredis.Dial(t, server.Addr())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	hogging := newBackground(t)
	hogging.run(outsider, func() (err error) {
		for err == nil && ctx.Err() == nil {
			_, err = outsider.Conn.Do("EVAL", burn, "0", rounds)
		}
		return err
	})
	// The other sits between two deep pipelines.
	c := gate.Dial(t)
	for i := range pipelines / 2 {
		before := alternating(fmt.Sprint("before", i))
		after := alternating(fmt.Sprint("after", i))
		c.Write(before.request + testredis.Encode("EVAL", burn, "0", rounds) + after.request)
		expectBytes(t, c, before.reply+":1\r\n"+after.reply)
	}
	stop()
	hogging.wait()

	// The system may stop Redis in the middle of a spin, and Redis then logs that spin too.
	turns, preempted := blamed(t, direct, 0)
	hogs, spins := blamed(t, c, hogTime)
	t.Logf("the hogs had %d turns; blamed: %d of their runs, and %d spins, against %d by Redis", turns, hogs, spins, preempted)
	if hogs != pipelines/2 || spins > preempted+turns/4 {
		t.Error("the slow log must name every run of the hog that came through the sidecar, and not the spins")
	}
}

func TestCallsThatAreNotTimedStillCount(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := start(t, server.URL(), patient)
	alternating("deep").run(t, gate.Dial(t))
	testredis.Eventually(t, "every spin to be counted", func() bool {
		return gate.Metric(t, `atomgate_script_duration_seconds_count{script="TRYSPIN"}`) == pairs
	})
}

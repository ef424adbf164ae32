package commands_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
	"github.com/atomgate/atomgate/scripts"
)

// stoppedClock is an upstream whose clock stands where a test puts it, years from the sidecar's.
type stoppedClock struct {
	*miniredis.Miniredis
	now time.Time
}

func (s *stoppedClock) moveTo(t *testing.T, text string) {
	t.Helper()
	at, err := time.Parse(time.RFC3339Nano, text)
	testredis.Must(t, err)
	s.SetTime(at)
	s.FastForward(at.Sub(s.now))
	s.now = at
}

func (s *stoppedClock) gate(t *testing.T, yaml string) doFunc { return s.start(t, yaml).Dial(t).Do }

func (s *stoppedClock) start(t *testing.T, yaml string) *testgate.Gate {
	gate := startGate(t, "redis://"+s.Addr(), yaml)
	testredis.Eventually(t, "the first probe", func() bool { return strings.Contains(gate.Log(), "upstream is up") })
	return gate
}

func TestWindowsFollowRedisClock(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		now, window string
		left        time.Duration
	}{
		{"2026-09-05T23:00:00-04:00", "day TZ America/Santiago", time.Hour},
		{"2026-09-06T01:00:00-03:00", "day TZ America/Santiago", 23 * time.Hour},
		{"2018-10-28T00:00:00Z", "day TZ Atlantic/Azores", 25 * time.Hour},
		{"2031-01-01T10:00:00Z", "hour TZ Asia/Kathmandu", 15 * time.Minute},
		{"2028-02-01T00:00:00Z", "month", 29 * 24 * time.Hour},
		{"2031-01-05T23:59:59.999Z", "week", time.Millisecond},
		{"2031-01-05T10:00:20Z", "minute", 40 * time.Second},
	} {
		t.Run(c.window, func(t *testing.T) {
			redis := &stoppedClock{Miniredis: miniredis.RunT(t)}
			redis.moveTo(t, c.now)
			play(t, redis.gate(t, ""), fmt.Sprintf(`
				QUOTA.TAKE q $ LIMIT 1 WINDOW %[1]s => [1 1 0 0 %[2]d]
				QUOTA.TAKE q $ LIMIT 1 WINDOW %[1]s => [0 1 0 %[3]d %[2]d]
				PTTL {$}:quota:q => %[2]d`, c.window, c.left.Milliseconds(), c.left.Milliseconds()+1))
		})
	}
}

func TestAPeriodEnds(t *testing.T) {
	t.Parallel()
	const yaml = `
quotas: {spins: {limit: 1, window: day, timezone: Europe/Berlin}}
boards: [{match: "w*", period: week, timezone: Europe/Berlin, max_size: 2}]`
	redis := &stoppedClock{Miniredis: miniredis.RunT(t)}
	redis.moveTo(t, "2021-01-03T23:59:59.999+01:00")
	do := redis.gate(t, yaml)
	play(t, do, `
		BOARD.PERIOD w => ["2020-W53" 1]
		BOARD.INCR w asha 5 ID x => "5"
		BOARD.ADD w ravi 3 meena 1 => 1
		PTTL {w}:board#period:2020-W53 => 604800001
		TRYSPIN p ID a => 1
		TRYSPIN p => 0
		TRYSPIN p 5 86400 => -POLICY ...`)
	redis.moveTo(t, "2021-01-04T00:00:00+01:00")
	play(t, do, `
		BOARD.PERIOD w => ["2021-W01" 604800000]
		BOARD.PERIOD w AGO 1 => ["2020-W53" 0]
		BOARD.INCR w asha 5 ID x => "5"
		BOARD.SIZE w => 0
		BOARD.INCR w@2020-W53 ravi 4 => "7"
		BOARD.TOP w@2020-W53 => [[0 "ravi" "7"] [1 "asha" "5"]]
		BOARD.SET w late 1 early 2 => 2
		BOARD.RANK w@2021-W01 late => 1
		BOARD.REMOVE w early => 1
		BOARD.SCORE w late => "1"
		BOARD.TOP w@2021-W02 => -ERR period 2021-W02 has not begun...
		TRYSPIN p ID a => 1
		TRYSPIN p => 1
		QUOTA.REFUND spins p a => 0
		TRYSPIN p => 0`)
	redis.moveTo(t, "2021-01-11T00:00:00+01:00")
	play(t, redis.gate(t, yaml), `
		BOARD.ADD w@2020-W53 asha 9 => -ERR period 2020-W53 has not begun or is no longer kept...
		BOARD.AROUND w@2021-W01 late => [[0 "late" "1"]]
		BOARD.CLEAR w@2021-W01 => 1`)
	if keys := redis.Keys(); len(keys) > 0 {
		t.Errorf("%q are left", keys)
	}
}

// On a real server, a plan made by a wrong clock gives the right answer or none.
func TestTheScriptPicksTheWindow(t *testing.T) {
	t.Parallel()
	direct := testredis.Dial(t, testredis.Server(t).Addr())
	cfg, err := loadConfig(t, "", "")
	testredis.Must(t, err)
	table, err := commands.Compile(cfg)
	testredis.Must(t, err)
	take := table.Commands()[slices.IndexFunc(table.Commands(), func(c *commands.Command) bool { return c.Name == "QUOTA.TAKE" })]
	for skew, want := range map[time.Duration]string{
		-59 * time.Minute: "[1 ...]", 59 * time.Minute: "[1 ...]", -3 * time.Hour: "-UNAVAILABLE ...", 3 * time.Hour: "-UNAVAILABLE ...",
	} {
		var planner commands.Planner
		var plan commands.Plan
		subject := freshID()
		args := bytes.Fields([]byte("QUOTA.TAKE q " + subject + " LIMIT 1 WINDOW hour"))
		testredis.Must(t, planner.Plan(table, func([]byte) time.Time { return time.Now().Add(skew) }, take, args, &plan))
		before := time.Now()
		direct.Write(string(plan.Call.AppendQueued(nil, true)))
		reply := direct.ExpectNext(want)
		left := time.Duration(direct.Int("PTTL", "{"+subject+"}:quota:q")) * time.Millisecond
		boundary := before.Truncate(time.Hour).Add(time.Hour)
		if after := time.Now(); reply.Err() == nil && after.Add(time.Second).Before(boundary) &&
			(left > boundary.Sub(before)+time.Millisecond || left < boundary.Sub(after)-time.Millisecond) {
			t.Errorf("skew %v: the window has %v left at %v", skew, left, after)
		}
	}
}

// Every millisecond is a boundary here, so each take is in the last of its window.
func TestATakeInTheLastMillisecondCounts(t *testing.T) {
	t.Parallel()
	direct := testredis.Dial(t, testredis.Server(t).Addr())
	for script, args := range map[string][]string{"quota_spin": {"5"}, "quota_take": {"1", "take", "", "", "q", "5"}} {
		for counted := 0; counted < 100; {
			key, now := freshID(), time.Now().UnixMilli()
			var boundaries []string
			for ms := range int64(300) {
				boundaries = append(boundaries, strconv.FormatInt(now+ms-1, 10))
			}
			take := call.Call{Script: scripts.Builtin(script)}
			take.Keys.AddString(key)
			take.Args.AddString(args...)
			take.Args.AddString(strings.Join(boundaries, " "))
			// Nothing expires inside a transaction.
			direct.Write(testredis.Encode("MULTI") + string(take.AppendQueued(nil, true)) + testredis.Encode("GET", key) + testredis.Encode("EXEC"))
			for _, want := range words("OK QUEUED QUEUED") {
				direct.ExpectNext(want)
			}
			if reply := direct.Read(); reply.Matches(`[...1... "1"]`) {
				counted++
			} else if !reply.Matches("[-UNAVAILABLE ... nil]") {
				t.Fatalf("%s: %v", script, reply)
			}
		}
	}
}

func TestWithoutTimeNothingIsWritten(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("OK", words("ACL SETUSER timeless on >secret ~* +@all -time")...)
	c := startDeclared(t, "redis://timeless:secret@"+server.Addr()).Dial(t)
	const refused = "-ERR this command needs Redis's clock...+time"
	for _, command := range []string{
		"TRYSPIN p ID r", "TRYSPIN p 5 day", "QUOTA.TAKE small p AND large ID r", "QUOTA.TAKE small p AND monthly",
		"CL.THROTTLE k 1 1 1", "BOARD.INCR a:season m 1 ID r", "LOCK.ACQUIRE l t 1h", "LOCK.ACQUIRE l t 1h WAIT 1h",
	} {
		reply := c.Do(words(command)...)
		if keys := allKeys(direct, "*"); !reply.Matches(refused) || len(keys) > 0 {
			t.Fatalf("%s: got %v, and it left %q", command, reply, keys)
		}
	}
	c.Expect("1", "TRYSPIN", "p")
	c.Expect(refused, words("TRYSPIN p ID r")...)
	direct.Expect(`"1"`, "GET", "{p}:spins")
}

func TestWaitingRetryAfterIsEnough(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		c := startGate(t, url, "").Dial(t)
		for denials := 0; denials < 20; {
			take := words("QUOTA.TAKE q " + freshID() + " LIMIT 1 WINDOW 15ms")
			c.Expect("[1 ...]", take...)
			if reply := c.Do(take...); reply.Matches("[0 ...]") {
				time.Sleep(time.Duration(number(reply.Elems[3])) * time.Millisecond)
				c.Expect("[1 ...]", take...)
				denials++
			}
		}
	})
}

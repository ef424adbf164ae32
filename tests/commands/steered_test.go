package commands_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/testredis"
)

// steered runs own commands on a real Redis, whose clock no test can set, by scripts that read their time from a key instead.
type steered struct {
	t     *testing.T
	redis *testredis.Client
	table *commands.Table
	now   time.Time
	// due is how long a sidecar would have held back the reply of the last take with WAIT.
	due time.Duration
}

func compile(t *testing.T, yaml string) *commands.Table {
	t.Helper()
	cfg, err := loadConfig(t, yaml, "")
	testredis.Must(t, err)
	table, err := commands.Compile(cfg)
	testredis.Must(t, err)
	return table
}

func newSteered(t *testing.T, yaml string) *steered {
	// Keys that expire at a time of this clock then outlast the test.
	future := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	return &steered{t: t, redis: testredis.Dial(t, testredis.Server(t).Addr()), table: compile(t, yaml), now: future}
}

// after plays a transcript once some time has passed.
func (s *steered) after(d time.Duration, transcript string) {
	s.t.Helper()
	s.pass(d)
	testredis.Play(s.t, s.do, transcript)
}

// pass moves the clock, and brings the ends of the given fixed windows as much nearer.
func (s *steered) pass(d time.Duration, windows ...string) {
	s.now = s.now.Add(d)
	for _, key := range windows {
		left := itoa(s.redis.Int("PTTL", key) - d.Milliseconds())
		s.redis.Int("PEXPIRE", key, left)
		s.redis.Int("PEXPIRE", key+"#window", left)
	}
}

func (s *steered) do(args ...string) testredis.Reply {
	s.t.Helper()
	all := s.table.Commands()
	command := all[slices.IndexFunc(all, func(c *commands.Command) bool { return c.Name == args[0] })]
	var planner commands.Planner
	var plan commands.Plan
	clock := func([]byte) time.Time { return s.now }
	testredis.Must(s.t, planner.Plan(s.table, clock, command, bytes.Fields([]byte(strings.Join(args, " "))), &plan))

	frame := string(plan.Call.AppendQueued(nil, true))
	if script := plan.Call.ScriptAlone(); script != nil {
		steeredBody := strings.ReplaceAll(script.Body(), "redis.pcall('TIME')", "redis.call('HMGET', 'clock', 's', 'us')")
		frame = strings.Replace(frame, bulks(script.Body()), bulks(steeredBody), 1)
	}
	s.redis.Int("HSET", "clock", "s", itoa(s.now.Unix()), "us", itoa(int64(s.now.Nanosecond()/1000)))
	s.redis.Write(frame)
	plan.Call.Reply = plan.Call.Unwrap(resp.Raw(s.redis.Read().Raw))

	if plan.Wait != nil {
		s.due = plan.Wait.Read(plan.Call.Reply).Due
	}

	var out resp.Writer
	plan.Reply(&out)
	reply, err := testredis.Parse(string(out.Buf))
	testredis.Must(s.t, err)
	return reply
}

package commands_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const cachedQuotas = `
upstream: {timeout: 20s}
policy: {managed_key: off, dangerous: off, raw_script: off}
commands:
  TEAM.WIPE: {script: wipe.lua, args: [{name: who, type: id}], keys: ["{<who>}:wallet"]}
quotas:
  spins:  {limit: 1, window: 1h, cache_denials: 1h}
  q:      {limit: 1, window: 1h, cache_denials: 1h, plans: {pro: 9}, on_unavailable: deny}
  brief:  {limit: 1, window: 1h, cache_denials: 20ms}
  bare:   {limit: 1, window: 1h}
  user:   {limit: 1, window: 1h, per: user, block: 2h, adjustable: true}
  trial:  {limit: 0, window: 1h, mode: shadow}
  login:  {all: [user, trial, bare], cache_denials: 1h}
  other:  {all: [user, bare]}
  paced:  {limit: 1, window: 1h, algorithm: bucket, adjustable: true, cache_denials: 1h}
  credit: {algorithm: balance, cache_denials: 1h}
`

// denialRig is a sidecar that remembers denials. A take that is denied although its count is gone from Redis was remembered.
type denialRig struct {
	gate          *testgate.Gate
	relay         *testredis.Relay
	client, redis *testredis.Client
}

func newDenialRig(t *testing.T, server *launch.Server) denialRig {
	t.Helper()
	relay := testredis.NewRelay(t, server.Addr())
	wipe := "return redis.call('DEL', (KEYS[1]:gsub('wallet', 'quota:q')))"
	gate := testgate.Start(t, testgate.Options{Upstream: relay.URL(), YAML: cachedQuotas, Files: map[string]string{"wipe.lua": wipe}})
	return denialRig{gate, relay, gate.Dial(t), testredis.Dial(t, server.Addr())}
}

// do sends a command that starts with "redis" past the sidecar.
func (r denialRig) do(args ...string) testredis.Reply {
	if args[0] == "redis" {
		return r.redis.Do(args[1:]...)
	}
	return r.client.Do(args...)
}

func (r denialRig) reload(t *testing.T, yaml string) {
	t.Helper()
	testredis.Must(t, os.WriteFile(r.gate.ConfigFile, []byte(yaml), 0o600))
	testredis.Must(t, r.gate.Reload())
}

func TestOnlyTheSameTakeIsDeniedFromMemory(t *testing.T) {
	t.Parallel()
	rig := newDenialRig(t, testredis.Server(t))
	const detail = `[0 1 0 ~2h ~2h [["user" 0 1 0 ~2h ~2h] ["bare" 0 1 0 ~1h ~1h]]]`
	play(t, rig.do, `
		QUOTA.TAKE login $ BY user a => [1 ...]
		QUOTA.TAKE login $ BY user a DETAIL => `+detail+`
		QUOTA.TAKE q $ => [1 ...]
		QUOTA.TAKE q $ => [0 1 0 ~1h ~1h]
		TRYSPIN $ => 1
		TRYSPIN $ => 0
		QUOTA.TAKE credit $ => [0 0 0 -1 0]
		QUOTA.TAKE bare $ AND q => [0 ...]
		redis FLUSHALL => OK
		redis SET {$}:quota:credit#balance 5 => OK
		SET {$}:unrelated 1 => OK
		COUNTER.INCR $ => 1
		QUOTA.RESET q somebody => 0
		QUOTA.TAKE login $ BY user a DETAIL => `+detail+`
		QUOTA.TAKE q $ => [0 1 0 ~1h ~1h]
		TRYSPIN $ => 0
		QUOTA.TAKE credit $ => [0 0 0 -1 0]
		QUOTA.PEEK q $ => [1 ...]
		QUOTA.TAKE bare $ AND q => [1 ...]
		QUOTA.TAKE q $ PLAN pro => [1 ...]
		TRYSPIN $ ID r => 1
		redis FLUSHALL => OK
		QUOTA.TAKE login $ BY user b DETAIL => [1 ...]
		MULTI => OK
		QUOTA.TAKE q $ => QUEUED
		EXEC => [[1 ...]]
		SELECT 1 => OK
		QUOTA.TAKE q $ => [1 ...]
		SELECT 0 => OK
		redis FLUSHALL => OK
		HELLO 3 => ...
		QUOTA.TAKE login $ BY user a DETAIL => `+detail)
	for series, want := range map[string]float64{
		`quota="user",result="denied"`: 3, `quota="trial",result="shadow_denied"`: 5, `quota="spins",result="denied"`: 2,
	} {
		if got := rig.gate.Metric(t, "atomgate_quota_decisions_total{"+series+"}"); got != want {
			t.Errorf("%s is %v, want %v", series, got, want)
		}
	}
	rig.client.Expect(`[...{"subject": "...", "count": 3, ... "per": "user", "member": "a", ...]`, "GATE.KEYS", "DENIED")

	rig.client.Play("TRYSPIN piped => 1\nTRYSPIN piped => 0")
	rig.redis.Expect("OK", "FLUSHALL")
	rig.client.SendAll("TRYSPIN piped", "GET k", "TRYSPIN piped", "SET k v", "TRYSPIN piped")
	rig.client.ExpectAll(t, "0", "nil", "0", "OK", "1")
}

func TestARememberedDenialCountsDownAndEnds(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *launch.Server{"usual": testredis.Server, "with INCREX": testredis.Newest} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig := newDenialRig(t, start(t))
			c := rig.client
			c.Play("QUOTA.TAKE q s => [1 ...]\nQUOTA.TAKE brief s => [1 ...]\nQUOTA.TAKE brief s => [0 ...]")
			first := c.Do("QUOTA.TAKE", "q", "s", "DETAIL")
			rig.redis.Expect("OK", "FLUSHALL")
			time.Sleep(20 * time.Millisecond)
			c.Expect("[1 ...]", "QUOTA.TAKE", "brief", "s")
			later := c.Expect(`[0 1 0 ... [["q" 0 1 0 ...]]]`, "QUOTA.TAKE", "q", "s", "DETAIL")
			times := func(r testredis.Reply) []testredis.Reply {
				return append(r.Elems[3:5:5], r.Elems[5].Elems[0].Elems[4:]...)
			}
			for i, before := range times(first) {
				was, _ := before.Int()
				if is, _ := times(later)[i].Int(); is > was-20 || is <= 0 {
					t.Errorf("20 ms after %v came %v", first, later)
				}
			}

			// The window ends while its denials are on their way. Their retry_after is still to come.
			rig.redis.Expect("OK", "SET", "{late}:spins", "1", "PX", "200")
			trap := rig.relay.HoldReply("{late}:spins")
			c.SendAll("TRYSPIN late", "TRYSPIN late")
			trap.Wait()
			ends := rig.redis.Int("PTTL", "{late}:spins")
			time.Sleep(time.Duration(min(ends, 200)+2) * time.Millisecond)
			trap.Release()
			missedTheWindow := c.Read().Matches("1") // Only on a machine that has stalled.
			c.ExpectNext("0")
			if !missedTheWindow {
				c.Expect("1", "TRYSPIN", "late")
			}
		})
	}
}

func TestUnitsThatComeBackCountAtOnce(t *testing.T) {
	t.Parallel()
	rig := newDenialRig(t, testredis.Server(t))
	for _, row := range []struct{ take, giveBack string }{
		{"q $", "QUOTA.REFUND q $ r => 1"},
		{"q $", "QUOTA.SETTLE q $ r 0 => -1"},
		{"q $", "QUOTA.CHARGE q $ 0 ID r => 0"},
		{"q $", "QUOTA.RESET q $ => 1"},
		{"paced $", "QUOTA.OVERRIDE paced $ 5 => OK"},
		{"paced $", "QUOTA.GRANT paced $ 1 ID g => 1"},
		{"login $ BY user a", "QUOTA.RESET other $ BY user a => 1\nQUOTA.RESET other $ => 1"},
		{"q $", "MULTI => OK\nQUOTA.REFUND q $ r => QUEUED\nEXEC => [1]"},
		{"q $", "TEAM.WIPE $ => 1"},
		{"q $", `EVAL "return redis.call('DEL', KEYS[1])" 1 {$}:quota:q => 1`},
		{"q $", "DEL k {$}:quota:q => 1"},
		{"paced $", "UNLINK {$}:quota:paced#bucket => 1"},
		{"q $", "SWAPDB 0 1 => OK"},
		{"q $", "FLUSHDB => OK"},
		{"q $", "FLUSHALL => OK"},
	} {
		play(t, rig.do, fmt.Sprintf("%[1]s ID r => [1 ...]\n%[1]s => [0 ...]\n%s\n%[1]s => [1 ...]", "QUOTA.TAKE "+row.take, row.giveBack))
	}
	rig.client.Play("TRYSPIN s => 1\nTRYSPIN s => 0")
	rig.reload(t, strings.Replace(cachedQuotas, "limit: 1", "limit: 2", 1))
	rig.client.Expect("1", "TRYSPIN", "s")
}

func TestADenialThatRacesReturnedUnitsIsNotKept(t *testing.T) {
	t.Parallel()
	rig := newDenialRig(t, testredis.Server(t))
	taker, giver := rig.client, rig.gate.Dial(t)
	giver.Do("HELLO", "3") // It then shares no link with the taker.

	for subject, meanwhile := range map[string]func(){
		"refunded": func() { giver.Expect("1", "QUOTA.REFUND", "q", "refunded", "r") },
		"reloaded": func() {
			rig.redis.Expect("1", "DEL", "{reloaded}:quota:q")
			rig.reload(t, cachedQuotas)
		},
	} {
		taker.Expect("[1 ...]", "QUOTA.TAKE", "q", subject, "ID", "r")
		trap := rig.relay.HoldReply("{" + subject + "}")
		taker.Send("QUOTA.TAKE", "q", subject)
		trap.Wait()
		meanwhile()
		trap.Release()
		taker.ExpectNext("[0 ...]")
		taker.Expect("[1 ...]", "QUOTA.TAKE", "q", subject)
	}

	// Here the refund is on its way for the whole of the take. The second began when no denials were kept.
	for i, before := range []string{cachedQuotas, regexp.MustCompile(`, cache_denials: \w+`).ReplaceAllString(cachedQuotas, "")} {
		rig.reload(t, before)
		subject := freshID()
		taker.Expect("[1 ...]", "QUOTA.TAKE", "q", subject, "ID", "r")
		trap := rig.relay.HoldRequest("watched")
		giver.Play("WATCH {" + subject + "}:watched => OK\nMULTI => OK\nQUOTA.REFUND q " + subject + " r => QUEUED")
		giver.Send("EXEC")
		testredis.Eventually(t, "the refund to be sent", func() bool { return rig.gate.Metric(t, "atomgate_lane_depth") > 0 })
		if i == 1 {
			rig.reload(t, cachedQuotas)
		}
		taker.Expect("[0 ...]", "QUOTA.TAKE", "q", subject)
		trap.Release()
		giver.ExpectNext("[1]")
		taker.Expect("[1 ...]", "QUOTA.TAKE", "q", subject)
	}
}

func TestNothingIsKeptOfAnUncertainOutcome(t *testing.T) {
	t.Parallel()
	rig := newDenialRig(t, testredis.Server(t))
	rig.client.Expect("[1 ...]", "QUOTA.TAKE", "q", "first")
	rig.relay.CutReply("{unchecked}")
	rig.relay.CutReply("{doubted}:quota:paced")
	// The direct DEL stands for a write that runs after its UNCERTAIN.
	testredis.Play(t, rig.do, `
		QUOTA.TAKE q unchecked PLAN pro => [0 9 0 0 -1]
		QUOTA.TAKE q unchecked PLAN pro => [1 ...]
		QUOTA.TAKE q doubted => [1 ...]
		QUOTA.RESET paced doubted => -UNCERTAIN ...
		QUOTA.TAKE q doubted => [0 ...]
		redis DEL {doubted}:quota:q => 1
		QUOTA.TAKE q doubted => [1 ...]`)
}

func TestARememberedDenialNeedsPermission(t *testing.T) {
	t.Parallel()
	yaml := "quotas: {spins: {limit: 0, window: 1h, cache_denials: 1h}}\nusers:\n"
	for name, rights := range map[string]string{"app": "commands: '@all'", "reader": "commands: [GET]", "tenant": "keys: ['{acme}*']"} {
		yaml += fmt.Sprintf("  - {name: %s, password_sha256: %s, %s}\n", name, passwordHash, rights)
	}
	startGate(t, stores["embedded"](t), yaml).Dial(t).Play(`
		AUTH app secret => OK
		TRYSPIN s => 0
		AUTH reader secret => OK
		TRYSPIN s => -NOPERM ...
		AUTH tenant secret => OK
		TRYSPIN s => -NOPERM ...
		RESET => RESET
		TRYSPIN s => -NOAUTH ...`)
}

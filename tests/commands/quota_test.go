package commands_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestRacersGetALimitAndItsGrants(t *testing.T) {
	aloneOnRealStores(t, func(t *testing.T, url string) {
		gate := startGate(t, url, modelQuotas)
		all := newCrowd(t, gate, startGate(t, url, modelQuotas))
		for name := range algorithms {
			var allowed atomic.Int64
			take := func(i int, do doFunc) {
				args := words("QUOTA.TAKE " + name + " hot MEMBER m ID " + freshID())
				allowed.Add(number(do(args[:5+2*(i%2)]...).Elems[0]))
			}
			all.race(func(i int, do doFunc) {
				account{do: do, name: name, subject: "hot"}.send("GRANT", "2 ID "+strconv.Itoa(i%7))
				take(i, do)
			})
			// A grant may have come after the last take.
			all.race(take)
			if want := planLimits["free"] + 7*2; allowed.Load() != want {
				t.Errorf("%s allowed %d, want %d", name, allowed.Load(), want)
			}
		}
	})
}

func TestASpinAndItsPrizeAreOneStep(t *testing.T) {
	aloneOnRealStores(t, func(t *testing.T, url string) {
		gate := startDeclared(t, url)
		newCrowd(t, gate, startDeclared(t, url)).race(func(i int, do doFunc) {
			do("GAME.SPIN", "p", "10", "ID", strconv.Itoa(i/2))
		})
		gate.Dial(t).Expect(`["5" "50"]`, words("MGET {p}:spins {p}:wallet")...)
	})
}

func TestHoppingBetweenZonesMintsNoDay(t *testing.T) {
	t.Parallel()
	redis := &stoppedClock{Miniredis: miniredis.RunT(t)}
	redis.moveTo(t, "2031-03-01T23:00:00+09:00")
	do := redis.gate(t, "quotas: {spins: {limit: 1, window: day, timezone: caller}}")
	play(t, do, `
		TRYSPIN p TZ Asia/Tokyo => 1
		TRYSPIN p TZ Asia/Shanghai => 0
		PTTL {p}:spins => 3600000
		TRYSPIN stays TZ Asia/Tokyo => 1
		TRYSPIN utc => 1
		PTTL {utc}:spins => 36000000`)
	redis.moveTo(t, "2031-03-02T00:00:00+09:00")
	play(t, do, `
		TRYSPIN p TZ Asia/Shanghai => 1
		PTTL {p}:spins => 90000000
		TRYSPIN stays TZ Asia/Tokyo => 1
		PTTL {stays}:spins => 86400000`)
	redis.moveTo(t, "2031-03-02T00:00:01+08:00")
	play(t, do, "TRYSPIN p TZ Asia/Bangkok => 0")
}

func TestAChangedAlgorithmStartsAfresh(t *testing.T) {
	t.Parallel()
	url := stores["server"](t)
	names := words("fixed sliding bucket")
	for _, name := range names {
		c := startGate(t, url, "quotas: {q: {limit: 1, window: 1h, algorithm: "+name+"}}").Dial(t)
		c.Expect("[1 1 0 ...]", words("QUOTA.TAKE q s ID "+name)...)
		for _, other := range names {
			if other != name {
				c.Expect("0", "QUOTA.REFUND", "q", "s", other)
			}
		}
		c.Expect("[0 1 0 ...]", words("QUOTA.TAKE q s")...)
	}
}

func TestDecisionsAreCountedForTheQuotaThatMadeThem(t *testing.T) {
	t.Parallel()
	gate := startDeclared(t, stores["server"](t))
	play(t, gate.Dial(t).Do, `
		QUOTA.TAKE large $ COST 2 AND small => [1 ...]
		QUOTA.TAKE large $ AND small => [0 ...]
		QUOTA.PEEK large $ AND small => [0 ...]
		QUOTA.TAKE llm $ MEMBER u COST 600 PLAN gold => [1 ...]
		QUOTA.TAKE llm $ MEMBER u COST 600 => [0 ...]
		QUOTA.TAKE llm $ MEMBER u PLAN pro => [1 ...]
		GAME.SPIN $ 1 => [1 1]`)
	for series, want := range map[string]float64{
		`decisions_total{quota="large",result="allowed"}`: 1, `decisions_total{quota="large",result="denied"}`: 0,
		`decisions_total{quota="small",result="denied"}`: 1, `decisions_total{quota="rpm",result="allowed"}`: 2,
		`decisions_total{quota="rpm",result="denied"}`: 0, `decisions_total{quota="tpm",result="denied"}`: 1,
		`decisions_total{quota="trial",result="shadow_denied"}`: 2, `decisions_total{quota="spins",result="allowed"}`: 1,
		`unknown_plans_total{quota="llm"}`: 1,
	} {
		if got := gate.Metric(t, "atomgate_quota_"+series); got != want {
			t.Errorf("%s is %v, want %v", series, got, want)
		}
	}
}

func TestOnUnavailable(t *testing.T) {
	t.Parallel()
	const yaml = `
quotas:
  open: {limit: 5, window: 1h, algorithm: bucket, plans: {pro: 9}, on_unavailable: allow}
  shut: {limit: 3, window: 1h, on_unavailable: deny}
  spins: {limit: 5, window: 1h, on_unavailable: allow}
  strict: {limit: 4, window: 1h}
`
	t.Run("Redis was never reached", func(t *testing.T) {
		gate := testgate.Start(t, testgate.Options{Upstream: "redis://" + testredis.FreeAddr(t), YAML: yaml + "upstream: {timeout: 20ms}"})
		play(t, gate.Dial(t).Do, `
			QUOTA.TAKE open $ PLAN pro ID r => [1 9 0 0 -1]
			QUOTA.PEEK open $ AND strict DETAIL => [1 5 0 0 -1 [["open" 1 5 0 0 -1] ["strict" 1 4 0 0 -1]]]
			QUOTA.TAKE shut $ => [0 3 0 0 -1]
			QUOTA.TAKE strict $ AND open => -UNAVAILABLE ...
			QUOTA.SETTLE open $ r 2 => -UNAVAILABLE ...
			TRYSPIN $ => -UNAVAILABLE ...
			MULTI => OK
			QUOTA.TAKE open $ => -UNAVAILABLE ...`)
		if got := gate.Metric(t, `atomgate_quota_unchecked_total{quota="open",result="allowed"}`); got != 2 {
			t.Errorf("%v unchecked takes were counted", got)
		}
	})
	t.Run("the reply is lost", func(t *testing.T) {
		relay := testredis.NewRelay(t, testredis.Server(t).Addr())
		c := startGate(t, relay.URL(), yaml).Dial(t)
		c.Expect("[1 5 4 ...]", words("QUOTA.TAKE open s")...)
		relay.CutReply("lost-id")
		c.Play(`
			QUOTA.TAKE open s ID lost-id => [1 5 0 0 -1]
			QUOTA.TAKE open s ID lost-id => [1 5 3 ...]
			QUOTA.PEEK open s => [1 5 3 ...]`)
	})
}

func TestATakeNamesOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	var yaml strings.Builder
	yaml.WriteString("quotas:\n")
	for i := range 50 {
		fmt.Fprintf(&yaml, "  q%d: {limit: 5, window: 1h, algorithm: sliding}\n", i)
	}
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("OK", words("ACL SETUSER narrow on >secret ~{s}:quota:q7#* +@all")...)
	startGate(t, "redis://narrow:secret@"+server.Addr(), yaml.String()).Dial(t).Play(`
		QUOTA.TAKE q7 s ID r => [1 5 4 ...]
		QUOTA.SETTLE q7 s r 3 => 2
		QUOTA.TAKE q8 s => -NOPERM ...`)
}

func TestAThrottleCarriesOnFromTheModule(t *testing.T) {
	t.Parallel()
	c := startGate(t, stores["server"](t), "").Dial(t)
	c.Expect("OK", "SET", "k", itoa(time.Now().Add(90*time.Minute).UnixNano()))
	c.Expect("[0 3 0 -1 ...]", words("CL.THROTTLE k 2 1 3600")...)
	c.Expect("[1 3 0 ...]", words("CL.THROTTLE k 2 1 3600")...)
}

func TestOverridesAndGrantsNeedTheirOwnPermission(t *testing.T) {
	t.Parallel()
	yaml := modelQuotas + "users:\n"
	for name, list := range map[string]string{"app": `["@quota", "@write", "QUOTA.*"]`, "billing": "[QUOTA.GRANT]", "admin": `["@all"]`} {
		yaml += fmt.Sprintf("  - {name: %s, password_sha256: %s, commands: %s}\n", name, passwordHash, list)
	}
	play(t, startGate(t, stores["embedded"](t), yaml).Dial(t).Do, `
		AUTH app secret => OK
		QUOTA.INFO fixed $ => [...]
		QUOTA.GRANT fixed $ 1 ID a => -NOPERM ...
		QUOTA.OVERRIDE fixed $ 1 => -NOPERM ...
		AUTH billing secret => OK
		QUOTA.GRANT fixed $ 1 ID a => 1
		AUTH admin secret => OK
		QUOTA.OVERRIDE fixed $ 1 => OK`)
}

func TestATeamsCommandKeepsANameThatWasBuiltInLater(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{
		YAML:  "commands: {QUOTA.SETTLE: {script: mine.lua, keys: [k]}}",
		Files: map[string]string{"mine.lua": "return 'mine'"},
	})
	gate.Dial(t).Expect(`"mine"`, "QUOTA.SETTLE")
	if !strings.Contains(gate.Log(), "commands.QUOTA.SETTLE hides the built-in command") {
		t.Errorf("no warning in:\n%s", gate.Log())
	}
}

func TestAReloadAddsALimitWithoutADeploy(t *testing.T) {
	t.Parallel()
	const parts = "quotas:\n  a: {limit: 9, window: 1h}\n  b: {limit: 1, window: 1h, algorithm: bucket}\n"
	gate := startGate(t, stores["server"](t), parts+"  api: {all: [a]}")
	c := gate.Dial(t)
	c.Expect("[1 9 8 ...]", words("QUOTA.TAKE api s ID before")...)
	testredis.Must(t, os.WriteFile(gate.ConfigFile, []byte(patient+parts+"  api: {all: [a, b]}"), 0o600))
	testredis.Must(t, gate.Reload())
	c.Play(`
		QUOTA.TAKE api s ID before => [1 9 8 ...]
		QUOTA.TAKE api s => [1 1 0 ...]
		QUOTA.SETTLE api s before 4 => 3
		QUOTA.INFO api s => [["a" 9 "default" 5 0 ...] ["b" 1 "default" 1 0 ...]]`)
}

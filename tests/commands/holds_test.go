package commands_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// fence returns that of the contest's oldest holder.
func (c contest) fence() string {
	c.t.Helper()
	return c.admin.Expect(`["0" [[...]]]`, "GATE.HOLDS", "0", "MATCH", c.name).Elems[1].Elems[0].Field("fence").String()
}

// verb returns one of the family's commands.
func (c contest) verb(name string) string {
	prefix, _, _ := strings.Cut(c.acquire, ".")
	return prefix + "." + name
}

// scanHolds returns "<kind> <name> <owner>" for each row of a whole scan, sorted.
func scanHolds(c *testredis.Client, options ...string) string {
	rows := map[string]bool{}
	for cursor := "0"; ; {
		page := c.Expect(`["..." [...]]`, append([]string{"GATE.HOLDS", cursor}, options...)...)
		for _, row := range page.Elems[1].Elems {
			rows[row.Field("kind").Text+" "+row.Field("name").Text+" "+row.Field("owner").Text] = true
		}
		if cursor = page.Elems[0].Text; cursor == "0" {
			return strings.Join(slices.Sorted(maps.Keys(rows)), ",")
		}
	}
}

func TestSeeingAndBreakingHolds(t *testing.T) {
	t.Parallel()
	for store, start := range stores {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			for _, layout := range []string{"{<id>}:lock", "l[0]:<id>"} {
				listsHolds(t, startGate(t, url, "keys: {layout: {lock: '"+layout+"'}}").Dial(t), layout)
			}
			gate := startDeclared(t, url)
			for name, f := range families {
				t.Run(name+"/break", func(t *testing.T) { breaksAHold(newContest(t, f, gate), gate, name) })
				t.Run(name+"/renewal", func(t *testing.T) { countsLostRenewals(newContest(t, f, gate), gate) })
			}
		})
	}
}

func listsHolds(t *testing.T, c *testredis.Client, layout string) {
	c.Play(`
		LOCK.ACQUIRE report secret 1h OWNER "web 7\n\x00" => <lock>
		LOCK.ACQUIRE report secret 1h => <lock>
		SEM.ACQUIRE report secret 2h MAX 9 OWNER first => <a>
		SEM.ACQUIRE report other 1h MAX 9 COST 2 => <b>
		SEM.ACQUIRE report secret 2h MAX 9 => <a>
		ONCE.BEGIN report secret 1h OWNER cron => ["run" <run>]
		GATE.HOLDS 0 MATCH report => ["0" [["kind" "lock" "name" "report" "fence" <lock> "owner" "web 7\n\x00" "held_ms" ... "ttl_ms" ~1h "waiting" 0] ` +
		`[..."fence" <a> "owner" "first" ... ~2h "waiting" 0] [..."fence" <b> "owner" "" ...] ["kind" "once" ..."fence" <run> "owner" "cron" ...]]]
		LOCK.ACQUIRE report secret 1h OWNER moved => <lock>
		ONCE.BEGIN paid t 1h OWNER gone => ["run" <paid>]
		ONCE.DONE paid t 1h => 1
		ONCE.BEGIN retried t 1h OWNER gone => ["run" <first>]
		ONCE.ABORT retried t => 1
		ONCE.BEGIN retried t 1h => ["run" <second>]
		LOCK.ACQUIRE a#sem t 1h => <odd>
		LOCK.ACQUIRE old t 1h OWNER gone => <old>
		SET ` + strings.Replace(layout, "<id>", "old", 1) + ` foreign => OK
		HSET ` + strings.Replace(layout, "<id>", "hash", 1) + ` a b => 1
		GATE.HOLDS 0 MATCH old => ["0" [[..."fence" 0 "owner" "" "held_ms" -1 "ttl_ms" -1 "waiting" 0]]]
		GATE.HOLDS 0 MATCH {x} => ["0" []]
		GATE.HOLDS report => -ERR invalid cursor...
		GATE.HOLDS 0 COUNT 0 => -ERR COUNT ...
		GATE.HOLDS 0 MATCH => -ERR the syntax is ...`)
	const reports = "lock report moved,once report cron,semaphore report ,semaphore report first"
	for options, want := range map[string]string{
		"COUNT 3":        "lock a#sem ,lock old ,lock report moved,once report cron,once retried ,semaphore report ,semaphore report first",
		"MATCH rep*":     reports,
		"MATCH ?e[o-p]*": reports,
		"MATCH *lock*":   "",
	} {
		if got := scanHolds(c, words(options)...); got != want {
			t.Errorf("%s with %s lists %q, want %q", layout, options, got, want)
		}
	}
}

func breaksAHold(c contest, gate *testgate.Gate, kind string) {
	waiter := c.wait(gate.Addr(), "next")
	row := c.admin.Expect(`["0" [["kind" "`+kind+`" ... "waiting" 1]]]`, "GATE.HOLDS", "0", "MATCH", c.name).Elems[1].Elems[0]
	if held, _ := row.Field("held_ms").Int(); held < 0 || held > 600_000 {
		c.t.Errorf("a new hold has been held for %d ms", held)
	}
	fence := c.fence()
	c.admin.Expect("OK", "CLIENT", "SETNAME", "oncall")
	c.admin.Expect("0", c.verb("BREAK"), c.name, "17")
	c.admin.Expect("1", c.verb("BREAK"), c.name, fence)
	waiter.ExpectNext(c.won)
	c.admin.Expect("0", c.verb("BREAK"), c.name, fence)
	c.admin.Expect("0", c.verb("EXTEND"), c.name, "holder", "1h")
	c.admin.Expect("0", c.typed(c.release, "holder")...)
	c.admin.Expect("0", "ONCE.DONE", c.name, "holder", "1h")
	c.admin.Expect("-NOTHELD ...", "TEAM.SAVE", c.name, "yes", "holder")
	later := c.fence()
	inMulti(c.admin)(c.verb("BREAK"), c.name, later)
	c.admin.Expect("0", "ONCE.DONE", c.name, "next", "1h")
	c.admin.Expect(`["0" []]`, "GATE.HOLDS", "0", "MATCH", c.name)
	for broken, lines := range map[string]int{"17": 0, fence: 1, later: 1} {
		line := `msg="a hold was broken" command=` + c.verb("BREAK") + " name=" + c.name + " fence=" + broken + ` db=0 user="" client=127.0.0.1:`
		if log := gate.Log(); strings.Count(log, line) != lines || !strings.Contains(log, "client_name=oncall") {
			c.t.Errorf("want %d of %s in:\n%s", lines, line, log)
		}
	}
}

func countsLostRenewals(c contest, gate *testgate.Gate) {
	c.free("holder")
	ends := func(cause string, end func(fence string)) {
		c.t.Helper()
		before := gate.Metric(c.t, "atomgate_locks_lost_total")
		c.admin.Expect(c.won, c.typed(c.acquire+" RENEW 1h", "job")...)
		fence := c.fence()
		end(fence)
		testredis.Eventually(c.t, "the renewal to stop", func() bool { return gate.Metric(c.t, "atomgate_renewals") == 0 })
		counted := gate.Metric(c.t, "atomgate_locks_lost_total") - before
		logged := strings.Count(gate.Log(), "fence="+fence+` db=0 cause="`+cause)
		if want := min(len(cause), 1); int(counted) != want || logged != want {
			c.t.Errorf("%q was counted %v times, and logged %d times:\n%s", cause, counted, logged, gate.Log())
		}
	}
	succeeded := func() {
		c.admin.Expect(c.won, c.typed(c.acquire, "next")...)
		c.free("next")
	}
	ends("", func(string) { c.free("job") })
	ends("", func(string) {
		c.free("job")
		succeeded()
	})
	ends("it was broken", func(fence string) {
		c.admin.Expect("1", c.verb("BREAK"), c.name, fence)
		succeeded()
	})
	ends("it is gone", func(string) { c.admin.Expect("1", "DEL", c.typed(c.key, "")[0]) })
}

func TestWhoMaySeeAndBreakHolds(t *testing.T) {
	t.Parallel()
	user := func(name, rest string) string {
		return "  - {name: " + name + ", password_sha256: " + passwordHash + ", " + rest + "}\n"
	}
	gate := startGate(t, stores["embedded"](t), "users:\n"+user("root", "commands: '@all'")+user("tenant", "keys: ['{acme:*']")+
		user("app", `commands: ["@lock", "@semaphore", "@once", "@write", "@admin", "*"]`)+user("ops", "commands: [GATE.HOLDS, LOCK.BREAK]"))
	c := gate.Dial(t)
	c.Play(`
		AUTH app secret => OK
		LOCK.ACQUIRE acme:job t 1h => <mine>
		SEM.ACQUIRE zeta:job t 1h MAX 1 => <theirs>
		GATE.HOLDS 0 => -NOPERM ...
		LOCK.BREAK acme:job 1 => -NOPERM ...
		SEM.BREAK acme:job 1 => -NOPERM ...
		ONCE.BREAK acme:job 1 => -NOPERM ...
		AUTH root secret => OK
		GATE.HOLDS 0 => ["0" [[..."acme:job"...] [..."zeta:job"...]]]
		AUTH tenant secret => OK
		GATE.HOLDS 0 MATCH zeta:job => ["0" []]
		SEM.BREAK zeta:job 1 => -NOPERM ...
		SEM.BREAK acme:job 1 => 0`)
	if got := scanHolds(c); got != "lock acme:job " {
		t.Errorf("a limited user sees %q", got)
	}
	c.Expect("OK", "AUTH", "ops", "secret")
	c.Expect("1", "LOCK.BREAK", "acme:job", contest{t: t, name: "acme:job", admin: c}.fence())
	if !strings.Contains(gate.Log(), "user=ops") {
		t.Errorf("the log does not say who broke it:\n%s", gate.Log())
	}
}

func TestAConfigKeepsTheNameOfABreak(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{
		YAML:  "commands: {LOCK.BREAK: {script: mine.lua, args: [{name: id, type: id}], keys: ['{<id>}:mine']}}",
		Files: map[string]string{"mine.lua": "return 'mine'"},
	})
	gate.Dial(t).Expect(`"mine"`, "LOCK.BREAK", "a")
	if !strings.Contains(gate.Log(), "commands.LOCK.BREAK hides the built-in") {
		t.Errorf("no warning in:\n%s", gate.Log())
	}
}

package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

type finding struct {
	rule, command, keys, who string
	count                    int
	fix                      string
}

func report(c *testredis.Client) []finding {
	var all []finding
	for _, row := range c.Do("GATE.REPORT").Elems {
		count, _ := row.Field("count").Int()
		all = append(all, finding{
			row.Field("rule").Text, row.Field("command").Text, row.Field("keys").Text, row.Field("who").Text, int(count), row.Field("fix").Text,
		})
	}
	return all
}

// run sends commands one at a time, as code that acts on each reply does.
func run(t *testing.T, c *testredis.Client, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if err := c.Do(strings.Fields(command)...).Err(); err != nil {
			t.Fatalf("%s: %v", command, err)
		}
	}
}

func TestAuditNamesTheThreeRaces(t *testing.T) {
	t.Parallel()
	eachUpstream(t, func(t *testing.T, url string, _ bool) {
		g := testgate.Start(t, testgate.Options{Upstream: url, YAML: patient, Audit: true})
		c := g.Dial(t)
		run(t, c, "CLIENT SETNAME game")
		for used := range 5 {
			run(t, c, "GET spins:asha", fmt.Sprintf("SET spins:asha %d EX 86400", used+1))
		}
		for score := range 4 {
			run(t, c, "GET board:chess", fmt.Sprintf(`SET board:chess {"asha":%d}`, score))
		}
		run(t, c, "SET lock:report t NX PX 30000", "GET lock:report", "DEL lock:report", "SET lock:report t NX PX 30000")
		run(t, g.Dial(t), "CLIENT SETNAME game", "DEL lock:report")

		const rule = "read_modify_write"
		want := []finding{
			{rule, "SET", "spins:*", "game", 4, "use TRYSPIN <id> or QUOTA.TAKE for a limit, or COUNTER.INCR spins:<id> for a count"},
			{rule, "SET", "board:*", "game", 3, "use BOARD.ADD board:<id> member score for a leaderboard, or else HSET, or WATCH and MULTI"},
			{rule, "DEL", "lock:*", "game", 2, "use LOCK.ACQUIRE lock:<id> token ttl and LOCK.RELEASE lock:<id> token"},
		}
		if got := report(c); !slices.Equal(got, want) {
			t.Errorf("the report is\n%+v, want\n%+v", got, want)
		}
		if n := violations(t, g, rule, "warn"); n != 9 {
			t.Errorf("%d violations are counted, want 9", n)
		}
		if n := strings.Count(g.Log(), "new policy finding"); n != len(want) {
			t.Errorf("%d findings are logged, want each once", n)
		}
		run(t, c, "HELLO 3")
		c.Expect(`[{"rule": "read_modify_write", "command": "SET", "keys": "spins:*", "who": "game", "count": 4, "fix": ...} ...]`, "GATE.REPORT")
	})
}

func TestSoundCodeIsNotReported(t *testing.T) {
	t.Parallel()
	url := testredis.Server(t).URL()
	for name, commands := range map[string][]string{
		"cache fill":             {"GET page:1", "SET page:1 html EX 60", "GET page:1", "GET page:1"},
		"refill after an expiry": {"SET page:2 a", "GET page:2", "PEXPIREAT page:2 1", "GET page:2", "SET page:2 b"},
		"fill with NX":           {"GET page:3", "SET page:3 a NX EX 60", "DEL page:3"},
		"WATCH":                  {"SET n 1", "WATCH n", "GET n", "MULTI", "SET n 2", "EXEC"},
		"another key":            {"SET from 1", "GET from", "SET to 1"},
		"a counter in MULTI":     {"MULTI", "INCR c", "EXPIRE c 60", "EXEC", "MULTI", "INCR c", "EXPIRE c 60", "EXEC"},
		"another field":          {"HSET h a 1", "HGET h a", "HSET h b 2"},
		"ZADD with GT":           {"ZSCORE z m", "ZADD z GT 1 m"},
		"a long-lived key":       {"SET week:1 a NX EX 604800", "DEL week:1", "SET week:2 a PXAT 99999999999999 NX", "DEL week:2"},
		"a rewritten key":        {"SET draft a NX EX 60", "SET draft b EX 60", "DEL draft"},
		"a count of attempts":    {"SET tries 0 NX EX 60", "INCR tries", "DEL tries"},
		"polling a held lock":    {"SET held t PX 30000", "GET held", "SET held u NX PX 30000"},
	} {
		t.Run(name, func(t *testing.T) {
			c := testgate.Start(t, testgate.Options{Upstream: url, YAML: patient, Audit: true}).Dial(t)
			run(t, c, commands...)
			c.Expect("[]", "GATE.REPORT")
		})
	}
}

func TestReadModifyWriteCanBeOff(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]int{"off": 0, "warn": 1} {
		c := testgate.Start(t, testgate.Options{YAML: "policy: {read_modify_write: " + mode + "}"}).Dial(t)
		run(t, c, "SET n 1", "GET n", "SET n 2")
		if got := report(c); len(got) != want {
			t.Errorf("%s gave %+v", mode, got)
		}
	}
}

func TestRacyPatternsAreFound(t *testing.T) {
	t.Parallel()
	url := testredis.Server(t).URL()
	for name, test := range map[string]struct{ setup, read, write, fix string }{
		"GET then INCR":    {"SET a:1 4", "GET a:1", "INCR a:1", "QUOTA.TAKE"},
		"INCR then EXPIRE": {"PING", "INCR b:1", "EXPIRE b:1 60", "COUNTER.INCR b:<id> TTL"},
		"EXISTS then SET":  {"PING", "EXISTS c:1", "SET c:1 mine", "SET with NX"},
		"HGET then HSET":   {"HSET d:1 n 4", "HGET d:1 n", "HSET d:1 other 1 n 5", "HINCRBY"},
		"ZSCORE then ZADD": {"PING", "ZSCORE e:1 asha", "ZADD e:1 CH 5 asha", "BOARD.ADD e:<id>"},
		"GET then SET":     {"SET f:1 4", "GET f:1", "SET f:1 5", "TRYSPIN"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, pooled := range []bool{false, true} {
				g := testgate.Start(t, testgate.Options{Upstream: url, YAML: patient, Audit: true})
				reader, writer := g.Dial(t), g.Dial(t)
				if !pooled {
					writer = reader
				}
				direct := testredis.Dial(t, strings.TrimPrefix(url, "redis://"))
				// Another connection's read counts for a second, which a stalled machine may miss.
				testredis.Eventually(t, "the finding", func() bool {
					run(t, direct, "FLUSHALL", test.setup)
					run(t, reader, test.read)
					run(t, writer, test.write)
					return len(report(reader)) > 0
				})
				if got := report(reader); len(got) != 1 || !strings.Contains(got[0].fix, test.fix) {
					t.Errorf("got %+v, want a fix with %s", got, test.fix)
				}
			}
		})
	}
}

func TestASessionIsNeitherShownNorTakenForARace(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{YAML: "keys: {allow: 'none:*'}", Audit: true})
	c := g.Dial(t)
	for range 5 {
		run(t, c, "GET sess:secretwithoutdigits", `SETEX sess:secretwithoutdigits 60 {"user":7}`)
	}
	run(t, c, "SET n:1 1", "GET n:1", "SET n:1 2", "SETNX sess:secretwithoutdigits x", "DEL {secretwithoutdigits}:lock", "KEYS secretwithoutdigits",
		"MSET a 1 sess:secretwithoutdigits 2")
	var races []string
	for _, f := range report(c) {
		if f.rule == "read_modify_write" {
			races = append(races, f.keys+" "+f.fix)
		}
	}
	if len(races) != 2 || !strings.HasPrefix(races[0], "n:*") || !strings.HasPrefix(races[1], "sess:* if two requests") {
		t.Errorf("the races are %q", races)
	}
	_, page := g.Get(t, "/")
	if all := g.Log() + c.Do("GATE.REPORT").String() + page; strings.Contains(all, "secret") {
		t.Errorf("a key is shown in:\n%s", all)
	}
}

func TestOnlyAKeyThatIsUsedLikeALockIsARace(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{})
	c, other := g.Dial(t), g.Dial(t)
	const pickle = "\x80\x05}\x94."
	run(t, other, "CLIENT SETNAME other")
	run(t, c, "EXISTS django:1", "SET django:1 "+pickle+" NX EX 1800", "GET django:1", "DEL django:1")
	run(t, c, `SET json:1 {"user":7} NX EX 1800`, "GET json:1", "DEL json:1")
	run(t, c, "SET twice:1 text NX EX 1800", "GET twice:1", "GET twice:1", "DEL twice:1")
	run(t, c, "SET elsewhere:1 text NX EX 1800")
	run(t, other, "GET elsewhere:1")
	run(t, c, "DEL elsewhere:1")

	run(t, c, "SET hourly:1 token NX EX 3600", "DEL hourly:1")
	run(t, c, "SET compared:1 token NX PX 30000", "GET compared:1", "DEL compared:1")
	run(t, c, "SET contended:1 token NX PX 30000", "SET contended:1 rival NX PX 30000", "DEL contended:1")
	var locks []string
	pooled := g.Dial(t)
	// Another connection's read counts for a second, which a stalled machine may miss.
	testredis.Eventually(t, "the lock that a pool releases", func() bool {
		run(t, c, "SET pooled:1 token NX PX 30000", "GET pooled:1")
		run(t, pooled, "DEL pooled:1")
		locks = nil
		for _, row := range c.Do("GATE.REPORT").Elems {
			if row.Field("level").Text == "race" || strings.Contains(row.Field("fix").Text, "LOCK") {
				locks = append(locks, row.Field("keys").Text)
			}
		}
		return slices.Contains(locks, "pooled:*")
	})
	if want := []string{"compared:*", "contended:*", "hourly:*", "pooled:*"}; !slices.Equal(locks, want) {
		t.Errorf("the locks are %q, want %q", locks, want)
	}
}

func TestTwoLocksGetTwoNames(t *testing.T) {
	t.Parallel()
	c := testgate.Start(t, testgate.Options{YAML: "policy: {lock_without_ttl: deny}"}).Dial(t)
	c.Play(`
		SETNX order-lock:42 a => -POLICY ...use LOCK.ACQUIRE order-lock:42 token 30s
		SETNX invoice-lock:42 b => -POLICY ...use LOCK.ACQUIRE invoice-lock:42 token 30s
		GATE.REPORT => [..."use LOCK.ACQUIRE invoice-lock:<id> token 30s"..."use LOCK.ACQUIRE order-lock:<id> token 30s"...]`)
}

func TestClientsNamesAreShaped(t *testing.T) {
	c := testgate.Start(t, testgate.Options{}).Dial(t)
	run(t, c, "CLIENT SETINFO LIB-NAME redis-py(django_v5.1)", "SETNX k:1 v")
	for i := range 1005 {
		uuid := fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(i)*2654435761, i)
		run(t, c, "CLIENT SETNAME "+uuid, "SETNX k:1 v", "CLIENT SETNAME worker-"+uuid, "SETNX k:1 v")
	}
	if got := report(c); len(got) != 2 || got[0].who != "redis-py" || got[1].who != "worker-*" {
		t.Errorf("got %.400s", fmt.Sprint(got))
	}
}

func TestWhatOnlyAnAuditOrAClusterWouldShow(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + "policy: {inline_limit: deny, audit: true}"})
	c := g.Dial(t)
	c.Play(`
		CLIENT MAINT_NOTIFICATIONS on => -ERR ...
		CLUSTER INFO => -ERR ...
		NOSUCH => -ERR ...
		EVAL "return redis.call('get', KEYS[1]) or redis.call('publish', 'c', '')" 1 k => 0
		SELECT 0 => OK
		GATE.REPORT => []
		MONITOR => -ERR ...
		SELECT 1 => OK
		EVAL "return redis.call('get', 'hidden')" 0 => nil
		CL.THROTTLE k 1 1 1 => [0 ...]
		SETNX k2 v => 1
		INFO atomgate => "...would_refuse:0..."
		MSET a 1 b 2 => OK
		INFO atomgate => "...would_refuse:1..."`)
	var got []string
	for _, row := range c.Do("GATE.REPORT").Elems {
		got = append(got, row.Field("level").Text+" "+row.Field("rule").Text+" "+row.Field("command").Text)
	}
	want := []string{
		"would_refuse cross_slot MSET", "unsupported unsupported MONITOR", "warning inline_limit CL.THROTTLE", "warning lock_without_ttl SETNX",
		"warning one_server EVAL", "note one_server SELECT",
	}
	if !slices.Equal(got, want) || g.Metric(t, "atomgate_policy_would_refuse_total") != 1 {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReportIsBounded(t *testing.T) {
	const kinds, kept = 1500, 1000
	c := testgate.Start(t, testgate.Options{YAML: "keys: {allow: 'none:*'}"}).Dial(t)
	for i := range kinds {
		c.Expect("-POLICY ...", "GET", fmt.Sprintf("%c%c%c:%s", 'g'+i%20, 'g'+i/20%20, 'g'+i/400, strings.Repeat("x", 2000)))
	}
	got := report(c)
	if len(got) != kept+1 || got[0].keys != "(more)" || got[0].count != kinds-kept {
		t.Fatalf("%d findings, the first %+v", len(got), got[0])
	}
	for _, f := range got {
		if len(f.keys)+len(f.fix) > 500 {
			t.Fatalf("a finding grows with its key: %+v", f)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{YAML: "policy: {lock_without_ttl: deny}"})
	c := g.Dial(t)
	var shown []string
	for _, id := range []string{"jürgen", "玩家", "a b", "a\r\n+OK", "\x00\xff\x1b[2J", "<script>", "; give ", strings.Repeat("玩", 100)} {
		shown = append(shown,
			c.Expect("-POLICY lock_without_ttl: ...", "SETNX", id+":"+id, "t").Text,
			c.Expect("-POLICY managed_key: ...", "DEL", "{"+id+"}:lock").Text,
			c.Expect("-CROSSSLOT ...", "MSET", "other", "v", id, "v").Text)
	}
	for _, f := range report(c) {
		shown = append(shown, f.keys, f.fix)
		if f.rule == "cross_slot" && !strings.HasPrefix(f.fix, "give the keys one hash tag") {
			t.Errorf("the fix is %q", f.fix)
		}
	}
	all := strings.Join(slices.Concat(shown, strings.Split(g.Log(), "\n")), " ")
	if !utf8.ValidString(all) || strings.ContainsFunc(all, unicode.IsControl) || !strings.Contains(all, "LOCK.ACQUIRE jürgen") {
		t.Errorf("not plain text: %q", all)
	}
	if _, page := g.Get(t, "/"); strings.Contains(page, "<script>") || !strings.Contains(page, "玩家") {
		t.Errorf("the status page is:\n%s", page)
	}
}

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
			{rule, "SET", "spins:*", "game", 4, "use TRYSPIN asha or QUOTA.TAKE for a limit, or COUNTER.INCR asha for a count"},
			{rule, "SET", "board:*", "game", 3, "use BOARD.ADD chess member score for a leaderboard, or else HSET, or WATCH and MULTI"},
			{rule, "DEL", "lock:*", "game", 2, "use LOCK.ACQUIRE report token ttl and LOCK.RELEASE report token"},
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
	url := testredis.Server(t).URL()
	for name, commands := range map[string][]string{
		"cache fill":             {"GET page:1", "SET page:1 html EX 60", "GET page:1", "GET page:1"},
		"refill after an expiry": {"SET page:2 a", "GET page:2", "PEXPIREAT page:2 1", "GET page:2", "SET page:2 b"},
		"fill with NX":           {"GET page:3", "SET page:3 a NX EX 60", "DEL page:3"},
		"WATCH":                  {"SET n 1", "WATCH n", "GET n", "MULTI", "SET n 2", "EXEC"},
		"another key":            {"SET from 1", "GET from", "SET to 1"},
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
	for mode, want := range map[string]int{"off": 0, "warn": 1} {
		c := testgate.Start(t, testgate.Options{YAML: "policy: {read_modify_write: " + mode + "}"}).Dial(t)
		run(t, c, "SET n 1", "GET n", "SET n 2")
		if got := report(c); len(got) != want {
			t.Errorf("%s gave %+v", mode, got)
		}
	}
}

func TestKeyShapes(t *testing.T) {
	for key, want := range map[string]string{
		"spins:asha": "spins:*", "{asha}:cart": "{*}:cart", "app:{7}:order:1234": "app:{*}:order:*", "user1234": "user*", "plain": "plain",
	} {
		c := testgate.Start(t, testgate.Options{}).Dial(t)
		run(t, c, "SETNX "+key+" v")
		if got := report(c); len(got) != 1 || got[0].keys != want {
			t.Errorf("%s gave %+v, want the shape %s", key, got, want)
		}
	}
}

func TestReportIsBounded(t *testing.T) {
	const kinds, kept = 1500, 1000
	c := testgate.Start(t, testgate.Options{YAML: "keys: {allow: 'none:*'}"}).Dial(t)
	for i := range kinds {
		c.Expect("-POLICY ...", "GET", fmt.Sprintf("app%d:%s", i, strings.Repeat("x", 2000)))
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
		if f.rule == "cross_slot" && !strings.HasPrefix(f.fix, "give them one hash tag") {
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

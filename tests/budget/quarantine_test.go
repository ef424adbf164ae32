package budget

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	// some rounds of burn overrun the budget of strict on any machine.
	some   = "20000"
	strict = "budget: {limit: 1us, action: quarantine, strikes: 2, cooldown: 1h}\n"
)

func custom(name, budget string) string {
	return "  " + name + ": {script: burn.lua, keys: [k], args: [{name: rounds, type: int}], budget: " + budget + "}\n"
}

// account returns a script's row of GATE.SCRIPTS.
func account(t *testing.T, c *testredis.Client, script string) testredis.Reply {
	t.Helper()
	rows := c.Do("GATE.SCRIPTS")
	for _, row := range rows.Elems {
		if row.Field("script").Text == script {
			return row
		}
	}
	t.Fatalf("%s is not in %s", script, rows)
	return rows
}

func expectAccount(t *testing.T, c *testredis.Client, script, origin string, calls, overruns int, state string) {
	t.Helper()
	want := fmt.Sprintf(`["script" %q "origin" %q "calls" %d "mean_us" ... "worst_us" ... "budget_us" ... "overruns" %d "state" %q ...]`, script, origin, calls, overruns, state)
	if row := account(t, c, script); !row.Matches(want) {
		t.Errorf("got %s, want %s", row, want)
	}
}

func repeat(c *testredis.Client, times int, want string, args ...string) {
	for range times {
		c.Expect(want, args...)
	}
}

func TestQuarantine(t *testing.T) {
	tests := map[string]func(*testing.T, string){
		"by user and script": testByUserAndScript, "built-ins and action log": testNeverRefused,
		"a command's own budget": testOwnBudget, "transactions": testTransactions, "cooldown": testCooldown,
		"shared transactions": testSharedTransactions,
	}
	for kind, url := range map[string]string{"single": testredis.Server(t).URL(), "cluster": testredis.Cluster(t, launch.ClusterOptions{}).URL()} {
		for name, test := range tests {
			t.Run(kind+"/"+name, func(t *testing.T) { test(t, url) })
		}
	}
}

func testByUserAndScript(t *testing.T, url string) {
	g := start(t, url, strict+fmt.Sprintf("users: [{name: a, password_sha256: &pw '%x'}, {name: b, password_sha256: *pw}]", sha256.Sum256([]byte("pw"))))
	as := func(user string) *testredis.Client {
		c := g.Dial(t)
		c.Expect("OK", "AUTH", user, "pw")
		return c
	}
	c := as("a")
	c.Expect("1", "EVAL", burn, "1", "k", some)
	c.Expect("1", "EVALSHA", strings.ToUpper(burnSHA), "1", "k", some)
	c.Expect("-BUDGET script "+burnSHA+" ... quarantined for another ...", "EVAL", burn, "1", "k", some)
	as("a").Expect("-BUDGET ...", "EVALSHA", burnSHA, "1", "k", some)
	expectAccount(t, c, burnSHA, "client", 2, 2, "quarantined")
	if n := g.Metric(t, `atomgate_budget_exceeded_total{script="(client)"}`); n != 2 || !strings.Contains(g.Log(), "script quarantined") {
		t.Errorf("%v overruns are counted, and the log is:\n%s", n, g.Log())
	}
	c.Expect("2", "EVAL", "return 2", "0")
	as("b").Expect("1", "EVAL", burn, "1", "k", some)
	repeat(c, 3, "-NOSCRIPT ...", "EVALSHA", strings.Repeat("0", 40), "0")
}

func testNeverRefused(t *testing.T, url string) {
	c := start(t, url, strings.Replace(strict, "1us", "1ns", 1)).Dial(t)
	for range 5 {
		c.Int("LOCK.ACQUIRE", "l", "t", "1h")
		c.Expect("1", "LOCK.RELEASE", "l", "t")
	}
	expectAccount(t, c, "LOCK.RELEASE", "builtin", 5, 5, "ok")

	c = start(t, url, "budget: {limit: 1us}").Dial(t)
	repeat(c, 5, "1", "EVAL", burn, "0", some)
	expectAccount(t, c, burnSHA, "client", 5, 5, "ok")
	if row := account(t, c, burnSHA); number(t, row.Field("mean_us")) < 1 || number(t, row.Field("worst_us")) < number(t, row.Field("mean_us")) {
		t.Errorf("the times are %s", row)
	}
}

func testOwnBudget(t *testing.T, url string) {
	g := start(t, url, strings.Replace(strict, "1us", "1h", 1)+"commands:\n"+custom("TIGHT", "1us"))
	c := g.Dial(t)
	repeat(c, 2, "1", "TIGHT", some)
	c.Expect("-BUDGET script TIGHT ...", "TIGHT", some)
	expectAccount(t, c, "TIGHT", "custom", 2, 2, "quarantined")
	c.Expect(`[[1 ... ["TIGHT" "`+some+`"] ...]`, "SLOWLOG", "GET")
	if n := g.Metric(t, `atomgate_budget_exceeded_total{script="TIGHT"}`); n != 2 {
		t.Errorf("%v overruns are counted", n)
	}

	c = start(t, url, strict+"commands:\n"+custom("LOOSE", "1h")).Dial(t)
	repeat(c, 3, "1", "LOOSE", some)
	c.Expect(`[[... "budget_us" 3600000000 "overruns" 0 "state" "ok" ...]]`, "GATE.SCRIPTS")
}

func testTransactions(t *testing.T, url string) {
	c := start(t, url, strict).Dial(t)
	for range 2 {
		c.Expect("OK", "MULTI")
		c.Expect("QUEUED", "EVAL", burn, "1", "k", some)
		c.Expect("[1]", "EXEC")
	}
	c.Expect("OK", "MULTI")
	c.Expect("QUEUED", "SET", "k", "v")
	c.Expect("-BUDGET ...", "EVAL", burn, "1", "k", some)
	c.Expect("-EXECABORT ...", "EXEC")
	c.Expect("nil", "GET", "k")
}

func testSharedTransactions(t *testing.T, url string) {
	yaml := strict + "commands:\n" + custom("LOOSE", "1h")
	c := start(t, url, yaml).Dial(t)
	for range 2 {
		c.Expect("OK", "MULTI")
		c.Expect("QUEUED", "GET", "k")
		repeat(c, 2, "QUEUED", "EVAL", burn, "1", "k", some)
		c.Expect("QUEUED", "EVALSHA", strings.Repeat("0", 40), "0")
		c.Expect("[nil 1 1 -NOSCRIPT ...]", "EXEC")
	}
	c.Expect(`[[... ["EXEC" "GET" "EVAL" "EVAL" "EVALSHA"] ...]]`, "SLOWLOG", "GET", "1")
	expectAccount(t, c, "EXEC", "builtin", 2, 2, "ok")
	expectAccount(t, c, burnSHA, "client", 4, 2, "quarantined")
	c.Expect("-BUDGET ...", "EVAL", burn, "1", "k", some)
	c.Expect("-NOSCRIPT ...", "EVALSHA", strings.Repeat("0", 40), "0")

	// A script that is allowed to be slow brings no strikes on its neighbour.
	c = start(t, url, yaml).Dial(t)
	c.Expect("OK", "MULTI")
	c.Expect("QUEUED", "LOOSE", some)
	c.Expect("QUEUED", "EVAL", burn, "0", "1")
	c.Expect("[1 1]", "EXEC")
	expectAccount(t, c, burnSHA, "client", 1, 0, "ok")
}

func testCooldown(t *testing.T, url string) {
	g := start(t, url, strings.Replace(strict, "1h", "200ms", 1))
	c := g.Dial(t)
	for _, want := range []string{"-BUDGET ...", "1", "-BUDGET ..."} {
		testredis.Eventually(t, "the reply "+want, func() bool { return c.Do("EVAL", burn, "0", some).Matches(want) })
	}
}

func TestOnlyOverrunsInARowPunish(t *testing.T) {
	g := start(t, testredis.Server(t).URL(), strict)
	c := g.Dial(t)
	// The budget changes instead of the script, since no script is sure to be quick.
	callUnder := func(limit, want string) {
		t.Helper()
		testredis.Must(t, os.WriteFile(g.ConfigFile, []byte("upstream: {timeout: 60s}\n"+strings.Replace(strict, "1us", limit, 1)), 0o600))
		testredis.Must(t, g.Reload())
		c.Expect(want, "EVAL", burn, "0", some)
	}
	for _, limit := range []string{"1us", "1h", "1us", "1h", "1us", "1us"} {
		callUnder(limit, "1")
	}
	callUnder("1h", "-BUDGET ...")
}

func TestFunctions(t *testing.T) {
	c := start(t, testredis.Server(t).URL(), strict).Dial(t)
	if c.Do("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('burn', function(_, ARGV) "+burn+" end)").Matches("-ERR unknown command ...") {
		t.Skip("functions came with Redis 7")
	}
	repeat(c, 2, "1", "FCALL", "burn", "0", some)
	c.Expect("-BUDGET script function:burn ...", "FCALL", "burn", "0", some)
}

func TestScriptListIsBounded(t *testing.T) {
	c := start(t, testredis.Server(t).URL(), "budget: {limit: 1h}").Dial(t)
	for i := range 1100 {
		c.Expect(fmt.Sprint(i), "EVAL", fmt.Sprint("return ", i), "0")
	}
	rows := c.Do("GATE.SCRIPTS").Elems
	if len(rows) != 1000 {
		t.Errorf("%d scripts are listed, want 1000", len(rows))
	}
	for i := 1; i < len(rows); i++ {
		if number(t, rows[i].Field("worst_us")) > number(t, rows[i-1].Field("worst_us")) {
			t.Fatal("the worst script is not first")
		}
	}
}

func TestEmbeddedStoreIsTimed(t *testing.T) {
	c := testgate.Start(t, testgate.Options{YAML: "budget: {limit: 1ns}"}).Dial(t)
	c.Expect("1", "TRYSPIN", "p")
	c.Expect(`[[0 ... ["TRYSPIN" "p"] ...]]`, "SLOWLOG", "GET")
}

package operations

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// markup would add an element and run a script, if it were not escaped. It has no digit, space or colon, which reports hide or refuse.
const markup = `</code><script>document.title='ran'</script><b/id=injected>`

func busyGate(t *testing.T) (*testgate.Gate, *launch.Server) {
	redis := testredis.Server(t)
	gate := startWithSlowCommand(t, redis.URL(), "budget: {action: quarantine, strikes: 2, cooldown: 1h}")
	client := gate.Dial(t)
	client.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
	client.Expect("OK", "CLIENT", "SETNAME", markup)
	for _, id := range []string{markup, "jürgen", "玩家", "a b", "nul\x00\r\n\xff"} {
		client.Expect("1", "TRYSPIN", id)
	}
	client.Expect("1", "SETNX", markup, "v")
	client.Expect("1", "SLOW", "asha", "5")
	client.Expect("1", "SLOW", "asha", "5")
	client.Expect("-BUDGET ...", "SLOW", "asha", "5")
	return gate, redis
}

// section returns the text of one part of the page, with single spaces between its cells.
func section(page, id string) string {
	_, rest, _ := strings.Cut(page, `<section id="`+id+`">`)
	inner, _, _ := strings.Cut(rest, "</section>")
	return html.UnescapeString(strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(inner, " ")), " "))
}

// awaitPage returns the page once a section matches a pattern. On a loaded machine, a view may have to do without Redis's answer.
func awaitPage(t *testing.T, gate *testgate.Gate, id, pattern string) (page string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("%s is: %s", id, section(page, id))
		}
	}()
	testredis.Eventually(t, id+" to match "+pattern, func() bool {
		_, page = gate.Get(t, "/")
		return regexp.MustCompile(pattern).MatchString(section(page, id))
	})
	return page
}

func expectRow(t *testing.T, page, id, pattern string) {
	t.Helper()
	if text := section(page, id); !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("no row matches %s in: %s", pattern, text)
	}
}

// repeat sends a command so many times in one pipeline.
func repeat(client *testredis.Client, times int, command string) {
	client.SendAll(slices.Repeat([]string{command}, times)...)
	for range times {
		client.Read()
	}
}

// word makes a name without digits, so that it has a shape of its own.
func word(n int) string { return fmt.Sprintf("k%c%c", 'a'+n/26, 'a'+n%26) }

// manyFindings makes 400 warnings and refusals, and 9 races.
func manyFindings(client *testredis.Client) {
	var commands []string
	for i := range 200 {
		commands = append(commands, "SETNX "+word(i)+":1 v", "MSET a 1 "+word(i)+":1 v")
	}
	client.SendAll(commands...)
	for range commands {
		client.Read()
	}
	for i := range 9 {
		key := "race-" + word(i) + ":1"
		client.Do("SET", key, "1")
		client.Do("GET", key)
		client.Do("SET", key, "2")
	}
}

func TestStatusPage(t *testing.T) {
	t.Parallel()
	gate, redis := busyGate(t)
	page := awaitPage(t, gate, "upstream", redis.Addr()+` up [\d.,]+ .iB noeviction`)
	contains(t, page, "<title>atomgate: ready</title>")
	lacks(t, page, "<script>", "<b/", "http-equiv", "src=", "://")
	expectRow(t, page, "commands", `TRYSPIN [\d.]+ 0 5 0 `)
	expectRow(t, page, "scripts", `SLOW custom 2 [\d.]+ [\d.]+ 1\.0 2 quarantined`)
	contains(t, section(page, "slowlog"), "SLOW asha 5", "TRYSPIN "+markup, "jürgen", "玩家", `TRYSPIN "a b"`, `nul\x00\r\n\xff`)
	contains(t, section(page, "findings"), "lock_without_ttl SETNX * * 1", "LOCK.ACQUIRE <id>")
	for _, heading := range regexp.MustCompile(`<h2>.*</h2>`).FindAllString(page, -1) {
		contains(t, heading, ">this sidecar<")
	}
	contains(t, get(t, gate.AdminAddr(), "/other"), "404")

	rewrite(t, gate, patient+"status_page: false")
	testredis.Must(t, gate.Reload())
	contains(t, get(t, gate.AdminAddr(), "/"), "404", "status_page")
	contains(t, get(t, gate.AdminAddr(), "/metrics"), "200")
}

func TestANewSidecarSaysWhatToDoNext(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{Audit: true})
	page := awaitPage(t, gate, "attention", "^Ready: nothing needs attention")
	contains(t, page, "embedded store", "audit", "No command has", "No script has", "No call has", "No rule has", "</html>")
	contains(t, section(page, "attention"), "client at "+gate.Addr(), "redis-cli -h "+strings.Replace(gate.Addr(), ":", " -p ", 1)+" PING")

	nowhere := testredis.FreeAddr(t)
	for _, options := range []testgate.Options{
		{Upstream: "redis://:hunter2@" + nowhere, YAML: "fleet: {name: shop}"},
		{YAML: "upstream: {sentinel: {master: m, addrs: [" + nowhere + "]}}"},
		{Upstream: "redis://" + nowhere, DropIn: true},
	} {
		_, page = testgate.Start(t, options).Get(t, "/")
		contains(t, section(page, "attention"), "Not ready", "keeps trying "+nowhere, "--upstream", "clients connect to")
		lacks(t, page, "hunter2", "--tls", "safe to resend")
	}
	_, page = testgate.Start(t, testgate.Options{Upstream: "rediss://" + nowhere}).Get(t, "/")
	contains(t, section(page, "attention"), strings.Replace(nowhere, ":", " -p ", 1)+" --tls PING")
}

func TestTheHeadingSaysWhatFails(t *testing.T) {
	t.Parallel()
	redis := testredis.Server(t)
	direct := testredis.Dial(t, redis.Addr())
	_, nowhere, _ := strings.Cut(testredis.FreeAddr(t), ":")
	for _, c := range []struct{ fault, cure, command, heading string }{
		{"CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "PING", "Writes are failing: Redis is out of memory"},
		{"REPLICAOF 127.0.0.1 " + nowhere, "REPLICAOF NO ONE", "PING", "Writes are failing: Redis is a replica"},
		{"CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "SET k v", "Writes are failing: Redis has too few replicas"},
		{"PING", "PING", "KEYS *", "Calls are failing: the policy refuses them"},
	} {
		gate := testgate.Start(t, testgate.Options{Upstream: redis.URL(), YAML: "upstream: {timeout: 200ms}"})
		awaitPage(t, gate, "attention", "^Ready: nothing")
		testredis.Must(t, direct.Do(strings.Fields(c.fault)...).Err())
		client := gate.Dial(t)
		testredis.Eventually(t, "the tab to say "+c.heading, func() bool {
			repeat(client, 10, c.command)
			_, page := gate.Get(t, "/")
			return strings.Contains(page, "<h1>"+c.heading+"</h1>") && strings.Contains(page, c.heading[1:]+"</title>")
		})
		testredis.Must(t, direct.Do(strings.Fields(c.cure)...).Err())
		if c.command == "PING" {
			awaitPage(t, gate, "attention", "^Ready")
		}
		gate.Shutdown()
	}

	gate := testgate.Start(t, testgate.Options{Upstream: redis.URL(), YAML: patient})
	direct.Expect("OK", "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	awaitPage(t, gate, "attention", "1 thing to look at .* may evict locks")
	direct.Expect("OK", "CONFIG", "SET", "maxmemory-policy", "noeviction")
	awaitPage(t, gate, "attention", "^Ready: nothing")
	client := gate.Dial(t)
	for _, own := range []string{"BUSY that seat is taken", "UNAVAILABLE out of stock"} {
		client.Expect("-"+own, "EVAL", "return {err = ARGV[1]}", "0", own)
	}
	_, page := gate.Get(t, "/")
	lacks(t, section(page, "attention"), "BUSY", "UNAVAILABLE")

	// Scripts and transactions report it in their own words, and INFO may be withheld.
	direct.Expect("OK", "ACL", "SETUSER", "default", "-info")
	direct.Expect("OK", "CONFIG", "SET", "maxmemory", "1")
	for _, command := range []string{"SET k v", "COUNTER.INCR n", "LOCK.ACQUIRE l t 1s"} {
		client.Expect("-...OOM...", strings.Fields(command)...)
	}
	awaitPage(t, gate, "attention", "3 calls got OOM")
}

func TestWhoIsLimitedAndWhoHolds(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + `
quotas:
  api:   {limit: 100, window: 1h}
  idle:  {limit: 1, window: 1h}
  user:  {limit: 1, window: 1h, per: user}
  trial: {limit: 2, window: 1h, mode: shadow}
  login: {all: [user, trial]}`})
	client := gate.Dial(t)
	client.Expect("OK", "CLIENT", "SETNAME", "web")
	repeat(client, 250, "QUOTA.TAKE api acme")
	repeat(client, 3, "QUOTA.PEEK api acme")
	repeat(client, 5, "QUOTA.TAKE own zed LIMIT 1 WINDOW 1h")
	client.SendAll("TRYSPIN ann 0 1h", "TRYSPIN bob 0 1h", "TRYSPIN bob 0 1h", "TRYSPIN bob 0 1h",
		"QUOTA.TAKE login shop BY user asha", "QUOTA.TAKE login shop BY user asha", "QUOTA.TAKE login shop BY user asha",
		"QUOTA.TAKE login shop BY user ravi", "QUOTA.TAKE login shop BY user mira")
	for range 9 {
		client.Read()
	}
	var denied []string
	for _, row := range client.Expect(`[[... "command" "QUOTA.TAKE" "client" "web 127.0.0.1:..." ...]`, "GATE.KEYS", "DENIED").Elems {
		var fields []string
		for _, name := range []string{"quota", "subject", "per", "member", "count", "shadow"} {
			fields = append(fields, strings.Trim(row.Field(name).String(), `"`))
		}
		denied = append(denied, strings.Join(fields, "/"))
	}
	want := []string{"api/acme///150/0", "own/zed///4/0", "spins/bob///3/0", "user/shop/user/asha/2/0", "spins/ann///1/0", "trial/shop///1/1"}
	if !slices.Equal(denied, want) {
		t.Errorf("denied are %q, want %q", denied, want)
	}

	client.Expect("...", "LOCK.ACQUIRE", "free", "t", "1h", "WAIT", "1m")
	fence := client.Int("LOCK.ACQUIRE", "report", "t0ken", "1h", "OWNER", markup)
	var waiters []*testredis.Client
	for i := range 5 {
		waiters = append(waiters, gate.Dial(t))
		waiters[i].Send("LOCK.ACQUIRE", "report", word(i), "1h", "WAIT", "1m")
	}
	const waited = `[["name" "report" "count" 5 "command" "LOCK.ACQUIRE" "client" "127.0.0.1:..." "kind" "lock" "waiting" %d]]`
	client.Await(t, fmt.Sprintf(waited, 5), "GATE.KEYS", "WAITED")
	page := awaitPage(t, gate, "holds", fmt.Sprintf(`lock report 5 5 5 %s for \d+s · ttl \d+m · fence %d`, regexp.QuoteMeta(markup), fence))
	contains(t, section(page, "attention"), "The lock report has 5 waiters", "held by "+markup, "The quota api denied 150 of 250 takes, most of all to acme")
	contains(t, section(page, "quotas"), "api 100 per 1h 100 150 60%", "idle 1 per 1h 0 0", "shadow 1")
	contains(t, section(page, "denied"), "acme api 150 web", "shop user asha user 2", "shop trial shadow 1")
	expectRow(t, page, "charts", `Calls [1-9].* Errors 0/s .* Denials [1-9].* latency [\d.]+ ms`)
	lacks(t, page, "t0ken", "<b/")

	for _, waiter := range waiters {
		waiter.Close()
	}
	client.Await(t, fmt.Sprintf(waited, 0), "GATE.KEYS", "WAITED")
	_, page = gate.Get(t, "/")
	lacks(t, section(page, "attention"), "The lock")
}

func TestEveryFindingCanBeReached(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{YAML: "policy: {audit: true}"})
	manyFindings(gate.Dial(t))
	_, page := gate.Get(t, "/")
	contains(t, section(page, "findings"), "409 in all")
	contains(t, page, `<a href="#race">9 kinds of use with a race`, `<h3 id="race">`, "race-kaa:*", "200 kinds of use that enforcing would refuse")
	for _, link := range regexp.MustCompile(`href="[^"#]*#([^"]*)"`).FindAllStringSubmatch(page, -1) {
		contains(t, page, `id="`+link[1]+`"`)
	}
	reached := map[string]bool{}
	for _, link := range regexp.MustCompile(`href="(\?all=\w+)`).FindAllStringSubmatch(page, -1) {
		_, whole := gate.Get(t, "/"+link[1])
		for _, row := range regexp.MustCompile(`SET\w* [a-z-]+:\*`).FindAllString(section(whole, "findings"), -1) {
			reached[row] = true
		}
	}
	if len(reached) != 409 {
		t.Errorf("%d findings can be reached", len(reached))
	}

	rewrite(t, gate, "{}")
	page = awaitPage(t, gate, "findings", "an audit that has ended 200")
	lacks(t, page, "would refuse")
}

func TestThePageShowsNamesAndBlamesWhoDidIt(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + "budget: {limit: 1ms}"})
	innocent, culprit := gate.Dial(t), gate.Dial(t)
	innocent.Expect("OK", "CLIENT", "SETNAME", "innocent")
	culprit.Expect("OK", "CLIENT", "SETNAME", "culprit")
	culprit.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
	const token = "q8W7e6R5t4Y3u2I1o0P9a8S"
	sha := innocent.Do("SCRIPT", "LOAD", "-- "+token+"\n"+slowScript).Text
	innocent.Expect("1", "EVALSHA", sha, "0", "0")
	for range 3 {
		culprit.Expect("1", "EVALSHA", sha, "0", "5")
	}
	culprit.Expect("0", "ZREMRANGEBYSCORE", "cache:homepageRecommendations", "0", "1")
	for _, key := range []string{"global_feature_flags_v2", "sess:" + token + "1", "sess:" + token + "2"} {
		repeat(culprit, 100, "GET "+key)
		innocent.Do("GET", key)
	}
	_, page := gate.Get(t, "/?all=slowlog")
	lacks(t, page, token)
	contains(t, section(page, "slowlog"), "EVALSHA "+sha, "ZREMRANGEBYSCORE cache:homepageRecommendations")
	expectRow(t, page, "scripts", sha+` -- …\w{6} client culprit 4 .* overrunning last overran .*, sent by culprit 127`)
	expectRow(t, page, "attention", "The script "+sha+" overran its budget, sent by culprit")
	expectRow(t, page, "hot", `global_feature_flags_v2 \d+ GET culprit`)
	lacks(t, section(page, "hot"), "innocent")
	if masked := regexp.MustCompile(`sess:…\w+`).FindAllString(section(page, "hot"), -1); len(slices.Compact(masked)) != 2 {
		t.Errorf("the masked keys are %q", masked)
	}
}

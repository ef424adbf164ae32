package operations

import (
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// slowScript holds Redis for the milliseconds of its first argument.
const slowScript = `local function now() local t = redis.call('TIME') return t[1] * 1000 + t[2] / 1000 end
local stop = now() + ARGV[1]
for _ = 1, 5000 * ARGV[1] do if now() >= stop then break end end
return 1`

const slowCommand = `commands:
  SLOW: {script: slow.lua, budget: 1ms, keys: ["{<who>}:slow"], args: [{name: who, type: id}, {name: ms, type: int}]}
`

func startWithSlowCommand(t *testing.T, url, yaml string) *testgate.Gate {
	t.Helper()
	return testgate.Start(t, testgate.Options{Upstream: url, YAML: patient + slowCommand + yaml, Files: map[string]string{"slow.lua": slowScript}})
}

func awaitReady(t *testing.T, gate *testgate.Gate, want string) {
	t.Helper()
	testredis.Eventually(t, "/readyz to say "+want, func() bool { return strings.HasPrefix(get(t, gate.AdminAddr(), "/readyz"), want) })
}

// metricsOfOptions has the series that only a config with users, plans and exemptions brings.
func metricsOfOptions(t *testing.T) string {
	gate := testgate.Start(t, testgate.Options{Upstream: "redis://" + testredis.FreeAddr(t), YAML: fmt.Sprintf(`
upstream: {timeout: 10ms}
quotas: {q: {limit: 1, window: 1h, on_unavailable: allow}}
policy: {inline_limit: deny, exempt: [{rule: inline_limit}]}
users: [{name: default, password_sha256: %x}]`, sha256.Sum256([]byte("secret")))})
	gate.Dial(t).Play(`
		AUTH secret => OK
		QUOTA.TAKE q s PLAN gold => [1 1 0 0 -1]
		QUOTA.PEEK other s LIMIT 1 WINDOW 1h => -UNAVAILABLE ...`)
	_, body := gate.Get(t, "/metrics")
	return body
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	redis := testredis.Server(t)
	gate := startWithSlowCommand(t, redis.URL(), quota(1))
	client := gate.Dial(t)
	client.Write(strings.Repeat(testredis.Encode("TRYSPIN", "asha"), 8))
	for range 8 {
		client.Read()
	}
	for _, command := range []string{
		"tryspin {braces}", "QUOTA.TAKE q asha", "QUOTA.TAKE q asha", "QUOTA.PEEK q asha", "QUOTA.TAKE adhoc asha LIMIT 1 WINDOW 1h",
		"LOCK.ACQUIRE report mine 1h", "LOCK.RELEASE report other", "LOCK.EXTEND report other 1h", "LOCK.RELEASE report mine",
		"KEYS *", "SETNX k v", "NO.SUCH", "PING", "SLOW asha 10", "MULTI", "COUNTER.INCR hits", "EXEC",
	} {
		client.Do(strings.Fields(command)...)
	}
	client.Expect("1", "EVAL", slowScript, "0", "30")
	broken := gate.Dial(t)
	broken.Write("*1\r\n$-5\r\n")
	broken.ExpectNext("-ERR Protocol error...")
	broken.Close()

	t.Run("values", func(t *testing.T) {
		for series, want := range map[string]float64{
			`commands_total{command="TRYSPIN",result="ok"}`:                  8,
			`commands_total{command="TRYSPIN",result="error"}`:               1,
			`commands_total{command="KEYS",result="refused"}`:                1,
			`commands_total{command="(unknown)",result="error"}`:             1,
			`commands_total{command="PING",result="ok"}`:                     1,
			`commands_total{command="COUNTER.INCR",result="ok"}`:             1,
			`command_duration_seconds_count{command="TRYSPIN"}`:              9,
			`command_duration_seconds_bucket{command="SLOW",le="0.005"}`:     0,
			`command_duration_seconds_bucket{command="SLOW",le="+Inf"}`:      1,
			`script_duration_seconds_count{script="TRYSPIN"}`:                8,
			`script_duration_seconds_count{script="COUNTER.INCR"}`:           1,
			`script_duration_seconds_count{script="(client)"}`:               1,
			`script_duration_seconds_bucket{script="SLOW",le="0.005"}`:       0,
			`budget_exceeded_total{script="SLOW"}`:                           1,
			`budget_exceeded_total{script="(client)"}`:                       1,
			`policy_violations_total{action="deny",rule="dangerous"}`:        1,
			`policy_violations_total{action="warn",rule="lock_without_ttl"}`: 1,
			`quota_decisions_total{quota="spins",result="allowed"}`:          5,
			`quota_decisions_total{quota="spins",result="denied"}`:           3,
			`quota_decisions_total{quota="q",result="allowed"}`:              1,
			`quota_decisions_total{quota="q",result="denied"}`:               1,
			`quota_decisions_total{quota="(undeclared)",result="allowed"}`:   1,
			`clients_dropped_total{reason="protocol"}`:                       1,
			`upstream_up{node="` + redis.Addr() + `"}`:                       1,
			`locks_lost_total`: 2, `clients`: 1, `lane_depth`: 0, `ready`: 1,
		} {
			awaitMetric(t, gate, "atomgate_"+series, want)
		}
		inRedis := gate.Metric(t, `atomgate_script_duration_seconds_sum{script="SLOW"}`)
		if whole := gate.Metric(t, `atomgate_command_duration_seconds_sum{command="SLOW"}`); inRedis < 0.009 || whole < inRedis {
			t.Errorf("a 10 ms script took %v s in Redis, and %v s in all", inRedis, whole)
		}
		if batches, calls := gate.Metric(t, "atomgate_batch_size_count"), gate.Metric(t, "atomgate_batch_size_sum"); batches == 0 || calls <= batches {
			t.Errorf("%v calls went in %v batches, although some were pipelined", calls, batches)
		}
	})

	t.Run("the manual lists them all", func(t *testing.T) {
		manual, err := os.ReadFile("../../docs/operations.md")
		testredis.Must(t, err)
		var documented, served []string
		for _, row := range regexp.MustCompile("(?m)^\\| `(atomgate_\\w+)` \\| (\\w+) \\|([^|]*)\\|").FindAllStringSubmatch(string(manual), -1) {
			documented = append(documented, describe(row[1], row[2], regexp.MustCompile(`\w+`).FindAllString(row[3], -1)))
		}
		_, body := gate.Get(t, "/metrics")
		body += metricsOfOptions(t)
		for _, family := range regexp.MustCompile(`# TYPE (atomgate_\w+) (\w+)\n(.*)`).FindAllStringSubmatch(body, -1) {
			var labels []string
			for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(family[3], -1) {
				if label[1] != "le" {
					labels = append(labels, label[1])
				}
			}
			served = append(served, describe(family[1], family[2], labels))
		}
		if slices.Sort(documented); len(served) == 0 || !slices.Equal(documented, slices.Compact(slices.Sorted(slices.Values(served)))) {
			t.Errorf("the manual has:\n%s\nand /metrics:\n%s", strings.Join(documented, "\n"), strings.Join(served, "\n"))
		}
	})
}

func describe(name, kind string, labels []string) string {
	return fmt.Sprint(name, " ", kind, " ", slices.Sorted(slices.Values(labels)))
}

func TestNothingThatClientsTypeBecomesALabel(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + "policy: {raw_script: warn, inline_limit: warn}"})
	client := gate.Dial(t)
	client.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
	for i := range 50 {
		typed := fmt.Sprint("typed", i)
		for _, command := range []string{
			"@", "@\xff\" x", "CLIENT @", "CLIENT SETNAME @", "CONFIG @", "OBJECT @ @", "AUTH @ hush@", "SETNX @ @", "KEYS @",
			"QUOTA.TAKE @ @ LIMIT 1 WINDOW 1h", "QUOTA.TAKE @ @", "TRYSPIN @ ID @", "CL.THROTTLE @:t 1 1 1", "BOARD.ADD @ @ 1",
			"LOCK.ACQUIRE @ hush@ 1h", "LOCK.EXTEND @ hush@ 1h", "LOCK.RELEASE @ hush", "LOCK.ACQUIRE @ hush@ 5",
			"EVAL return'@' 0", "EVALSHA @ 0", "FCALL @ 0",
		} {
			client.Do(strings.Fields(strings.ReplaceAll(command, "@", typed))...)
		}
	}
	status, body := gate.Get(t, "/metrics")
	if status != 200 || regexp.MustCompile(`(?i)typed|hush|script="[0-9a-f]{40}`).MatchString(body) {
		t.Errorf("status %d:\n%s", status, body)
	}
	if names := strings.Count(body, `result="uncertain"`); names > 20 {
		t.Errorf("%d command names are in use", names)
	}
	_, page := gate.Get(t, "/")
	contains(t, page, "LOCK.ACQUIRE typed49")
	lacks(t, page+gate.Log(), "hush")
}

func TestHealthFollowsTheUpstream(t *testing.T) {
	t.Parallel()
	redis := testredis.Server(t)
	redis.Stop()
	gate := testgate.Start(t, testgate.Options{Upstream: redis.URL(), YAML: "upstream: {timeout: 500ms}"})
	client, up := gate.Dial(t), `atomgate_upstream_up{node="`+redis.Addr()+`"}`
	expectDown := func() {
		t.Helper()
		awaitReady(t, gate, "503 Redis cannot be reached")
		contains(t, get(t, gate.AdminAddr(), "/healthz"), "200 ok")
		contains(t, get(t, gate.AdminAddr(), "/metrics"), "\natomgate_ready 0")
		contains(t, get(t, gate.AdminAddr(), "/"), "not ready")
		client.Expect("-UNAVAILABLE ...", "TRYSPIN", "asha")
		awaitMetric(t, gate, up, 0)
	}
	expectUp := func() {
		t.Helper()
		awaitReady(t, gate, "200 ready")
		awaitReply(t, client, "0", "COUNTER.GET", "hits")
		awaitMetric(t, gate, up, 1)
		awaitMetric(t, gate, "atomgate_ready", 1)
	}
	expectDown()
	testredis.Must(t, redis.Restart(launch.LoseData))
	expectUp()
	redis.Kill()
	expectDown()
	testredis.Must(t, redis.Restart(launch.LoseData))
	expectUp()
	testredis.Must(t, redis.Pause())
	expectDown()
	testredis.Must(t, redis.Resume())
	expectUp()

	awaitMetric(t, gate, `atomgate_commands_total{command="TRYSPIN",result="unavailable"}`, 3)
	if gate.Metric(t, `atomgate_upstream_errors_total{kind="dial"}`) == 0 {
		t.Error("no failed dial was counted")
	}
	contains(t, gate.Log(), "upstream is down", "upstream is up")
}

func TestWrongUpstreamPasswordIsNamedButNotShown(t *testing.T) {
	t.Parallel()
	redis := testredis.Server(t, "--requirepass", "sesame")
	gate := testgate.Start(t, testgate.Options{Upstream: "redis://:hunter2@" + redis.Addr(), YAML: patient})
	for _, text := range []string{gate.Log(), get(t, gate.AdminAddr(), "/readyz"), get(t, gate.AdminAddr(), "/")} {
		contains(t, text, "WRONGPASS")
		lacks(t, text, "hunter2")
	}
}

func TestOneDeadShardLeavesItReady(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	gate := testgate.Start(t, testgate.Options{Upstream: cluster.URL(), YAML: patient})
	up := `atomgate_upstream_up{node="` + cluster.Nodes[1].Addr() + `"}`
	awaitMetric(t, gate, up, 1)
	cluster.Nodes[1].Kill()
	awaitMetric(t, gate, up, 0)
	awaitReady(t, gate, "200 ready")
	contains(t, get(t, gate.AdminAddr(), "/"), "degraded", "down: ")
}

func TestMetricsOfALostReply(t *testing.T) {
	t.Parallel()
	relay := testredis.NewRelay(t, testredis.Server(t).Addr())
	gate := testgate.Start(t, testgate.Options{Upstream: relay.URL(), YAML: patient})
	client := gate.Dial(t)
	// The sidecar's own first questions count in the depth too.
	client.Expect("0", "EXISTS", "nothing")
	awaitMetric(t, gate, "atomgate_lane_depth", 0)
	trap := relay.HoldReply("{hits}")
	client.Send("COUNTER.INCR", "hits")
	trap.Wait()
	awaitMetric(t, gate, "atomgate_lane_depth", 1)
	relay.CutAll()
	client.ExpectNext("-UNCERTAIN ...")
	awaitMetric(t, gate, "atomgate_lane_depth", 0)
	awaitMetric(t, gate, `atomgate_commands_total{command="COUNTER.INCR",result="uncertain"}`, 1)
	awaitMetric(t, gate, `atomgate_upstream_errors_total{kind="link"}`, 1)
}

package clients

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const board = "0 asha 170\n1 ravi 90\n"

func TestExamples(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient})
	for _, client := range []struct {
		name    string
		find    func(*testing.T, ...string) program
		file    string
		resends bool
	}{
		{"redis-cli", shell, "redis-cli.sh", false},
		{"redis-py", python, "redis-py.py", false},
		{"ioredis", node, "ioredis.mjs", true},
		{"node-redis", node, "node-redis.mjs", false},
		{"phpredis", php, "phpredis.php", false},
		{"go-redis", golang, "go", true},
	} {
		t.Run(client.name, func(t *testing.T) {
			example := client.find(t, client.file)
			step := func(name string, run func(t *testing.T, redis *testredis.Client)) {
				t.Run(name, func(t *testing.T) {
					redis := testredis.Dial(t, server.Addr())
					redis.Expect("OK", "FLUSHALL")
					run(t, redis)
				})
			}
			step("allowed", func(t *testing.T, redis *testredis.Client) { expectFirstRun(t, example, gate.Addr(), redis) })
			step("denied and busy", func(t *testing.T, redis *testredis.Client) {
				redis.Expect("OK", "SET", "{asha}:spins", "5", "EX", "3600")
				redis.Expect("OK", "SET", "{payout}:lock", "other", "EX", "3600")
				example.expect(t, "spin denied\n"+board+"lock busy\n", gate.Addr())
				redis.Expect(`["5" "other"]`, "MGET", "{asha}:spins", "{payout}:lock")
			})
			step("an error is not taken for a busy lock", func(t *testing.T, redis *testredis.Client) {
				redis.Expect("1", "RPUSH", "{payout}:lock", "not a lock")
				if got, err := example.try(t, gate.Addr()); err == nil || got != "spin allowed\n"+board {
					t.Fatalf("printed %q with error %v, want a failure at the lock", got, err)
				}
			})
			if client.resends {
				step("its own resend spins once", func(t *testing.T, redis *testredis.Client) {
					relay := testredis.NewRelay(t, gate.Addr())
					lost := relay.CutReply("asha")
					expectFirstRun(t, example, relay.Addr(), redis)
					lost.Wait()
				})
			}
		})
	}
	gate.Dial(t).Expect("[]", "GATE.REPORT")
}

func expectFirstRun(t *testing.T, example program, addr string, redis *testredis.Client) {
	t.Helper()
	got, err := example.try(t, addr)
	testredis.Must(t, err)
	var fence int64
	if _, err := fmt.Sscanf(got, "spin allowed\n"+board+"fence %d\n", &fence); err != nil || fence <= math.MaxUint32 {
		t.Fatalf("printed %q, want a spin, the board and a fence beyond 32 bits", got)
	}
	redis.Expect(`"1"`, "GET", "{asha}:spins")
	redis.Expect(`["{asha}:spins#..."]`, "KEYS", "{asha}:spins#*")
	redis.Expect(`["asha" "170" "ravi" "90"]`, "ZREVRANGE", "{arcade}:board", "0", "-1", "WITHSCORES")
	redis.Expect("0", "EXISTS", "{payout}:lock")
	redis.Expect(fmt.Sprintf(`"%d..."`, fence), "GET", "{payout}:lock#fence")
}

func TestBullMQ(t *testing.T) {
	t.Parallel()
	const results = "plain 4\nurgent 9\ndelayed 16\nretried 25\n"
	example := node(t, "bullmq.mjs")
	expectCompleted := func(t *testing.T, server *launch.Server, prefix string) {
		redis := testredis.Dial(t, server.Addr())
		redis.Expect("4", "ZCARD", prefix+":squares:completed")
		redis.Expect("0", "EXISTS", prefix+":squares:failed", prefix+":squares:active")
	}

	t.Run("one server under audit", func(t *testing.T) {
		server := testredis.Server(t)
		gate := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient, Audit: true})
		example.expect(t, results, gate.Addr(), "BULL_PREFIX=bull")
		expectCompleted(t, server, "bull")
		if report := gate.Dial(t).Do("GATE.REPORT").String(); !strings.Contains(report, "cross_slot") {
			t.Errorf("the report does not warn that the default prefix spans slots: %s", report)
		}
	})

	t.Run("a cluster under the default policy", func(t *testing.T) {
		cluster := testredis.Cluster(t, launch.ClusterOptions{})
		gate := testgate.Start(t, testgate.Options{Upstream: cluster.URL(), YAML: patient})
		example.expect(t, results, gate.Addr())
		_, owner, _, err := cluster.Locate("{bull}")
		testredis.Must(t, err)
		expectCompleted(t, owner, "{bull}")
		gate.Dial(t).Expect("[]", "GATE.REPORT")
	})
}

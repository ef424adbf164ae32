package operations

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

func (b binary) runDemo(t *testing.T, args ...string) string {
	t.Helper()
	output := b.run(t, 0, append([]string{"demo"}, args...))
	contains(t, regexp.MustCompile(`  +`).ReplaceAllString(output, " | "),
		"WRONG: 20 allowed | right: 5 allowed",
		"WRONG: 1 of 20 scores kept | right: 20 of 20 scores kept",
		"WRONG: the next job loses its lock | right: the next job keeps its lock")
	for line := range strings.Lines(output) {
		if len(line) > 80 || strings.HasSuffix(line, " \n") {
			t.Errorf("a line is too wide, or ends in a space: %q", line)
		}
	}
	return output
}

func storedKeys(t *testing.T, servers ...*launch.Server) []string {
	t.Helper()
	var all []string
	for _, server := range servers {
		keys, err := server.Do("KEYS", "*")
		testredis.Must(t, err)
		all = append(all, keys...)
	}
	slices.Sort(all)
	return all
}

func (b binary) demo(t *testing.T) {
	t.Run("embedded", func(t *testing.T) { contains(t, b.runDemo(t), "embedded") })

	t.Run("one server", func(t *testing.T) {
		redis := testredis.Server(t)
		direct, events := testredis.Dial(t, redis.Addr()), testredis.Dial(t, redis.Addr())
		direct.Expect("OK", "MSET", "lock:report", "theirs", "{asha}:spins", "3")
		direct.Expect("OK", "CONFIG", "SET", "notify-keyspace-events", "EA")
		events.Expect(`["psubscribe" ...]`, "PSUBSCRIBE", "__keyevent@*")
		id := regexp.MustCompile(`atomgate-demo-\w+`).FindString(b.runDemo(t, "--upstream", redis.URL()))
		if keys := storedKeys(t, redis); !slices.Equal(keys, []string{"lock:report", "{asha}:spins"}) {
			t.Errorf("the keys are now %q", keys)
		}
		direct.Expect("OK", "SET", "the end", "")
		touched := 0
		for key := events.Read().Elems[3].Text; key != "the end"; key = events.Read().Elems[3].Text {
			if touched++; id == "" || !strings.Contains(key, id) {
				t.Errorf("the demo %q wrote %q", id, key)
			}
		}
		if touched < 40 {
			t.Errorf("only %d writes reached Redis", touched)
		}
	})

	t.Run("cluster", func(t *testing.T) {
		cluster := testredis.Cluster(t, launch.ClusterOptions{})
		b.runDemo(t, "--upstream", cluster.URL())
		if keys := storedKeys(t, cluster.Nodes...); len(keys) > 0 {
			t.Errorf("the demo left %q", keys)
		}
	})

	t.Run("password", func(t *testing.T) {
		redis := testredis.Server(t, "--requirepass", "sesame")
		file := configFile(t, users("game")+fmt.Sprintf(`
upstream: {url: %q, password_file: redis.password, timeout: 1m}
quotas: {spins: {limit: 1, window: day}}
keys: {layout: {spins: "s:<id>"}, allow: ["app:*"]}
`, redis.URL()))
		write(t, filepath.Dir(file), "redis.password", "sesame\n")
		lacks(t, b.runDemo(t, "--config", file), "sesame")
		start(t, b.command([]string{"ATOMGATE_UPSTREAM_PASSWORD=sesame"}, "demo", "--upstream", redis.URL())).expectExit(t, 0)
		if keys := storedKeys(t, redis); len(keys) > 0 {
			t.Errorf("the demo left %q", keys)
		}
	})
}

func (b binary) demoInterrupted(t *testing.T) {
	redis := testredis.Server(t)
	relay := testredis.NewRelay(t, redis.Addr())
	trap := relay.HoldReply("slow-job")
	p := start(t, b.command(nil, "demo", "--config", configFile(t, patient), "--upstream", relay.URL()))
	trap.Wait()
	if len(storedKeys(t, redis)) == 0 {
		t.Fatal("the demo has no keys yet")
	}
	p.signal(t, syscall.SIGINT)
	trap.Release()
	testredis.Eventually(t, "the demo to end", func() bool { return !p.Running() })
	if keys := storedKeys(t, redis); len(keys) > 0 {
		t.Errorf("the demo left %q", keys)
	}
}

func (b binary) demoWithoutRedis(t *testing.T) {
	args := []string{"demo", "--config", configFile(t, "upstream: {timeout: 200ms}"), "--upstream", "redis://" + testredis.FreeAddr(t)}
	lacks(t, b.run(t, 1, args, "Redis cannot be reached"), "THE USUAL WAY")
}

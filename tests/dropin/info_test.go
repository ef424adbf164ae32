package dropin

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// infoNames lists the sections and fields of an INFO, and fails on a field that comes twice.
func infoNames(t *testing.T, info string) (names []string) {
	t.Helper()
	for line := range strings.Lines(info) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), ":")
		if name != "" && name != "module" && slices.Contains(names, name) {
			t.Errorf("INFO has %s twice", name)
		}
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// awaitInfo asks again because a loaded machine may make Redis too late for the first.
func awaitInfo(t *testing.T, c *testredis.Client, want string, sections ...string) (info string) {
	t.Helper()
	testredis.Eventually(t, "INFO is "+want, func() bool {
		reply := c.Do(append([]string{"INFO"}, sections...)...)
		info = reply.Text
		return reply.Matches(want)
	})
	return info
}

func TestInfoOfOneServer(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--maxmemory", "64mb")
	replica := testredis.Replica(t, server)
	gate := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: unhurried + "limits: {max_clients: 50}"})
	c := gate.Dial(t)
	testredis.Dial(t, server.Addr()).Send("BLPOP", "jobs", "0")
	c.Expect("OK", "SET", "k", "v", "EX", "100")

	info := awaitInfo(t, c, `"# Server...# Clients\r\nconnected_clients:1\r\nmaxclients:50\r\n...blocked_clients:1\r\n...used_memory:...`+
		`maxmemory_human:64.00M...total_commands_processed:...connected_slaves:1...db0:keys=1,expires=1...# Atomgate...`)
	if names := infoNames(t, info); slices.Contains(names, "# Commandstats") || !strings.Contains(info, fmt.Sprintf("process_id:%d\r\n", os.Getpid())) {
		t.Errorf("INFO is:\n%s", info)
	}
	all := awaitInfo(t, c, "...cmdstat_set:calls=1,...", "ALL")
	infoNames(t, all)
	expectNoNodeAddress(t, []*launch.Server{server, replica}, "INFO", all)
	awaitInfo(t, c, `"# Commandstats\r\n...\r\n\r\n# Keyspace\r\ndb0:keys=1,...\r\n"`, "keyspace", "commandstats", "nosuch")
	c.Expect(`""`, "INFO", "nosuch")
}

func TestInfoSumsOverACluster(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Args: []string{"--maxmemory", "64mb"}})
	gate := testgate.Start(t, testgate.Options{Upstream: cluster.URL(), YAML: unhurried})
	c := gate.Dial(t)
	for i := range 30 {
		c.Expect("OK", "SET", "k"+strconv.Itoa(i), "v")
	}
	for _, key := range []string{"a", "b", "c"} { // One for each shard.
		gate.Dial(t).Send("BLPOP", key, "0")
	}
	info := awaitInfo(t, c, `...blocked_clients:3\r\n...maxmemory_human:192.00M...cmdstat_set:calls=30,...db0:keys=30,expires=0,avg_ttl=0...`, "everything")
	expectNoNodeAddress(t, cluster.Nodes, "INFO", info)
	for _, name := range []string{"run_id", "used_memory_peak", "mem_fragmentation_ratio", "total_system_memory", "master_repl_offset"} {
		if slices.Contains(infoNames(t, info), name) {
			t.Errorf("INFO has %s, of which a cluster has no one value", name)
		}
	}

	cluster.Nodes[1].Kill()
	if info := awaitInfo(t, c, "...upstream_state:degraded..."); strings.Contains(info, "db0:") {
		t.Errorf("the keys of two masters pass for those of three:\n%s", info)
	}
}

// The upstream's timeout is longer than the client's, so an INFO that waited for Redis would fail the test.
func TestInfoDoesNotWaitForRedis(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: "upstream: {timeout: 2m}"})
	c := gate.Dial(t)
	awaitInfo(t, c, "...used_memory:...")
	testredis.Dial(t, server.Addr()).Expect("OK", "CONFIG", "RESETSTAT")

	testredis.Must(t, server.Pause())
	var asking sync.WaitGroup
	for range 20 {
		conn := gate.Dial(t).Conn
		asking.Go(func() {
			if reply, err := conn.Do("INFO"); err != nil || !reply.Matches("...loading:0...") {
				t.Errorf("INFO during a stall gave %v, %v", reply, err)
			}
		})
	}
	asking.Wait()
	testredis.Must(t, server.Resume())
	// Besides the one for the twenty, the sidecar may have sent some of its own as it started.
	stats := testredis.Dial(t, server.Addr()).Do("INFO", "commandstats").Text
	if regexp.MustCompile(`cmdstat_info:calls=\d\d`).MatchString(stats) {
		t.Errorf("each client's INFO went to the stalled Redis:\n%s", stats)
	}

	server.Kill()
	if info := awaitInfo(t, c, "...upstream_state:down..."); strings.Contains(info, "used_memory") {
		t.Errorf("a Redis that is gone has figures:\n%s", info)
	}
}

func TestInfoOfALimitedUser(t *testing.T) {
	t.Parallel()
	const own = `# Server redis_version redis_mode process_id uptime_in_seconds # Clients connected_clients maxclients # Memory maxmemory_policy ` +
		`# Persistence loading # Replication role # Cluster cluster_enabled # Atomgate atomgate_version upstream upstream_state upstream_masters budget_timing audit`
	users := strings.ReplaceAll(`users:
  - {name: tenant, PASSWORD, keys: ["a:*"], commands: [INFO]}
  - {name: spinner, PASSWORD, commands: [TRYSPIN]}
  - {name: exporter, PASSWORD, commands: [INFO]}`, "PASSWORD", fmt.Sprintf(`password_sha256: ["%x"]`, sha256.Sum256([]byte("p"))))
	c := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: unhurried + users}).Dial(t)
	c.Expect("OK", "AUTH", "exporter", "p")
	awaitInfo(t, c, "...used_memory:...", "all")
	for _, user := range []string{"tenant", "spinner"} {
		c.Expect("OK", "AUTH", user, "p")
		if got := strings.Join(infoNames(t, c.Do("INFO", "all").Text), " "); got != own {
			t.Errorf("%s is shown %s", user, got)
		}
	}
}

func TestRedisCLIReports(t *testing.T) {
	t.Parallel()
	// The one beside the server is of its version, and sends READONLY from Redis 8 on.
	cli := filepath.Join(filepath.Dir(testredis.NeedServer(t)), "redis-cli")
	if _, err := os.Stat(cli); err != nil {
		cli = testredis.Need(t, "redis-cli")
	}
	lfu := []string{"--maxmemory-policy", "allkeys-lfu"}
	for name, url := range map[string]string{
		"one server": testredis.Server(t, lfu...).URL(),
		"a cluster":  testredis.Cluster(t, launch.ClusterOptions{Args: lfu}).URL(),
	} {
		t.Run(name, func(t *testing.T) {
			gate := testgate.Start(t, testgate.Options{Upstream: url, YAML: unhurried})
			gate.Dial(t).Play(`
				SET a x => OK
				SET b x*5000 => OK
				SET c x => OK`)
			host, port, _ := net.SplitHostPort(gate.Addr())
			for flag, want := range map[string]string{"--bigkeys": `b"' has 5000 bytes`, "--memkeys": `b"' has 5`, "--hotkeys": "hot key found with counter"} {
				output, err := exec.Command(cli, "-h", host, "-p", port, flag).CombinedOutput()
				text := strings.ReplaceAll(string(output), `b" has`, `b"' has`) // Redis 8 quotes the key once.
				if err != nil || !strings.Contains(text, "Sampled 3 keys") || !strings.Contains(text, want) {
					t.Errorf("%s ended with %v:\n%s", flag, err, output)
				}
			}

			stat := exec.CommandContext(t.Context(), testredis.Need(t, "stdbuf"), "-oL", cli, "-h", host, "-p", port, "--stat", "-i", "0.05")
			rows, err := stat.StdoutPipe()
			testredis.Must(t, err)
			testredis.Must(t, stat.Start())
			t.Cleanup(func() { _ = stat.Wait() })
			lines := bufio.NewScanner(rows)
			// Keys, memory, clients, blocked clients, requests and connections.
			row := regexp.MustCompile(`^3 +[\d.]+[KM] +\d+ +0 +\d+ \(\+\d+\) +\d+`)
			testredis.Eventually(t, "a row of --stat", func() bool { return lines.Scan() && row.MatchString(lines.Text()) })
		})
	}
}

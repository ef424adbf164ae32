// Package isolation tests that the sidecar does no harm: what runs without errors against
// Redis directly does so through it, and one client's traffic never causes another's error.
//
// No test bounds a duration. That a client does not wait for another is shown by
// holding the other's transfer until the first has been answered.
package isolation

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// Tests that keep a core busy run one at a time. The parallel ones mostly wait
// for timeouts, so more of them fit than there are cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	testgate.RunWithoutLeaks(m)
}

const (
	// patient is the upstream.timeout of a test that must never reach it, and hasty of one that outlasts it.
	patient = 10 * time.Minute
	hasty   = 2 * time.Second

	kib = 1 << 10
	mib = 1 << 20
)

// start runs a sidecar with more lines of config, and waits until it has found Redis.
func start(t *testing.T, url string, timeout time.Duration, more ...string) *testgate.Gate {
	t.Helper()
	yaml := fmt.Sprintf("upstream: {timeout: %dms}\n%s", timeout.Milliseconds(), strings.Join(more, "\n"))
	gate := testgate.Start(t, testgate.Options{Upstream: url, YAML: yaml})
	gate.Dial(t).Await(t, "0", "EXISTS", "nothing")
	testredis.Eventually(t, "the first probe", func() bool { return strings.Contains(gate.Log(), "upstream is up") })
	return gate
}

func info(t *testing.T, server *launch.Server, section string) map[string]string {
	t.Helper()
	fields, err := server.Info(section)
	testredis.Must(t, err)
	return fields
}

// runs returns how often Redis has run the commands, named as INFO commandstats names them.
func runs(t *testing.T, server *launch.Server, commands ...string) (total int) {
	t.Helper()
	stats := info(t, server, "commandstats")
	for _, command := range commands {
		if line, ran := stats["cmdstat_"+command]; ran {
			var calls int
			_, err := fmt.Sscanf(line, "calls=%d", &calls)
			testredis.Must(t, err)
			total += calls
		}
	}
	return total
}

func subscribe(t *testing.T, gate *testgate.Gate, channel string) *testredis.Client {
	t.Helper()
	c := gate.Dial(t)
	c.Expect(fmt.Sprintf(`["subscribe" %q 1]`, channel), "SUBSCRIBE", channel)
	return c
}

// filler returns a value in which a piece that is lost, repeated or misplaced shows.
func filler(size int) string {
	const pattern = "abcdefghijklmnopqrstuvwxyz0123456789-" // Its length is prime.
	return strings.Repeat(pattern, size/len(pattern)+1)[:size]
}

// bulk returns a value as Redis sends it.
func bulk(value string) string { return "$" + strconv.Itoa(len(value)) + "\r\n" + value + "\r\n" }

// storeList makes a list of about size bytes, and returns the reply to an LRANGE of all of it.
func storeList(direct *testredis.Client, key string, size int) string {
	const push = "for i = 1, ARGV[1] do redis.call('RPUSH', KEYS[1], ARGV[2]) end return 1"
	element := filler(4 * kib)
	count := size / len(element)
	direct.Expect("1", "EVAL", push, "1", key, strconv.Itoa(count), element)
	return fmt.Sprintf("*%d\r\n", count) + strings.Repeat(bulk(element), count)
}

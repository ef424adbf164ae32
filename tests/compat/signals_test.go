package compat

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// guarded adds what a tour needs. In it only SLOW can overrun its budget, however busy the machine is.
var guarded = sections{
	"budget": `{limit: 1m, action: quarantine, strikes: 1, cooldown: 1h}`,
	"commands": `
  SLOW: {script: slow.lua, budget: 1ms, keys: ["{<who>}:slow"], args: [{name: who, type: id}]}`,
	"users": fmt.Sprintf(`
  - {name: admin, password_sha256: %[1]x}
  - {name: reader, password_sha256: %[1]x, commands: ["@read"]}`, sha256.Sum256([]byte("secret"))),
}

// lostReply is the word in a tour's command that makes it lose its reply from Redis.
const lostReply = "lost-reply"

// takeTour plays the tour on a new sidecar, and closes its client.
func (v versions) takeTour(t *testing.T, build launch.Build, relay *testredis.Relay) *launch.Sidecar {
	t.Helper()
	sidecar := serve(t, build, relay.URL(), configFile(t, v.config().with(guarded).yaml()))
	client := testredis.Dial(t, sidecar.Addr())
	defer client.Close()
	testredis.Play(t, func(args ...string) testredis.Reply {
		if slices.Contains(args, lostReply) {
			relay.CutReply(lostReply)
		}
		return client.Do(args...)
	}, v.tour)
	return sidecar
}

func (v versions) errorWords(t *testing.T) {
	v.each(t, func(t *testing.T, build launch.Build) {
		v.takeTour(t, build, testredis.NewRelay(t, testredis.Server(t).Addr()))
		testredis.Dial(t, serveWithoutRedis(t, build).Addr()).Play("TRYSPIN a => -UNAVAILABLE ...")
	})
}

// serveWithoutRedis returns a sidecar that has noticed the end of its Redis.
func serveWithoutRedis(t *testing.T, build launch.Build) *launch.Sidecar {
	t.Helper()
	redis := testredis.Server(t)
	sidecar := serve(t, build, redis.URL(), configFile(t, "upstream: {timeout: 250ms}\n"))
	redis.Kill()
	testredis.Eventually(t, "/readyz to fail", func() bool {
		status, _ := get(t, sidecar, "/readyz")
		return status == http.StatusServiceUnavailable
	})
	return sidecar
}

func get(t *testing.T, sidecar *launch.Sidecar, path string) (status int, body string) {
	t.Helper()
	status, body, err := sidecar.Get(path)
	testredis.Must(t, err)
	return status, body
}

func (v versions) routes(t *testing.T) {
	v.each(t, func(t *testing.T, build launch.Build) {
		up := serve(t, build, testredis.Server(t).URL(), configFile(t, patient))
		down := serveWithoutRedis(t, build)
		for _, route := range []struct {
			sidecar    *launch.Sidecar
			path, text string
		}{
			{up, "/healthz", "ok"}, {up, "/readyz", "ready"}, {up, "/metrics", "\natomgate_ready 1\n"}, {up, "/", "<html"},
			{down, "/healthz", "ok"}, {down, "/metrics", "\natomgate_ready 0\n"}, {down, "/", "<html"},
		} {
			status, body := get(t, route.sidecar, route.path)
			if status != http.StatusOK || !strings.Contains(body, route.text) {
				t.Errorf("%s: got %d %.80q, want 200 with %q", route.path, status, body, route.text)
			}
		}
	})
}

var (
	documentedMetric = regexp.MustCompile("(?m)^\\| `(atomgate_\\w+)` \\| (\\w+) \\|")
	// Of the libraries' own metrics, one of each collector stands for the rest.
	promisedMetric = regexp.MustCompile(`^(# TYPE )?(atomgate_|go_goroutines|process_cpu_seconds_total)`)
	versionLabel   = regexp.MustCompile(`version="[^"]*"`)
)

// metrics gives both versions the same work, and finds each of the release's
// types and series, with its labels' values and its buckets, in the present one.
func (v versions) metrics(t *testing.T) {
	// The address of Redis is a label, so both have the same one.
	redis := testredis.Server(t)
	relay := testredis.NewRelay(t, redis.Addr())
	scrape := func(build launch.Build) []string {
		_, err := redis.Do("FLUSHALL")
		testredis.Must(t, err)
		sidecar := v.takeTour(t, build, relay)
		// A command may be counted after its reply is sent, but before the connection's end is.
		var body string
		testredis.Eventually(t, "the client to be gone", func() bool {
			_, body = get(t, sidecar, "/metrics")
			return strings.Contains(body, "\natomgate_clients 0\n")
		})
		_, body = get(t, sidecar, "/metrics")
		return metricNames(body)
	}
	released, present := scrape(v.released), scrape(v.present)

	documented := documentedMetric.FindAllStringSubmatch(v.releasedFile(t, "docs/operations.md"), -1)
	if len(documented) == 0 {
		t.Fatal("found no metrics in the release's manual")
	}
	for _, metric := range documented {
		if !slices.Contains(released, "# TYPE "+metric[1]+" "+metric[2]) {
			t.Errorf("the tour does not make the release show %s", metric[1])
		}
	}
	for _, name := range released {
		if !slices.Contains(present, name) {
			t.Errorf("/metrics no longer has %s", name)
		}
	}
}

// metricNames returns the TYPE lines of a scrape, and its series without their values.
func metricNames(scrape string) []string {
	var names []string
	for line := range strings.SplitSeq(scrape, "\n") {
		if !promisedMetric.MatchString(line) {
			continue
		}
		if !strings.HasPrefix(line, "#") {
			line = line[:strings.LastIndexByte(line, ' ')]
		}
		names = append(names, versionLabel.ReplaceAllString(line, "version"))
	}
	return names
}

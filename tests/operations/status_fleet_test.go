package operations

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestTheFleetsPage(t *testing.T) {
	t.Parallel()
	redis := testredis.Server(t)
	const shop = patient + "fleet: {name: shop}\nboards: [{match: privateboard, order: asc}]\n"
	const usual = shop + "quotas: {api: {limit: 5, window: 1m}, web: {limit: 1, window: 1h}}\n"
	start := func() *testgate.Gate { return testgate.Start(t, testgate.Options{Upstream: redis.URL(), YAML: usual}) }
	other := start()
	client := other.Dial(t)
	// change also has the sidecar write its summary.
	change := func(yaml string) {
		rewrite(t, other, yaml)
		testredis.Eventually(t, "a reload of steady files", func() bool {
			err := other.Reload()
			return err == nil || !strings.Contains(err.Error(), "while they were being read")
		})
		client.Expect("[...]", "GATE.FLEET")
	}
	repeat(client, 3, "QUOTA.TAKE web privatesubject")
	client.Expect("1", "SETNX", "job:privatekey", "v")
	client.Expect(`"v"`, "EVAL", "return redis.call('GET', 'job:privatekey')", "0")
	client.Expect("[...]", "GATE.FLEET")

	gate := start()
	page := awaitPage(t, gate, "findings", `^Policy findings the fleet .* lock_without_ttl SETNX job:\*`)
	contains(t, section(page, "fleet"), "the fleet 2 in all", gate.Addr()+") this one", other.Addr(), other.AdminAddr())
	lacks(t, section(page, "attention"), "The sidecar")

	host, _ := os.Hostname()
	odd := "The sidecar " + regexp.QuoteMeta(host+" ("+other.Addr()+") ")
	for yaml, line := range map[string]string{
		strings.Replace(usual, "limit: 5", "limit: 6", 1): `differs from .* in quotas.api \(6 per 1m, against 5 per 1m\)\.`,
		strings.Replace(usual, "asc", "desc", 1):          `differs from .* in boards\[0\]\.`,
		shop + "quotas: {api: {limit: 5, window: 1m}}":    `differs from .* in quotas.web \(missing\)\.`,
		usual + "policy: {audit: true}":                   "is in audit mode, while .* is in enforce mode",
		usual + "privatetypo: 1":                          "refused its new config",
	} {
		change(yaml)
		awaitPage(t, gate, "attention", odd+line)
		change(usual)
	}
	change("privatetypo: 1")

	direct := testredis.Dial(t, redis.Addr())
	for _, key := range direct.Do("KEYS", "*#fleet:*").Strings() {
		lacks(t, direct.Do("GET", key).Raw+direct.Do("ZRANGE", key, "0", "-1").Raw, "private")
		if direct.Int("PTTL", key) <= 0 {
			t.Errorf("%s does not expire", key)
		}
	}

	// With upstream.timeout at a minute, anything that waited for Redis would take that long.
	testredis.Must(t, redis.Pause())
	defer func() { _ = redis.Resume() }()
	testredis.Eventually(t, "the page to load within two seconds", func() bool {
		began := time.Now()
		_, page = gate.Get(t, "/")
		return time.Since(began) < 2*time.Second
	})
	contains(t, page, "<h1>Calls are stalling", "were last read", "lock_without_ttl")
}

package policy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// user declares one whose password is "secret".
func user(name, settings string) string {
	return fmt.Sprintf("  - {name: %s, password_sha256: %x, %s}\n", name, sha256.Sum256([]byte("secret")), settings)
}

func TestExemptions(t *testing.T) {
	t.Parallel()
	yaml := patient + `
policy:
  exempt:
    - {rule: cross_slot, keys: [celery*, unacked*], users: worker, reason: Celery's transactions}
    - {rule: dangerous, commands: [keys, CONFIG]}
    - {rule: dangerous, keys: "*"}
users:
` + user("worker", "") + user("web", "") + user("ops", "policy: {cross_slot: warn, raw_script: deny}") + user("narrow", "commands: [GET]")
	eachUpstream(t, func(t *testing.T, url string, cluster bool) {
		g := testgate.Start(t, testgate.Options{Upstream: url, YAML: yaml})
		c := g.Dial(t)
		c.Play(`
			AUTH narrow secret => OK
			KEYS x => -NOPERM ...
			AUTH web secret => OK
			KEYS x => []
			FLUSHALL => -POLICY ...
			MSET celery 1 unacked 2 => -CROSSSLOT ...
			EVAL "return 1" 0 => 1
			AUTH ops secret => OK
			EVAL "return 1" 0 => -POLICY ...`)
		if cluster {
			c.Play(`
				MSET a 1 b 2 => -CROSSSLOT ...
				AUTH worker secret => OK
				MSET celery 1 unacked 2 => -CROSSSLOT ...`)
			return
		}
		c.Play(`
			MSET a 1 b 2 => OK
			AUTH worker secret => OK
			MSET celery 1 unacked 2 => OK
			MSET celery 1 other 2 => -CROSSSLOT ...
			MULTI => OK
			SET celery 1 => QUEUED
			SET unacked 1 => QUEUED
			EXEC => [OK OK]
			MULTI => OK
			SET other 1 => QUEUED
			SET unacked 1 => -CROSSSLOT ...
			DISCARD => OK
			MULTI => OK
			SET celery 1 => QUEUED
			SET unacked 1 => QUEUED
			SET {celery}:other 1 => -CROSSSLOT ...
			DISCARD => OK`)
		exempt := g.Metric(t, `atomgate_policy_exempt_total{rule="cross_slot"}`)
		if warned := violations(t, g, "cross_slot", "warn"); exempt != 3 || warned != 1 {
			t.Errorf("%v uses were exempt and %v warned of, want 3 and 1", exempt, warned)
		}
	})
}

func TestAUsersConnections(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{YAML: "users:\n" + user("app", "max_clients: 2") + user("other", "")})
	testredis.PlayClients(t, g.Addr(), `
		a AUTH app secret => OK
		a AUTH app secret => OK
		b HELLO 2 AUTH app secret => [...]
		c AUTH app secret => -ERR max number of clients reached: the user app may have 2...
		c HELLO 3 AUTH app secret => -ERR max number of clients...
		c GET k => -NOAUTH ...
		b AUTH other secret => OK
		c AUTH app secret => OK
		a RESET => RESET
		b AUTH app secret => OK
		b GET k => nil`)
	testredis.Eventually(t, "the connections to be given back", func() bool { return g.Metric(t, `atomgate_user_clients{user="app"}`) == 0 })
	for series, want := range map[string]float64{`atomgate_user_rejected_total{user="app"}`: 2, `atomgate_user_commands_total{user="app"}`: 4} {
		if got := g.Metric(t, series); got != want {
			t.Errorf("%s is %v, want %v", series, got, want)
		}
	}
}

func TestAUserOverItsRateIsSlowedAndNotFailed(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{YAML: "users:\n" + user("app", "max_rate: 1") + user("other", "")})
	c, bystander := g.Dial(t), g.Dial(t)
	c.Expect("OK", "AUTH", "app", "secret")
	bystander.Expect("OK", "AUTH", "other", "secret")
	const sent = 3600
	c.Write(strings.Repeat(testredis.Encode("INCR", "n"), sent))
	c.ExpectAll(t, "1", "2")
	if n := bystander.Int("GET", "n"); n > sent/10 || g.Metric(t, `atomgate_user_slowed_seconds_total{user="app"}`) == 0 {
		t.Errorf("%d commands ran at once", n)
	}
	testredis.Must(t, os.WriteFile(g.ConfigFile, []byte("users:\n"+user("app", "")), 0o600))
	testredis.Must(t, g.Reload())
	for n := 3; n <= sent; n++ {
		c.ExpectNext(fmt.Sprint(n))
	}
}

func TestFailedLoginsAreCountedAndLoggedWithoutTheirText(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{YAML: "users:\n" + user("app", "")})
	c := g.Dial(t)
	c.SendAll("AUTH hunter2 app", "HELLO 3 AUTH app hunter2", "AUTH app hunter2", "AUTH app secret")
	c.ExpectAll(t, "-WRONGPASS ...", "-WRONGPASS ...", "-WRONGPASS ...", "OK")
	known, unknown := g.Metric(t, `atomgate_failed_logins_total{user="app"}`), g.Metric(t, `atomgate_failed_logins_total{user="(unknown)"}`)
	logged := strings.Count(g.Log(), "a login failed")
	if known != 2 || unknown != 1 || logged == 0 || logged == 3 || strings.Contains(g.Log(), "hunter2") {
		t.Errorf("counted %v and %v, and logged:\n%s", known, unknown, g.Log())
	}
}

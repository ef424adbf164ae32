package policy

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// rollout is traffic under audit, what its baseline says, and what enforcing that then does.
type rollout struct {
	audited, enforced string
	says, lacks       []string
}

// forTenants repeats commands with each tenant's name in place of TENANT.
func forTenants(commands string) (all string) {
	for _, tenant := range []string{"acme", "globex", "initech", "hooli", "wonka"} {
		all += strings.ReplaceAll(commands, "TENANT", tenant) + ";"
	}
	return all
}

var rollouts = map[string]rollout{
	"tenants first": {
		audited: forTenants("MULTI;SET TENANT:cart 1;SET latest 1;EXEC"),
		says:    []string{"# Joined ", `"acme:*", "globex:*", `, `# Wide: "*:*"`, "keys: ['*:*', latest]"},
		enforced: `
			MULTI => OK
			SET sixth:cart 1 => QUEUED
			SET latest 1 => QUEUED
			SET other 1 => -CROSSSLOT ...
			DISCARD => OK
			MSET sixth:cart 1 latest 1 => -CROSSSLOT ...`,
	},
	"tenants last, and a command that one has used": {
		audited:  forTenants("MSET latest 1 cart_TENANT 1 total_TENANT 1") + "MSETNX latest 1 cart_acme 1",
		says:     []string{"# Joined ", "keys: [cart_*, latest, total_*]"},
		lacks:    []string{"Wide"},
		enforced: "MSET latest 1 cart_sixth 1 total_sixth 1 => OK\nMSETNX latest 1 cart_sixth 1 => 0\nMSET latest 1 order_sixth 1 => -CROSSSLOT ...",
	},
	"shapes that go together, and plain names": {
		audited:  "MSET user:1 a cart:1 b order:1 c;MSET user:2 a cart:2 b order:2 c;MSETNX a:1 1 b:1 1;MSETNX c:1 1 d:1 1;" + forTenants("SUNION TENANT latest0"),
		lacks:    []string{"#"},
		enforced: "MSET user:3 a cart:3 b order:3 c => OK\nMSET user:3 a bill:3 b => -CROSSSLOT ...",
	},
	"a setting that is read": {
		audited: "CONFIG GET notify-keyspace-events",
		says:    []string{"parameters: [notify-keyspace-events]", "# CONFIG SET is allowed even if it was not seen"},
		enforced: `
			CONFIG SET Notify-Keyspace-Events Egx => OK
			CONFIG SET maxmemory 1 => -POLICY ...
			CONFIG SET notify-keyspace-events Egx maxmemory 1 => -POLICY ...
			CONFIG GET * => -POLICY ...
			CONFIG RESETSTAT => -POLICY ...`,
	},
	"a setting's value": {
		audited:  "CONFIG SET masterauth secret",
		says:     []string{"parameters: [masterauth]"},
		lacks:    []string{"secret"},
		enforced: "CONFIG SET masterauth other => OK\nCONFIG SET maxmemory 1 => -POLICY ...",
	},
	"wide": {
		audited:  "CLIENT SETNAME cron;KEYS none;MSET 550e8400-e29b-41d4:a 1 9f86d081-884c-4d65:b 2",
		says:     []string{`# Wide: "*:*" matches almost any key. To narrow it`, `# Wide: this exempts every client, and was seen from "cron".`, "add users: [NAME]"},
		lacks:    []string{"Joined"},
		enforced: "KEYS none => []\nFLUSHALL => -POLICY ...",
	},
}

func TestBaselines(t *testing.T) {
	t.Parallel()
	url, binary := testredis.Server(t).URL(), testgate.Build(t)
	for name, r := range rollouts {
		t.Run(name, func(t *testing.T) {
			common := patient + "fleet: {name: " + strings.NewReplacer(" ", "-", ",", "", "'", "").Replace(name) + "}\n"
			g := testgate.Start(t, testgate.Options{Upstream: url, YAML: common + "policy: {audit: true}"})
			report := func(flags ...string) string {
				output, err := exec.Command(binary, append([]string{"report", "--fleet", "--url", "redis://" + g.Addr()}, flags...)...).Output()
				testredis.Must(t, err)
				return string(output)
			}
			c, audited := g.Dial(t), strings.Split(strings.TrimSuffix(r.audited, ";"), ";")
			run(t, c, audited...)
			baseline := report("--baseline")
			t.Log(baseline)
			for _, text := range append(r.says, r.lacks...) {
				if want := !strings.Contains(strings.Join(r.lacks, "\n"), text); strings.Contains(baseline, text) != want {
					t.Errorf("whether the baseline has %s should be %v", text, want)
				}
			}
			testredis.Must(t, os.WriteFile(g.ConfigFile, []byte(common+baseline), 0o600))
			testredis.Must(t, g.Reload())
			run(t, c, audited...)
			c.Play(r.enforced)
			if table := report(); !strings.Contains(table, "would refuse: 0.\n") || strings.Contains(g.Log(), "policy.exempt") {
				t.Errorf("the baseline does not settle:\n%s", table)
			}
		})
	}
	t.Run("the first line", func(t *testing.T) {
		g := testgate.Start(t, testgate.Options{Audit: true})
		g.Dial(t).Expect("-ERR ...", "MONITOR")
		output, err := exec.Command(binary, "report", "--url", "redis://"+g.Addr()).Output()
		if err != nil || !strings.Contains(string(output), "Commands that fail already, as unsupported: 1.\n") {
			t.Errorf("%v: %s", err, output)
		}
	})
}

func TestAConfigSetThatMayFollowIsWarnedOf(t *testing.T) {
	t.Parallel()
	url := testredis.Server(t).URL()
	for policy, want := range map[string]bool{
		"{audit: true}": true,
		"{audit: true, exempt: [{commands: CONFIG|GET}]}": true,
		"{exempt: [{commands: CONFIG}]}":                  false,
		"{exempt: [{parameters: [notify-*, port]}]}":      false,
		"{dangerous: warn}":                               false,
	} {
		c := testgate.Start(t, testgate.Options{Upstream: url, YAML: patient + "policy: " + policy}).Dial(t)
		run(t, c, "CONFIG GET port", "CONFIG GET notify-keyspace-events")
		got := c.Do("GATE.REPORT")
		if got.Matches(`[...["rule" "config_set_later" ..."count" 1 ...]...]`) != want {
			t.Errorf("%s gave %s", policy, got)
		}
	}
}

func TestAnExemptionOfNoCommandIsWarnedOf(t *testing.T) {
	t.Parallel()
	wrong := []string{"MSETT", "MSETT*", "QUOTA.TAKEE", "SCRIPT|FLUSHH", "NOSUCH.GET"}
	right := []string{"mset", "Z*", "QUOTA.TAKE", "script|flush", "SCRIPT|*"}
	yaml := patient + "policy: {exempt: [{commands: ['" + strings.Join(append(wrong, right...), "', '") + "']}]}"
	g := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: yaml})
	g.Dial(t).Expect("nil", "GET", "k") // By now it has the upstream's table.
	for i, name := range append(wrong, right...) {
		if warned := strings.Contains(g.Log(), `policy.exempt[0] names \"`+name+`\"`); warned != (i < len(wrong)) {
			t.Errorf("whether %s is warned of is %v", name, warned)
		}
	}
}

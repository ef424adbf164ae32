package compat

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

var (
	fleets = feature{checks: checks{"fleet": versions.fleet, "baselines": versions.baselines}}
	dropIn = feature{checks: checks{"drop-in": versions.dropIn}}

	exemptions = feature{
		declared: sections{"policy": `{exempt: [{rule: cross_slot, keys: ["exempt:*"], commands: [MSET], reason: a test}]}`},
		tour: `
			MSET exempt:1 a exempt:2 b => OK
			GATE.KEYS HOT => [...]
			GATE.KEYS BIG => []`,
	}
)

// fleet has each version read the other's summary, and add to its findings.
func (v versions) fleet(t *testing.T) {
	v.declared = v.declared.with(sections{"fleet": "{name: shop}"})
	v.bothWays(t, func(t *testing.T, first, second launch.Build) {
		p := v.newPair(t, first, second)
		// GATE.FLEET writes the summary of the sidecar that is asked.
		for i := range p.sidecars {
			p.dial(t, i).Play(`
				SETNX job:1 v => ...
				QUOTA.TAKE hourly a => [1 ...]
				GATE.SCRIPTS => [["script" "QUOTA.TAKE" ...]]
				GATE.FLEET => [...]`)
		}
		const (
			member  = `["id" "..." "version" "..." "config_hash" "..." "mode" "enforce" "age" ...]`
			finding = `[["rule" "lock_without_ttl" "command" "SETNX" "keys" "job:*" "who" "" "count" 2 "fix" "..." "level" "warning" "age" ... "user" "" "globs" []]]`
			script  = `[["script" "QUOTA.TAKE" "origin" "builtin" "calls" 2 "mean_us" ... "worst_us" ... "budget_us" 10000 "overruns" ... "state" "..." "owner" "" "first_line" ""]]`
		)
		for i := range p.sidecars {
			client := p.dial(t, i)
			members := client.Expect("["+member+" "+member+"]", "GATE.FLEET").Elems
			if members[0].Field("config_hash").Text != members[1].Field("config_hash").Text {
				t.Errorf("one config has two hashes: %v", members)
			}
			client.Await(t, finding, "GATE.REPORT", "FLEET")
			client.Await(t, script, "GATE.SCRIPTS", "FLEET")
		}

		p.sidecars[0].Stop()
		p.dial(t, 1).Expect(finding, "GATE.REPORT", "FLEET")
		expectReport(t, first, p.sidecars[1])
	})
}

// baselines has each version make one of what the other has audited, which the present version must enforce.
func (v versions) baselines(t *testing.T) {
	const traffic = "MSET a:1 v b:1 v => OK\nCONFIG GET maxmemory => [...]"
	v.declared = v.declared.with(sections{"fleet": "{name: shop}"})
	v.declared["policy"] = "{audit: true}"
	v.bothWays(t, func(t *testing.T, first, second launch.Build) {
		p := v.newPair(t, first, second)
		p.dial(t, 0).Play(traffic + "\nGATE.FLEET => [...]")
		baseline := printed(t, launch.SidecarCommand(second.Binary, nil, "report", "--url", "redis://"+p.sidecars[1].Addr(), "--fleet", "--baseline"))
		enforcing := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + baseline})
		enforcing.Dial(t).Play(traffic + "\nMSET a:1 v c:1 v => -CROSSSLOT ...")
	})
}

// expectReport has one version's subcommand read the fleet's findings from a sidecar of the other.
func expectReport(t *testing.T, build launch.Build, sidecar *launch.Sidecar) {
	t.Helper()
	url := "redis://" + sidecar.Addr()
	var findings []struct {
		Rule, Keys string
		Count      int
	}
	text := printed(t, launch.SidecarCommand(build.Binary, nil, "report", "--url", url, "--fleet", "--json"))
	testredis.Must(t, json.Unmarshal([]byte(text), &findings))
	if len(findings) != 1 || findings[0].Rule != "lock_without_ttl" || findings[0].Keys != "job:*" || findings[0].Count != 2 {
		t.Errorf("the report is %s", text)
	}
	baseline := printed(t, launch.SidecarCommand(build.Binary, []string{"ATOMGATE_URL=" + url}, "report", "--baseline"))
	if !strings.HasPrefix(baseline, "policy:") {
		t.Errorf("the baseline is %s", baseline)
	}
}

// dropIn shows that the setting takes effect: a lost reply closes the connection.
func (v versions) dropIn(t *testing.T) {
	v.each(t, func(t *testing.T, build launch.Build) {
		relay := testredis.NewRelay(t, testredis.Server(t).Addr())
		settings := map[string]string{"config": configFile(t, patient), "upstream": relay.URL(), "drop-in": "true"}
		for _, command := range waysToSet {
			client := testredis.Dial(t, testgate.StartProcess(t, command(build.Binary, settings, "serve")).Addr())
			relay.CutReply(lostReply)
			client.Send("INCR", lostReply)
			client.ExpectClosed()
		}
	})
}

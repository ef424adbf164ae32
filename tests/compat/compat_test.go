// Package compat holds the present code to the promises of every release. It
// builds each from the git history, and runs it beside the working tree's sidecar.
package compat

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// releases lists every released commit, oldest first, with what it added to those before it.
var releases = []struct {
	commit string
	adds   []feature
}{
	{"6f324d7", []feature{basics}},
	{"d01f078", []feature{quotaKinds, boardIndexes, guards, queues, semaphores, onceRecords, fleets, exemptions, dropIn}},
}

// meant lists the exported names of publicPackages that are new since the latest release, such as
// "config.Quota.Burst". The next release freezes them for good, so prefer an internal package.
var meant = []string{
	"commands.Attempt.Due",
	"commands.Attempt.Partial",
	"commands.Command.Takes",
	"commands.Denial",
	"commands.Denial.Lasts",
	"commands.Denial.Repeat",
	"commands.Denial.Size",
	"commands.Plan.Denial",
	"commands.Table.IsQuotaKey",
	"commands.Table.Entries",
	"commands.Table.Taker",
	"commands.Lookout.Under",
	"commands.Plan.Breaks",
	"commands.Table.HoldAt",
	"commands.Table.HoldPattern",
	"commands.Table.ListHold",
	"commands.Wait.TryUnder",
	"commands.LockWait.TryUnder",
	"config.Config.ReusePort",
	"config.Config.ShardPorts",
	"config.Limits.DrainDelay",
	"config.Exemption.Parameters",
	"config.Quota.Anchor",
	"config.Quota.Block",
	"config.Quota.CacheDenials",
	"config.Source.SentinelPassword",
	"config.Takes.Anchor",
	"config.Takes.By",
}

// patient keeps a stall of a loaded machine from being taken for an outage.
const patient = "upstream: {timeout: 1m}\n"

// commonChecks apply to every release, with the cases that its features give.
var commonChecks = checks{
	"stored": versions.stored, "resends": versions.resends, "racers": versions.racers,
	"exclusion": versions.exclusion, "wake-ups": versions.wakeUps, "breaks": versions.breaks, "fences": versions.fences,
	"configs": versions.configs, "usage": versions.usage, "flags": versions.flags,
	"errors": versions.errorWords, "routes": versions.routes, "metrics": versions.metrics, "Go names": versions.goNames,
}

// TestReleases builds each version once for all the checks.
func TestReleases(t *testing.T) {
	t.Parallel()
	present, err := launch.BuildPresent(t.TempDir())
	testredis.Must(t, err)
	for i, release := range releases {
		parallel(t, release.commit, func(t *testing.T) {
			released, err := launch.BuildRelease(release.commit, t.TempDir())
			if errors.Is(err, launch.ErrNoCommit) {
				testredis.Missing(t, "a released commit: "+err.Error())
			}
			testredis.Must(t, err)
			v := versions{released: released, present: present, latest: i == len(releases)-1}
			v.add(feature{checks: commonChecks})
			for _, earlier := range releases[:i+1] {
				v.add(earlier.adds...)
			}
			for _, later := range releases[i+1:] {
				v.lack(later.adds...)
			}
			for name, check := range v.checks {
				parallel(t, name, func(t *testing.T) { check(v, t) })
			}
		})
	}
}

func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func TestAMissingCommitIsNamed(t *testing.T) {
	const absent = "0123456789abcdef0123456789abcdef01234567"
	_, err := launch.BuildRelease(absent, t.TempDir())
	if !errors.Is(err, launch.ErrNoCommit) || !strings.Contains(err.Error(), absent) {
		t.Fatalf("got %v", err)
	}
}

// versions is one release, and the code that must keep its promises.
type versions struct {
	released, present launch.Build
	// feature is the sum of those that the release has.
	feature
	// latest is set if no release follows it.
	latest bool
}

// each runs a check on the release too, which shows that it expects only what was promised.
func (v versions) each(t *testing.T, check func(*testing.T, launch.Build)) {
	parallel(t, "released", func(t *testing.T) { check(t, v.released) })
	parallel(t, "present", func(t *testing.T) { check(t, v.present) })
}

// bothWays runs a check with the parts of the two versions swapped the second time.
func (v versions) bothWays(t *testing.T, check func(t *testing.T, first, second launch.Build)) {
	parallel(t, "upgrade", func(t *testing.T) { check(t, v.released, v.present) })
	parallel(t, "rollback", func(t *testing.T) { check(t, v.present, v.released) })
}

func (v versions) releasedFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(v.released.Source, name))
	testredis.Must(t, err)
	return string(text)
}

// teamScripts are the Lua files that a config of this suite may name.
var teamScripts = map[string]string{
	// The reply has every type that a receipt packs.
	"tally.lua": `return {redis.call('INCRBY', KEYS[1], ARGV[1]), 'text', {ok = 'DONE'}, {1, {2}}, false, true}`,
	// It ends by Redis's clock, so it overruns a budget of 1 ms on any machine.
	"slow.lua": `local function now() local t = redis.call('TIME') return t[1] * 1000 + t[2] / 1000 end
local stop = now() + 10
for _ = 1, 1000000 do if now() >= stop then break end end
return 1`,
}

// configFile writes a config with teamScripts beside it, and returns its path.
func configFile(t *testing.T, yaml string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range teamScripts {
		testredis.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	path := filepath.Join(dir, "atomgate.yaml")
	testredis.Must(t, os.WriteFile(path, []byte(yaml), 0o600))
	return path
}

func serve(t *testing.T, build launch.Build, upstream, config string) *launch.Sidecar {
	t.Helper()
	return testgate.StartProcess(t, launch.SidecarCommand(build.Binary, nil, "--upstream", upstream, "--config", config))
}

// inMiddayZone replaces ZONE with a zone in which it is about noon, so that no day, week or month ends during a test.
func inMiddayZone(text string) string { return strings.ReplaceAll(text, "ZONE", middayZone) }

var middayZone = fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12)

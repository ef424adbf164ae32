package apps

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// TestFromAuditToEnforcement is the rollout that docs/policy.md describes.
func TestFromAuditToEnforcement(t *testing.T) {
	t.Parallel()
	const common = "fleet: {name: shop}\nupstream: {timeout: 30s}\nlimits: {drain: 200ms}\n"
	server, binary := testredis.Server(t), testgate.Build(t)
	var gates []*testgate.Gate
	var callers []*process
	for range 2 {
		gates = append(gates, testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: common + "policy: {audit: true}", DropIn: true}))
	}
	var queues []app
	for _, name := range []string{"Celery", "Sidekiq"} {
		queues = append(queues, apps[slices.IndexFunc(apps, func(a app) bool { return a.name == name })])
	}
	for i, queue := range queues {
		callers = append(callers, queue.client(t).start(t, gates[i].Addr()))
		queue.worker(t).start(t, gates[1-i].Addr())
	}
	jobs := 0
	work := func() {
		for range jobsInARound {
			for _, caller := range callers {
				jobs++
				caller.send(fmt.Sprint("job job:", jobs))
			}
			for _, caller := range callers {
				if _, failure := caller.receive(); failure != "" {
					t.Fatalf("a job failed: %s", failure)
				}
			}
		}
	}
	report := func(flags ...string) string {
		gates[1].Dial(t).Expect("[...]", "GATE.FLEET") // This saves waiting for its next summary.
		output, err := exec.Command(binary, append([]string{"report", "--fleet", "--url", "redis://" + gates[0].Addr()}, flags...)...).Output()
		testredis.Must(t, err)
		return string(output)
	}

	work()
	gates[0].Dial(t).Play(`
		SET spins:asha 1 => OK
		GET spins:asha => "1"
		SET spins:asha 2 => OK
		SET lock:report t NX PX 30000 => OK
		DEL lock:report => 1`)
	gates[1].Dial(t).Play(`
		SET board:chess {} => OK
		GET board:chess => "{}"
		SET board:chess {"asha":5} => OK`)

	var findings []finding.Finding
	testredis.Must(t, json.Unmarshal([]byte(report("--json")), &findings))
	var races []string
	for _, f := range slices.DeleteFunc(findings, func(f finding.Finding) bool { return f.Level == finding.WouldRefuse })[:3] {
		races = append(races, string(f.Level)+" "+f.Shape)
	}
	table := report()
	t.Log(table)
	if want := []string{"race lock:*", "race board:*", "race spins:*"}; !slices.Equal(races, want) || !strings.Contains(table, "cross_slot") {
		t.Fatalf("the first findings that enforcing would let pass are %q, want %q", races, want)
	}

	baseline := report("--baseline")
	t.Log(baseline)
	for _, gate := range gates {
		testredis.Must(t, os.WriteFile(gate.ConfigFile, []byte(common+baseline), 0o600))
		testredis.Must(t, gate.Reload())
	}
	if table := report(); !strings.Contains(table, "\nExempt\n") {
		t.Errorf("the baseline settles nothing in:\n%s", table)
	}
	work()
	for _, gate := range gates {
		c := gate.Dial(t)
		c.Expect(`"...audit:0..."`, "INFO", "atomgate")
		c.Expect("-CROSSSLOT ...", "MSET", "cart:1", "a", "cart:2", "b")
	}
	if again := report("--baseline"); strings.Contains(again, "cart") {
		t.Errorf("what was refused is in the next baseline:\n%s", again)
	}
}

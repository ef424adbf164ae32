// Package differential keeps the rule that the sidecar does no harm: what runs
// without errors against Redis directly runs without errors through it.
//
// A seed makes a mix of clients and conditions. It is played on two servers at
// once, directly and through a sidecar, and each client knows every reply that
// it should get.
//
// ATOMGATE_MIX_SEED sets the first seed, and ATOMGATE_MIXES how many are played.
package differential

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// harmfulRelease shares its links among all clients, and resets them in a stall.
const harmfulRelease = "6f324d7"

// Transactions and scripts read the stock, which is in other slots than their own keys.
var sidecarConfig = fmt.Sprintf("upstream: {timeout: %v}\npolicy: {cross_slot: off}\n", timeout)

func TestNoHarm(t *testing.T) {
	t.Parallel()
	testredis.NeedServer(t)
	// A process of its own: beside the clients, under the race detector, it could wait a timeout for a core.
	binary := testgate.Build(t)
	first := testredis.Setting(t, "ATOMGATE_MIX_SEED", "1")
	for i := range testredis.Setting(t, "ATOMGATE_MIXES", "2") {
		m := newMix(first + i)
		m.harden()
		t.Run(fmt.Sprint("seed ", m.seed), func(t *testing.T) {
			t.Parallel()
			harms := compare(t, m, binary)
			for _, harm := range harms[:min(len(harms), 20)] {
				t.Error(harm)
			}
			if len(harms) > 0 {
				t.Errorf("%d failures only through the sidecar, with %v", len(harms), m)
			}
		})
	}
}

func TestAHarmfulReleaseIsCaught(t *testing.T) {
	t.Parallel()
	testredis.NeedServer(t)
	build, err := launch.BuildRelease(harmfulRelease, t.TempDir())
	if errors.Is(err, launch.ErrNoCommit) {
		testredis.Missing(t, "a released commit: "+err.Error())
	}
	testredis.Must(t, err)

	// Each failure there can cost a timeout, so these mixes are cut short.
	limited := newMix(1)
	limited.rounds = limited.rounds[:longStallRound]
	stalled := newMix(2)
	stalled.rounds = stalled.rounds[longStallRound:][:1]
	for _, test := range []struct {
		mix  mix
		want error
	}{{limited, errInterrupted}, {stalled, errLostJob}} {
		t.Log(findHarm(t, test.mix, build.Binary, test.want))
	}
}

// findHarm plays a mix again if need be, since who shares a link with an offender is up to the scheduler.
func findHarm(t *testing.T, m mix, binary string, want error) failure {
	const plays = 10
	for range plays {
		for _, harm := range compare(t, m, binary) {
			if errors.Is(harm.err, want) {
				return harm
			}
		}
	}
	t.Fatalf("%q is not among the harms of %d plays", want, plays)
	return failure{}
}

func TestOnlyTheStatedExceptionsAreExcused(t *testing.T) {
	t.Parallel()
	interrupted := fmt.Errorf("%w: UNCERTAIN", errInterrupted)
	wrong := errors.New("got 2, want 1")
	here := turn{round: 1, client: "reader 1"}
	for name, test := range map[string]struct {
		sidecar failure
		direct  []failure
		harm    bool
	}{
		"an error in calm":              {sidecar: failure{here, interrupted, false}, harm: true},
		"an error in a long stall":      {sidecar: failure{here, interrupted, true}},
		"a wrong reply in a long stall": {sidecar: failure{here, wrong, true}, harm: true},
		"a lost job in a long stall":    {sidecar: failure{here, errLostJob, true}, harm: true},
		"an error on both sides":        {sidecar: failure{here, interrupted, false}, direct: []failure{{here, wrong, false}}},
		"an error of another client": {
			sidecar: failure{here, interrupted, false},
			direct:  []failure{{turn{round: 1, client: "reader 2"}, interrupted, false}},
			harm:    true,
		},
	} {
		if got := harmsAmong([]failure{test.sidecar}, test.direct); (len(got) > 0) != test.harm {
			t.Errorf("%s: harm is %v, but the harms are %v", name, test.harm, got)
		}
	}
}

// compare plays a mix on both sides, and returns what went wrong only through the sidecar.
func compare(t *testing.T, m mix, binary string) []failure {
	direct := newSide(t, m)
	through := newSide(t, m)
	config := filepath.Join(t.TempDir(), "atomgate.yaml")
	testredis.Must(t, os.WriteFile(config, []byte(sidecarConfig), 0o600))
	cmd := launch.SidecarCommand(binary, nil, "--config", config, "--upstream", through.network.URL())
	through.addr = testgate.StartProcess(t, cmd).Addr()
	through.sidecar = true

	var sides sync.WaitGroup
	sides.Go(direct.play)
	sides.Go(through.play)
	sides.Wait()

	// A failure here would excuse one there, so only those that the mix asks for may occur.
	for _, f := range direct.failures {
		if !m.isOffender(f.client) {
			t.Errorf("directly, %v", f)
		}
	}
	t.Logf("%v: %d failures directly, %d through the sidecar; %d of %d rounds had a long stall",
		m, len(direct.failures), len(through.failures), through.longStalls, len(m.rounds))
	return harmsAmong(through.failures, direct.failures)
}

// harmsAmong leaves out what also failed directly, and commands that a long stall interrupted.
func harmsAmong(failures, direct []failure) []failure {
	return slices.DeleteFunc(slices.Clone(failures), func(f failure) bool {
		failsDirectly := slices.ContainsFunc(direct, func(d failure) bool { return d.turn == f.turn })
		timedOut := f.inLongStall && errors.Is(f.err, errInterrupted)
		return failsDirectly || timedOut
	})
}

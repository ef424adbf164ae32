// Package faults checks the sidecar's guarantees while a seeded schedule breaks
// things. Many clients work through two sidecar processes. The history of each
// key must be linearizable, and each job of a queue must arrive once.
//
// ATOMGATE_FAULT_OPS sets the least number of operations, over all topologies,
// and ATOMGATE_FAULT_SEED the schedule. ATOMGATE_TEST_RACE=1 gives the sidecars
// the race detector.
package faults

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// opsPerFault sets how many faults a long run has. A short one has each fault once.
const opsPerFault = 8000

func TestUnderFaults(t *testing.T) {
	testredis.NeedServer(t)
	binary := testgate.Build(t)
	ops, seed := int64(testredis.Setting(t, "ATOMGATE_FAULT_OPS", "24000")), testredis.Setting(t, "ATOMGATE_FAULT_SEED", "1")
	run := func(name string, scenario func(*rig)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(&rig{t: t, binary: binary, random: rand.New(rand.NewPCG(seed, 0))})
		})
	}
	topologies := map[string]func(*rig){"single": (*rig).single, "cluster": (*rig).cluster, "sentinel": (*rig).sentinel}
	for name, build := range topologies {
		run("linearizable/"+name, func(r *rig) {
			build(r)
			linearizable(r, seed, ops/int64(len(topologies))+1)
		})
	}
	run("fences rise/cluster", func(r *rig) { fencesRise(r, seed, r.lossyCluster()) })
	run("fences rise/sentinel", func(r *rig) { fencesRise(r, seed, r.lossyGroup()) })
}

func linearizable(r *rig, seed uint64, ops int64) {
	t, w := r.t, &workload{recorder: newRecorder()}
	var schedule []fault
	for len(schedule) == 0 || len(schedule) < int(ops/opsPerFault) {
		for _, i := range r.random.Perm(len(r.faults)) {
			schedule = append(schedule, r.faults[i])
		}
	}

	stop := race(t, seed, r.addrs, racers, w.pipeline)
	var short leases
	stopLeases := race(t, seed, r.addrs, leaseClients, short.step)
	stretch := ops/int64(len(schedule)+1) + 1
	work := func() {
		// Clients are still at full speed when the next fault comes.
		next := w.issued.Load() + stretch
		w.due.Store(next + stretch/2)
		for w.issued.Load() < next && !t.Failed() {
			seen := w.issued.Load()
			testredis.Eventually(t, "the clients to get on", func() bool { return w.issued.Load() > seen || t.Failed() })
		}
	}
	injected := map[string]int{}
	jobs := 0
	for i, f := range schedule {
		if work(); t.Failed() {
			t.Fatalf("seed %d, after %v", seed, injected)
		}
		tag := liveKey(w.issued.Load(), r.random).tag()
		r.hotSlot = slotOf(tag)
		jobs += r.runQueue(tag, strconv.Itoa(i), f)
		injected[f.name]++
	}
	work()
	stop()
	stopLeases()

	t.Logf("%d holds with a short ttl; %d holds were broken", len(short.all), w.broken)
	if w.broken == 0 {
		t.Error("no break met its hold")
	}
	testredis.Must(t, short.check())
	t.Logf("seed %d: %d operations on %d keys; %d UNCERTAIN, %d UNAVAILABLE, %d cut off by a killed sidecar, %d resends; %d jobs; %d faults: %v",
		seed, w.issued.Load(), len(w.histories), w.uncertain, w.unavailable, w.cutOff, w.resent, jobs, len(schedule), injected)
	c := &caller{t: t, addrs: r.addrs}
	defer c.move()
	w.verify(c)
}

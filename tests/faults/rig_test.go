package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// timeout is the sidecars' upstream.timeout. A stall may be shorter or longer.
const timeout = 400 * time.Millisecond

// rig is two sidecar processes in front of some servers, and the faults that can befall them.
type rig struct {
	t      *testing.T
	binary string
	random *rand.Rand
	// hotSlot is a slot that clients are using, and master returns its server.
	hotSlot int
	master  func() *launch.Server

	addrs    []string
	sidecars [2]*launch.Sidecar
	faults   []fault
}

type fault struct {
	name   string
	effect effect
	inject func()
}

// effect is the worst that a fault does to a link.
type effect int

const (
	delays effect = iota
	breaks
)

func (r *rig) must(err error) {
	r.t.Helper()
	testredis.Must(r.t, err)
}

func (r *rig) do(server *launch.Server, args ...string) {
	r.t.Helper()
	_, err := server.Do(args...)
	r.must(err)
}

func (r *rig) linger() { time.Sleep(time.Duration(r.random.Int64N(int64(2 * timeout)))) }

// outlastProbes waits until a sidecar has surely found its Redis silent.
func outlastProbes() { time.Sleep(4 * timeout) }

// start runs the sidecars with the given fields of the upstream section.
func (r *rig) start(upstream string) {
	config := filepath.Join(r.t.TempDir(), "atomgate.yaml")
	text := fmt.Sprintf("upstream: {timeout: %v, %s}\nreceipts: {ttl: 24h}\nboards: [{match: '*', ties: first, data: true}]\n", timeout, upstream) + groupQuotas
	r.must(os.WriteFile(config, []byte(text), 0o600))
	for i := range r.sidecars {
		r.sidecars[i] = testgate.StartProcess(r.t, launch.SidecarCommand(r.binary, nil, "--config", config))
		r.addrs = append(r.addrs, r.sidecars[i].Addr())
	}
	r.awaitService()
}

// awaitService waits until each sidecar can write, to every shard of a new cluster.
func (r *rig) awaitService() {
	r.t.Helper()
	for _, addr := range r.addrs {
		testredis.Eventually(r.t, "the sidecar at "+addr+" to serve", func() bool {
			conn, err := testredis.Connect(addr)
			if err != nil {
				return false
			}
			defer conn.Close()
			return !slices.ContainsFunc([]string{"a", "b", "c"}, func(key string) bool {
				reply, err := conn.Do("INCR", key)
				return err != nil || reply.Err() != nil
			})
		})
	}
}

// addCommon adds the faults of any topology, aimed at the master that is busy.
func (r *rig) addCommon(master func() *launch.Server) {
	r.master = master
	freeze := func(wait func()) {
		server := master()
		r.must(server.Pause())
		wait()
		r.must(server.Resume())
	}
	r.faults = append(r.faults,
		fault{"flush scripts", delays, func() { r.do(master(), "SCRIPT", "FLUSH") }},
		fault{"kill connections", breaks, func() { r.do(master(), "CLIENT", "KILL", "TYPE", "normal") }},
		fault{"freeze Redis", delays, func() { freeze(r.linger) }},
		fault{"freeze Redis for long", delays, func() { freeze(outlastProbes) }},
		fault{"kill a sidecar", breaks, func() { r.must(r.sidecars[r.random.IntN(len(r.sidecars))].Restart()) }})
}

func (r *rig) single() {
	server := testredis.Server(r.t)
	// The other topologies announce their own addresses, which would lead past a relay.
	network := testredis.Delay(r.t, server.Addr(), time.Millisecond)
	relay := testredis.NewRelay(r.t, network.Addr())
	r.start("url: " + relay.URL())
	r.addCommon(func() *launch.Server { return server })
	r.faults = append(r.faults,
		fault{"change the latency", delays, func() {
			// A spike, and then a level that lasts through the next faults.
			network.SetRoundTrip(timeout / 4)
			r.linger()
			network.SetRoundTrip(time.Duration(r.random.Int64N(int64(5 * time.Millisecond))))
		}},
		fault{"cut links", breaks, relay.CutAll},
		fault{"drop a reply", breaks, func() { relay.CutReply("EVAL").Wait() }},
		fault{"delay a reply", delays, func() {
			trap := relay.HoldReply("EVAL")
			trap.Wait()
			r.linger()
			trap.Release()
		}},
		fault{"stall links", delays, func() {
			relay.Stall()
			r.linger()
			relay.Resume()
		}},
		fault{"refuse dials", breaks, func() {
			relay.Refuse()
			relay.CutAll()
			r.linger()
			relay.Admit()
		}},
		fault{"restart Redis", breaks, func() { r.must(server.Restart(launch.KeepData)) }})
}

// startCluster gives a cluster that never fails over by itself, which on a busy machine would lose writes unasked.
func (r *rig) startCluster() (cluster *launch.Cluster, hotMaster func() *launch.Server) {
	cluster = testredis.Cluster(r.t, launch.ClusterOptions{
		// For twice this time after a failover, no node votes against the same master again.
		Replicas: 1, NodeTimeout: 2 * time.Second, Args: []string{"--cluster-replica-no-failover", "yes"},
	})
	r.start("url: " + cluster.URL())
	return cluster, func() *launch.Server {
		owner, err := cluster.Owner(r.hotSlot)
		r.must(err)
		return owner
	}
}

func (r *rig) cluster() {
	cluster, hotMaster := r.startCluster()
	r.addCommon(hotMaster)
	migrate := fault{"migrate a slot", delays, func() { r.migrate(cluster) }}
	r.faults = append(r.faults, migrate, migrate,
		fault{"restart Redis", breaks, func() {
			r.must(hotMaster().Restart(launch.KeepData))
			r.must(cluster.AwaitSettled())
		}},
		fault{"fail over", breaks, func() {
			_, err := cluster.Failover(hotMaster())
			r.must(err)
		}})
}

// migrate moves a busy slot, and rests with only some of its keys moved.
func (r *rig) migrate(cluster *launch.Cluster) {
	slot := r.hotSlot
	from, err := cluster.Owner(slot)
	r.must(err)
	masters, err := cluster.Masters()
	r.must(err)
	masters = slices.DeleteFunc(masters, func(s *launch.Server) bool { return s == from })
	move, err := cluster.BeginMigration(slot, masters[r.random.IntN(len(masters))])
	r.must(err)
	keys, err := from.Do("CLUSTER", "GETKEYSINSLOT", strconv.Itoa(slot), "100000")
	r.must(err)
	if len(keys) > 1 {
		r.must(move.MoveKeys(keys[:len(keys)/2]...))
	}
	r.linger()
	r.must(move.Finish())
}

// startGroup gives a Sentinel group that fails over only when told to.
func (r *rig) startGroup() (group *launch.Group, master func() *launch.Server) {
	group = testredis.Sentinel(r.t)
	for _, sentinel := range group.Sentinels {
		r.do(sentinel, "SENTINEL", "SET", launch.MasterName, "down-after-milliseconds", "60000", "failover-timeout", "30000")
	}
	r.start(fmt.Sprintf("sentinel: {master: %s, addrs: [%s]}", launch.MasterName, strings.Join(group.Addrs(), ", ")))
	return group, func() *launch.Server {
		r.must(group.AwaitSettled())
		server, err := group.Master()
		r.must(err)
		return server
	}
}

func (r *rig) sentinel() {
	group, master := r.startGroup()
	r.addCommon(master)
	r.faults = append(r.faults, fault{"fail over", breaks, func() {
		// Sentinel has no lossless failover, so writes are held until the replica has them all.
		old := master()
		r.do(old, "CLIENT", "PAUSE", "60000", "WRITE")
		written := r.offset(old)
		for _, node := range group.Nodes {
			testredis.Eventually(r.t, "the replica to catch up", func() bool { return r.offset(node) >= written })
		}
		r.replace(group, old)
	}})
}

func (r *rig) offset(server *launch.Server) int64 {
	info, err := server.Info("replication")
	r.must(err)
	offset, err := strconv.ParseInt(info["master_repl_offset"], 10, 64)
	r.must(err)
	return offset
}

// replace kills a group's master, has the replica promoted, and brings the old master back as its replica.
func (r *rig) replace(group *launch.Group, old *launch.Server) {
	old.Kill()
	heir, err := group.Failover()
	r.must(err)
	r.awaitService()
	r.must(old.Restart(launch.LoseData))
	r.do(old, "REPLICAOF", "127.0.0.1", strconv.Itoa(heir.Port()))
}

func slotOf(tag string) int { return keyslot.Of([]byte(tag)) }

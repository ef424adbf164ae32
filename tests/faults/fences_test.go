package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const lockName = "report"

// grant is a lock won by a new token.
type grant struct{ called, returned, fence int64 }

// rising returns an error if a grant's fence is not above that of every grant which was over before it began.
func rising(grants []grant) error {
	slices.SortFunc(grants, func(a, b grant) int { return cmp.Compare(a.fence, b.fence) })
	var latest grant
	for i, g := range grants {
		if g.returned < latest.called || (i > 0 && g.fence == grants[i-1].fence) {
			return fmt.Errorf("fence %d was given twice, or before the lower %d", g.fence, latest.fence)
		}
		if g.called > latest.called {
			latest = g
		}
	}
	return nil
}

// failover replaces a master with a replica that has missed its last writes.
type failover struct {
	master  func() *launch.Server
	replace func(old *launch.Server)
}

func (r *rig) lossyCluster() failover {
	r.hotSlot = slotOf(lockName)
	cluster, master := r.startCluster()
	return failover{master, func(old *launch.Server) {
		old.Kill()
		_, err := cluster.Failover(old)
		r.must(err)
	}}
}

func (r *rig) lossyGroup() failover {
	group, master := r.startGroup()
	return failover{master, func(old *launch.Server) { r.replace(group, old) }}
}

// fencesRise checks what is left when Redis loses acknowledged writes.
func fencesRise(r *rig, seed uint64, f failover) {
	t := r.t
	var mu sync.Mutex
	var grants []grant
	stop := race(t, seed, r.addrs, racers, func(c *caller, random *rand.Rand) {
		token, called := strconv.FormatUint(random.Uint64(), 36), now()
		replies := c.exchange([]string{"LOCK.ACQUIRE", lockName, token, "100ms"}, []string{"LOCK.RELEASE", lockName, token})
		if fence, err := replies[0].Int(); err == nil {
			mu.Lock()
			grants = append(grants, grant{called, now(), fence})
			mu.Unlock()
		}
		time.Sleep(breather)
	})
	granted := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(grants)
	}
	work := func() {
		enough := granted() + 100
		testredis.Eventually(t, "locks to be granted", func() bool { return granted() >= enough })
	}
	// A fence that only counts shows that writes were lost, and that the check can fail.
	var counted []grant
	count := func(server *launch.Server) {
		called, direct := now(), testredis.Dial(t, server.Addr())
		testredis.Eventually(t, "the master to take a write", func() bool {
			fence, err := direct.Do("INCR", "{"+lockName+"}:naive").Int()
			if err == nil {
				counted = append(counted, grant{called, now(), fence})
			}
			return err == nil
		})
	}

	work()
	old := f.master()
	r.do(old, "ACL", "SETUSER", "default", "-psync", "-sync")
	r.do(old, "CLIENT", "KILL", "TYPE", "replica")
	work()
	count(old)
	f.replace(old)
	count(f.master())
	work()
	stop()

	if err := rising(grants); err != nil {
		t.Error(err)
	}
	if rising(counted) == nil {
		t.Errorf("the failover lost no write: a counted fence gave %v", counted)
	}
}

package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
)

const (
	leaseClients = 6
	leaseTTL     = 40 * time.Millisecond
)

// lease is a hold that was won by a new token. It was surely held from the reply until it ends.
type lease struct {
	name string
	most int
	grant
	ends int64
	// finished is set once its ONCE.DONE is known to have counted.
	finished bool
}

// leases is clients that queue for holds, and let many of them expire.
type leases struct {
	mu  sync.Mutex
	all []lease
	// round names the once-record, and moves on when that is done.
	round int
}

func (l *leases) step(c *caller, random *rand.Rand) {
	l.mu.Lock()
	round := l.round
	l.mu.Unlock()
	token := strconv.FormatUint(random.Uint64(), 36)
	held := lease{most: 1}
	var take, end []string
	switch random.IntN(3) {
	case 0:
		held.name = "short-lock"
		take, end = []string{"LOCK.ACQUIRE"}, []string{"LOCK.RELEASE", held.name, token}
	case 1:
		held.name, held.most = "short-semaphore", places
		take, end = []string{"SEM.ACQUIRE"}, []string{"SEM.RELEASE", held.name, token}
	default:
		held.name = "short-once-" + strconv.Itoa(round)
		take, end = []string{"ONCE.BEGIN"}, []string{"ONCE.DONE", held.name, token, "24h", "1"}
	}
	take = append(take, held.name, token, leaseTTL.String(), "WAIT", "30ms")
	if held.most > 1 {
		take = append(take, "MAX", strconv.Itoa(held.most))
	}

	held.called = now()
	reply := c.exchange(take)[0]
	held.returned = now()
	held.fence, _ = reply.Int()
	if reply.Matches(`["run" ...]`) {
		held.fence, _ = reply.Elems[1].Int()
	}
	time.Sleep(time.Duration(random.Int64N(int64(leaseTTL / 2))))
	// Redis counts in whole milliseconds.
	held.ends = held.called + int64(leaseTTL-2*time.Millisecond)
	if held.fence > 0 && random.IntN(2) == 0 {
		held.ends = min(held.ends, now())
		held.finished = c.exchange(end)[0].Matches("1") && end[0] == "ONCE.DONE"
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if held.fence > 0 {
		l.all = append(l.all, held)
	}
	if reply.Matches(`["done" ...]`) && l.round == round {
		l.round++
	}
}

func (l *leases) check() error {
	byName := map[string][]lease{}
	for _, held := range l.all {
		byName[held.name] = append(byName[held.name], held)
	}
	var wrong []error
	if len(byName) < 3 {
		wrong = append(wrong, fmt.Errorf("only %d names were ever won", len(byName)))
	}
	for _, history := range byName {
		wrong = append(wrong, checkLeases(history))
	}
	return errors.Join(wrong...)
}

// checkLeases returns an error for too many holders, a run after a done, or a fence that does not rise.
func checkLeases(history []lease) error {
	var grants []grant
	for _, one := range history {
		grants = append(grants, one.grant)
		holders := 0
		for _, other := range history {
			if other.returned <= one.returned && one.returned < other.ends {
				holders++
			}
			if one.finished && other.fence > one.fence {
				return fmt.Errorf("%s: run %d came after %d was done", one.name, other.fence, one.fence)
			}
		}
		if holders > one.most {
			return fmt.Errorf("%s had %d holders when fence %d was given", one.name, holders, one.fence)
		}
	}
	return rising(grants)
}

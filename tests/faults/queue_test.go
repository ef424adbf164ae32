package faults

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	workers = 4
	// pace is slow enough that the workers are blocked for most of the time.
	pace = 5 * time.Millisecond
	// farewell is the job that ends a worker.
	farewell = "farewell"
)

// outcome is what a client was told of a push or a pop.
type outcome int

const (
	notRun outcome = iota
	mayHaveRun
	ran
)

func outcomeOf(t *testing.T, reply testredis.Reply) outcome {
	switch class := reply.Class(); {
	case reply.Kind == 0 || class == "UNCERTAIN":
		return mayHaveRun
	case class == "":
		return ran
	// Redis itself unblocks the clients of a master that becomes a replica.
	case class != "UNAVAILABLE" && class != "UNBLOCKED":
		t.Errorf("a queue's command got %v", reply)
	}
	return notRun
}

// ledger is the history of one queue.
type ledger struct {
	mu     sync.Mutex
	pushed map[string]outcome
	// delivered is how often workers were given each job.
	delivered  map[string]int
	unsurePops int
}

func newLedger() *ledger { return &ledger{pushed: map[string]outcome{}, delivered: map[string]int{}} }

func (l *ledger) notePush(job string, o outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pushed[job] = o
}

// notePop records the reply to a BLPOP or a BLMOVE, and returns its job, or "".
func (l *ledger) notePop(t *testing.T, reply testredis.Reply) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch outcomeOf(t, reply) {
	case mayHaveRun:
		l.unsurePops++
	case ran:
		job := reply.Text
		if len(reply.Elems) == 2 {
			job = reply.Elems[1].Text
		}
		l.delivered[job]++
		return job
	}
	return ""
}

func (l *ledger) hasDelivered() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.delivered) > 0
}

// check returns an error unless each job that was pushed arrived once, and no
// other. A job that BLMOVE left in taken has arrived, as an application would
// recover it from there, but only a pop of unknown outcome can have left it.
func (l *ledger) check(taken []string) error {
	moved := map[string]int{}
	for _, job := range taken {
		moved[job]++
	}
	var stranded []string
	for job, push := range l.pushed {
		arrivals := max(l.delivered[job], moved[job])
		switch {
		case arrivals > 1:
			return fmt.Errorf("job %s arrived %d times", job, arrivals)
		case arrivals == 0 && push == ran:
			return fmt.Errorf("job %s was lost", job)
		case arrivals == 1 && push == notRun:
			return fmt.Errorf("job %s arrived, though its push was refused", job)
		case arrivals > l.delivered[job]:
			stranded = append(stranded, job)
		}
	}
	if len(stranded) > l.unsurePops {
		return fmt.Errorf("jobs %v reached no worker, though only %d pops had an unknown outcome", stranded, l.unsurePops)
	}
	return nil
}

// queue is a list with producers and blocked workers, which lasts for one fault.
type queue struct {
	*ledger
	t           *testing.T
	addrs       []string
	list, taken string
	serial      atomic.Int64
}

// runQueue has a queue at work in the slot of tag while a fault is injected, and returns how many jobs it had.
//
// If the fault breaks no link, the workers use BLPOP, and still no job may be
// lost. Otherwise BLPOP would lose jobs on a direct connection too, so they use BLMOVE.
func (r *rig) runQueue(tag, name string, f fault) int {
	t := r.t
	q := &queue{ledger: newLedger(), t: t, addrs: r.addrs, list: "{" + tag + "}:jobs:" + name, taken: "{" + tag + "}:taken:" + name}
	pop := []string{"BLMOVE", q.list, q.taken, "LEFT", "RIGHT", "0"}
	if f.effect == delays {
		pop = []string{"BLPOP", q.list, "0"}
	}

	var producers, consumers sync.WaitGroup
	var over atomic.Bool
	var working atomic.Int64
	finish := sync.OnceFunc(func() {
		over.Store(true)
		producers.Wait()
		// A farewell can be lost or run late, so they are sent until no worker is left.
		c := &caller{t: t, addrs: r.addrs}
		defer c.move()
		for working.Load() > 0 {
			c.exchange([]string{"RPUSH", q.list, farewell})
			time.Sleep(pace)
		}
		consumers.Wait()
	})
	defer finish()
	for i := range workers {
		working.Add(1)
		consumers.Go(func() {
			defer working.Add(-1)
			q.work(i, pop)
		})
	}
	producers.Go(func() { q.produce(&over) })
	if f.effect == delays {
		master := r.master()
		producers.Go(func() { q.produceDirectly(master, &over) })
	}

	testredis.Eventually(t, "a job to arrive", q.hasDelivered)
	f.inject()
	r.awaitService()
	finish()
	if err := q.check(q.readTaken()); err != nil {
		t.Errorf("with %s during %q: %v", pop[0], f.name, err)
	}
	return len(q.pushed)
}

func (q *queue) newJob() string { return strconv.FormatInt(q.serial.Add(1), 10) }

func (q *queue) produce(over *atomic.Bool) {
	c := &caller{t: q.t, addrs: q.addrs}
	defer c.move()
	for !over.Load() {
		job := q.newJob()
		reply := c.exchange([]string{"RPUSH", q.list, job})[0]
		q.notePush(job, outcomeOf(q.t, reply))
		time.Sleep(pace)
	}
}

// produceDirectly has a push waiting when a stall ends. One through a sidecar
// would be UNCERTAIN by then, and so could be lost unnoticed.
func (q *queue) produceDirectly(master *launch.Server, over *atomic.Bool) {
	conn, err := testredis.Connect(master.Addr())
	if err != nil {
		q.t.Error(err)
		return
	}
	defer conn.Close()
	for !over.Load() {
		job := q.newJob()
		reply, err := conn.Do("RPUSH", q.list, job)
		if err != nil {
			q.t.Error(err)
			return
		}
		if slices.Contains([]string{"ASK", "MOVED"}, reply.Class()) {
			return
		}
		q.notePush(job, outcomeOf(q.t, reply))
		time.Sleep(pace)
	}
}

func (q *queue) work(turn int, pop []string) {
	c := &caller{t: q.t, addrs: q.addrs, turn: turn}
	defer c.move()
	for !q.t.Failed() {
		switch q.notePop(q.t, c.exchange(pop)[0]) {
		case farewell:
			return
		case "":
			time.Sleep(breather)
		}
	}
}

func (q *queue) readTaken() []string {
	c := &caller{t: q.t, addrs: q.addrs}
	defer c.move()
	var reply testredis.Reply
	testredis.Eventually(q.t, "the taken jobs to be read", func() bool {
		reply = c.exchange([]string{"LRANGE", q.taken, "0", "-1"})[0]
		return reply.Kind == testredis.Array
	})
	return reply.Strings()
}

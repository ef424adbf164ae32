package faults

import (
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	racers   = 16
	maxDepth = 8
	// breather keeps clients from spinning while a sidecar is away, or while the schedule is behind.
	breather = 20 * time.Millisecond
)

var began = time.Now()

func now() int64 { return int64(time.Since(began)) }

// caller is one client's way to the sidecars.
type caller struct {
	t     *testing.T
	addrs []string
	turn  int
	conn  *testredis.Conn
}

// move makes the next exchange go through the next sidecar.
func (c *caller) move() {
	if c.conn != nil {
		c.conn.Close()
	}
	c.conn, c.turn = nil, c.turn+1
}

// exchange sends a pipeline. Replies that a dead sidecar owes are left zero.
func (c *caller) exchange(commands ...[]string) []testredis.Reply {
	replies := make([]testredis.Reply, len(commands))
	for c.conn == nil {
		if c.conn, _ = testredis.Connect(c.addrs[c.turn%len(c.addrs)]); c.conn == nil {
			if c.move(); c.t.Failed() {
				return replies
			}
			time.Sleep(breather)
		}
	}
	var frames strings.Builder
	for _, args := range commands {
		frames.WriteString(testredis.Encode(args...))
	}
	err := c.conn.Write(frames.String())
	for i := 0; err == nil && i < len(replies); i++ {
		replies[i], err = c.conn.Read()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Errorf("no reply to %q", commands)
	}
	if err != nil {
		c.move()
	}
	return replies
}

// operation is one call of a client, with all its resends.
type operation struct {
	key    key
	input  input
	args   []string
	called int64
}

// recorder keeps the history of each key, and counts how replies came out.
type recorder struct {
	mu        sync.Mutex
	histories map[key][]porcupine.Operation
	// fences has the one that was last given for each hold.
	fences map[key]int64

	uncertain, unavailable, cutOff, resent, broken int
}

func newRecorder() *recorder {
	return &recorder{histories: map[key][]porcupine.Operation{}, fences: map[key]int64{}}
}

func (r *recorder) lastFence(k key) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fences[k]
}

// note records a reply, and reports whether the operation is to be sent again.
func (r *recorder) note(t *testing.T, op operation, reply testredis.Reply) (again bool) {
	entry := porcupine.Operation{Input: op.input, Call: op.called, Output: output{unknown: true}, Return: never}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case reply.Kind == 0:
		r.cutOff++
	case reply.Class() == "UNCERTAIN":
		r.uncertain++
	case reply.Class() == "UNAVAILABLE":
		r.unavailable++
	default:
		value, err := valueOf(op.input, reply)
		if err != nil {
			t.Errorf("%q: %v", op.args, err)
		}
		entry.Output, entry.Return = output{value: value}, now()
		if op.key.isHold() && value > 1 {
			r.fences[op.key] = value
		}
		if op.input.verb == evict {
			r.broken += int(value)
		}
	}
	switch {
	case entry.Return == never && op.key.exact():
		r.resent++
		return true
	case entry.Return == never && (op.input.verb == read || reply.Class() == "UNAVAILABLE"):
		// Left out, so the checker fails if it took effect after all.
	default:
		r.histories[op.key] = append(r.histories[op.key], entry)
	}
	return false
}

// perform sends operations, and resends those with an ID through the other sidecar until they are answered.
func (r *recorder) perform(c *caller, ops []operation) {
	for len(ops) > 0 && !c.t.Failed() {
		commands := make([][]string, len(ops))
		for i, op := range ops {
			commands[i] = op.args
		}
		var left []operation
		for i, reply := range c.exchange(commands...) {
			if r.note(c.t, ops[i], reply) {
				left = append(left, ops[i])
			}
		}
		if ops = left; len(left) > 0 {
			c.move()
			time.Sleep(breather)
		}
	}
}

// workload is clients that race on the live keys.
type workload struct {
	*recorder
	// issued counts operations. Past due, clients slow down until the schedule catches up.
	issued, due atomic.Int64
}

func (w *workload) pipeline(c *caller, random *rand.Rand) {
	ops := make([]operation, 1+random.IntN(maxDepth))
	for i := range ops {
		nth := w.issued.Add(1)
		k := liveKey(nth, random)
		in := k.pick(random, w.lastFence(k))
		ops[i] = operation{k, in, k.command(in, nth), now()}
	}
	if w.perform(c, ops); w.issued.Load() > w.due.Load() {
		time.Sleep(breather)
	}
}

// race has every client repeat step until the function that it returns is called.
func race(t *testing.T, seed uint64, addrs []string, clients int, step func(*caller, *rand.Rand)) (stop func()) {
	var running sync.WaitGroup
	var stopped atomic.Bool
	for i := range clients {
		running.Go(func() {
			c, random := &caller{t: t, addrs: addrs, turn: i}, rand.New(rand.NewPCG(seed, uint64(i)+1))
			defer c.move()
			for !stopped.Load() && !t.Failed() {
				// Moving now and then brings clients back to a sidecar that was killed.
				if step(c, random); random.IntN(200) == 0 {
					c.move()
				}
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// verify reads the final value of every counter and quota, and checks all histories.
func (r *recorder) verify(c *caller) {
	var last []operation
	for k := range r.histories {
		if in := (input{verb: read}); !k.isHold() && k.kind() != spins {
			last = append(last, operation{k, in, k.command(in, 0), now()})
		}
	}
	for ; len(last) > 0; last = last[min(len(last), 256):] {
		r.perform(c, last[:min(len(last), 256)])
	}
	for k, history := range r.histories {
		if c.t.Failed() {
			return
		}
		if err := check(history); err != nil {
			c.t.Errorf("key %d of kind %d: %v", k, k.kind(), err)
		}
		if !k.exact() {
			continue
		}
		var granted int64
		for _, op := range history {
			if in := op.Input.(input); in.verb == add && op.Output.(output).value != refused {
				granted += in.n
			}
		}
		if stored := history[len(history)-1].Output.(output).value; stored != granted {
			c.t.Errorf("key %d holds %d, but its clients were granted %d", k, stored, granted)
		}
	}
}

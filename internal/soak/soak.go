// Package soak is a load that strains a sidecar's memory and links, for a test and the benchmark.
//
// Hundreds of clients connect, play a role and leave at a random moment, over
// and over, while a bystander sends small commands. A seed decides the roles,
// sizes and times. How they interleave is up to the machine.
package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// MemoryLimit is the limits.memory that the load is made for.
const MemoryLimit = 64 << 20

const (
	longestStay = 3 * time.Second
	// patience is generous because it is spent only when the bystander is not served.
	patience = 20 * time.Second
)

// Load is how many clients there are at a time, and how often each is replaced by a new one.
type Load struct {
	Seed            uint64
	Clients, Visits int
}

// Tally is what happened in a run.
type Tally struct {
	// Replies counts those to all visitors, and Rounds the bystander's sets of commands.
	Replies, Rounds int64
	// Dropped is how many visitors the sidecar closed.
	Dropped int64
}

type run struct {
	addr             string
	replies, dropped atomic.Int64
}

// Run plays the load on the sidecar at addr, and returns when all clients have left.
// It fails if any of them gets an error, or the bystander is closed or left waiting.
func (l Load) Run(ctx context.Context, addr string) (Tally, error) {
	r := &run{addr: addr}
	if err := r.stock(ctx); err != nil {
		return Tally{}, fmt.Errorf("storing the values: %w", err)
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	var visitors sync.WaitGroup
	for client := range l.Clients {
		random := rand.New(rand.NewPCG(l.Seed, uint64(client)))
		visitors.Go(func() {
			for range l.Visits {
				// Each visit has a generator of its own, since how much it draws depends on the machine.
				if err := r.visit(ctx, rand.New(rand.NewPCG(l.Seed, random.Uint64()))); err != nil {
					end(err)
					return
				}
			}
		})
	}
	left := make(chan struct{})
	go func() {
		visitors.Wait()
		close(left)
	}()

	rounds, err := r.standBy(ctx, left)
	if err != nil {
		end(fmt.Errorf("the bystander, in round %d: %w", rounds+1, err))
	}
	<-left
	return Tally{Replies: r.replies.Load(), Rounds: rounds, Dropped: r.dropped.Load()}, context.Cause(ctx)
}

func (r *run) stock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c, err := dial(ctx, r.addr)
	for _, size := range sizes {
		if err == nil {
			err = c.exchange(set(size))
		}
	}
	return err
}

// visit is one client's life.
func (r *run) visit(ctx context.Context, random *rand.Rand) error {
	role := pick(random, roles)
	ctx, leave := context.WithTimeout(ctx, time.Duration(random.Int64N(int64(longestStay))))
	defer leave()
	c, err := dial(ctx, r.addr)
	if err == nil {
		if random.IntN(3) == 0 {
			c.leaveByReset()
		}
		err = role.play(&visitor{conn: c, ctx: ctx, random: random})
		r.replies.Add(c.replies)
	}
	switch {
	case errors.Is(err, errReply):
		return fmt.Errorf("a client that %s: %w", role.name, err)
	case err == nil:
		<-ctx.Done()
	case c != nil && ctx.Err() == nil:
		r.dropped.Add(1)
	}
	return nil
}

// standBy sends small commands until a round after the visitors have left, on an open connection and on new ones.
func (r *run) standBy(ctx context.Context, left <-chan struct{}) (rounds int64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	steady, err := dial(ctx, r.addr)
	for last := false; err == nil && !last; {
		select {
		case <-left:
			last = true
		case <-time.After(20 * time.Millisecond):
		}
		if err = r.smallRound(ctx, steady); err == nil {
			rounds++
		}
	}
	return rounds, err
}

func (r *run) smallRound(ctx context.Context, steady *conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fresh, err := dial(ctx, r.addr)
	if err != nil {
		return err
	}
	for _, c := range []*conn{steady, fresh} {
		for _, command := range smallCommands {
			if err := c.exchangeWithin(patience, command); err != nil {
				return fmt.Errorf("%.20q: %w", command, err)
			}
		}
	}
	return nil
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

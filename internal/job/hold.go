package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/remote"
	"github.com/atomgate/atomgate/internal/units"
)

const (
	// replyTimeout is how long a connection may be silent before another is tried.
	replyTimeout = 5 * time.Second
	// briefOutage is how long an acquire without a wait, or a release, is tried.
	briefOutage = 2 * time.Second
	retryPause  = 100 * time.Millisecond
)

var (
	errDone   = errors.New("it is done already")
	errBusy   = errors.New("another holder has it")
	errLost   = errors.New("it was broken, or has expired")
	errOutage = errors.New("Redis could not be asked")
)

// kind holds the commands of one kind of hold.
type kind struct {
	noun, acquire, extend, release string
	readFence                      func(*redis.Cmd) (int64, error)
}

var (
	lock = kind{"the lock", "LOCK.ACQUIRE", "LOCK.EXTEND", "LOCK.RELEASE", readLock}
	once = kind{"the once-record", "ONCE.BEGIN", "ONCE.EXTEND", "ONCE.ABORT", readOnce}
)

func readLock(reply *redis.Cmd) (int64, error) {
	if errors.Is(reply.Err(), redis.Nil) {
		return 0, errBusy
	}
	return reply.Int64()
}

func readOnce(reply *redis.Cmd) (int64, error) {
	fields, _ := reply.Slice()
	if len(fields) >= 2 {
		fence, _ := fields[1].(int64)
		switch fields[0] {
		case "run":
			return fence, nil
		case "busy":
			return 0, errBusy
		case "done":
			return 0, errDone
		}
	}
	return 0, errors.New("the reply to ONCE.BEGIN is none of run, busy and done")
}

// hold is one token's claim. The token makes each of its calls safe to resend, but for an acquire
// once the command has started: that could take the hold anew, after another holder.
type hold struct {
	job     Job
	kind    kind
	sidecar *remote.Client
	token   string
	fence   int64
	// inUse is set once the command may start. From then on a refusal is retried as an outage is, since the hold still stands.
	inUse bool
	// proven is when the latest extension that succeeded was sent. Redis began the ttl no earlier.
	proven atomic.Pointer[time.Time]
}

func newHold(j Job, sidecar *remote.Client) *hold {
	h := &hold{job: j, kind: lock, sidecar: sidecar, token: rand.Text()}
	if j.Keep > 0 {
		h.kind = once
	}
	return h
}

func (h *hold) String() string { return fmt.Sprintf("%s %q", h.kind.noun, h.job.Name) }

// killAt is when the command must be dead. The last tenth of the ttl is for late timers, and clocks that differ in pace.
func (h *hold) killAt() time.Time { return h.proven.Load().Add(h.job.TTL - h.job.TTL/10) }

// grace is the time between SIGTERM and SIGKILL.
func (h *hold) grace() time.Duration { return min(h.job.TTL/5, 5*time.Second) }

// stopAt is when the command is asked to end.
func (h *hold) stopAt() time.Time { return h.killAt().Add(-h.grace()) }

// acquire waits for the hold, and proves it.
func (h *hold) acquire() error {
	host, _ := os.Hostname()
	owner := fmt.Sprintf("%.240s:%d", host, os.Getpid())
	waitEnd := time.Now().Add(h.job.Wait)
	ctx, cancel := context.WithTimeout(context.Background(), h.job.Wait+replyTimeout)
	defer cancel()
	var reply *redis.Cmd
	err := h.retry(ctx, time.Now().Add(max(h.job.Wait, briefOutage)), func() error {
		wait := max(time.Until(waitEnd), 0)
		reply = h.sidecar.Do(ctx, h.kind.acquire, h.job.Name, h.token, millis(h.job.TTL), "WAIT", millis(wait), "OWNER", owner)
		if errors.Is(reply.Err(), redis.Nil) {
			return nil
		}
		return reply.Err()
	})
	if err != nil {
		return err
	}
	if h.fence, err = h.kind.readFence(reply); err != nil {
		return err
	}
	// The reply does not say when in the wait the ttl began.
	if err := h.extend(context.Background(), time.Now().Add(h.job.TTL)); err != nil {
		_ = h.release() // It expires otherwise.
		return err
	}
	if time.Now().After(h.stopAt()) { // This process was paused meanwhile.
		return errLost
	}
	h.inUse = true
	return nil
}

// keep extends the hold until ctx ends, or the command must be stopped. It is the only user of the sidecar meanwhile.
func (h *hold) keep(ctx context.Context) error {
	// A long ttl needs fewer extensions, but they are also how a break is noticed.
	ticks := time.Tick(min(h.job.TTL/6, time.Second))
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if err := h.extend(ctx, h.stopAt()); err != nil {
			return err
		}
	}
}

// extend returns by the deadline, whatever the network does.
func (h *hold) extend(ctx context.Context, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var held bool
	var sent time.Time
	err := h.retry(ctx, deadline, func() (err error) {
		sent = time.Now()
		held, err = h.ask(ctx, min(h.job.TTL/3, replyTimeout), h.kind.extend, millis(h.job.TTL))
		return err
	})
	if err == nil && held {
		h.proven.Store(&sent)
	}
	return lostUnless(held, err)
}

func (h *hold) release() error {
	var held bool
	sends := 0
	err := h.retry(context.Background(), time.Now().Add(briefOutage), func() (err error) {
		sends++
		held, err = h.ask(context.Background(), replyTimeout, h.kind.release)
		return err
	})
	// A resend gets 0 if an earlier send ran.
	return lostUnless(held || sends > 1, err)
}

// markDone is tried for longer than a release, since without it the work is done again.
func (h *hold) markDone() error {
	var held bool
	err := h.retry(context.Background(), time.Now().Add(max(h.job.TTL, briefOutage)), func() (err error) {
		held, err = h.ask(context.Background(), replyTimeout, "ONCE.DONE", millis(h.job.Keep))
		return err
	})
	return lostUnless(held, err)
}

// ask sends a command that answers whether the token has the hold.
func (h *hold) ask(ctx context.Context, timeout time.Duration, command string, args ...string) (held bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return h.sidecar.Do(ctx, append([]string{command, h.job.Name, h.token}, args...)...).Bool()
}

// retry repeats a call through an outage. It begins none after the deadline.
func (h *hold) retry(ctx context.Context, deadline time.Time, call func() error) error {
	for {
		err := call()
		if err == nil {
			return nil
		}
		if !h.inUse && !remote.IsOutage(err) {
			return h.sidecar.Explain(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(retryPause, h.job.TTL/10)):
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("%w: %w", errOutage, h.sidecar.Explain(err))
		}
	}
}

func lostUnless(held bool, err error) error {
	if err == nil && !held {
		return errLost
	}
	return err
}

func millis(d time.Duration) string { return fmt.Sprintf("%dms", units.Millis(d)) }

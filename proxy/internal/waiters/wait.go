// Package waiters is the one loop for every command that waits for its turn. It knows
// nothing of what is waited for: a commands.Wait says how to try, try again and give up.
package waiters

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
)

// pollEvery bounds how late a waiter learns of a change that nobody announced.
const pollEvery = 200 * time.Millisecond

// wait is one request that waits for its turn, for replicas, or both.
type wait struct {
	*commands.Wait
	conn    *conn.Conn
	request *gate.Request
}

// Run answers a request that has a Plan.Wait.
func Run(room *Room, c *conn.Conn, r *gate.Request) error {
	ctx, awake, done := c.Block()
	defer done()
	defer awake()
	w := wait{Wait: r.Plan.Wait, conn: c, request: r}
	var last call.Call
	var err error
	if w.Timeout == 0 {
		last, err = w.tryOnce(r.Plan.Call)
	} else {
		last, err = w.queue(ctx, room)
	}
	if err != nil {
		return err
	}
	mayHold := last.Outcome == call.Unknown || w.Read(last.Reply).Fresh
	if ctx.Err() != nil && mayHold {
		err := w.abandon("the connection was closed while it waited")
		// A try whose reply was lost may reach Redis after that, so its outcome stays unknown.
		if last.Outcome != call.Unknown {
			return err
		}
	}
	c.Upstream.NoteWrite(&c.Sender, last.Key)
	r.Plan.Call = last
	r.Plan.Reply(&c.Out)
	return nil
}

// queue tries in turn until a try wins, the time is up or ctx ends, and returns the last try.
func (w *wait) queue(ctx context.Context, room *Room) (call.Call, error) {
	waiter := room.Join(w.conn.Mode.DB, w.Channel, w.Token)
	defer waiter.Leave()
	w.conn.Metrics.LockWaiters.Inc()
	defer w.conn.Metrics.LockWaiters.Dec()
	ctx, cancel := context.WithTimeout(ctx, w.Timeout)
	defer cancel()
	defer context.AfterFunc(w.conn.Draining, cancel)()
	var unblockedWithError atomic.Bool
	defer w.conn.AllowUnblock(func(withError bool) (bool, error) {
		unblockedWithError.Store(withError)
		cancel()
		return true, nil
	})()
	for {
		first := waiter.First()
		next := w.Reacquire
		if first {
			next = w.request.Plan.Call
		}
		last, err := w.try(ctx, next)
		result := w.Read(last.Reply)
		if last.Busy() { // A long script is a stall like any other.
			result.Left = pollEvery
		} else if err != nil || last.Failed() || result.Won {
			return last, err
		}
		waiter.Subscribe()
		select {
		case <-waiter.Wake:
		case <-poll(first, result.Left):
		case <-ctx.Done():
		}
		if w.conn.Draining.Err() != nil {
			return last, errs.Unavailable("atomgate is shutting down")
		}
		if unblockedWithError.Load() {
			return last, errs.ErrUnblocked
		}
		if ctx.Err() != nil {
			return last, nil
		}
	}
}

// poll fires when the first of a queue should try again without a wake-up.
func poll(first bool, left time.Duration) <-chan time.Time {
	switch {
	case !first:
		return nil
	case left >= 0:
		return time.After(min(left+time.Millisecond, pollEvery))
	}
	return time.After(pollEvery)
}

// tryOnce is the only try of a request that waits for replicas, and not for its turn.
func (w *wait) tryOnce(only call.Call) (call.Call, error) {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	return w.try(now, only)
}

// try makes one call, and has the replicas confirm a win. It sits out a stall of Redis until ctx ends, so that a stall costs no waiter its place.
func (w *wait) try(ctx context.Context, next call.Call) (call.Call, error) {
	c := w.conn
	next.Timed = true
	if w.Replicas == 0 {
		c.Upstream.DoPatiently(ctx, c.Mode, &next)
		c.Meter.Spend(w.request, &next, c.Client())
		return next, nil
	}
	// Redis's WAIT counts only the writes of its own connection, so both go over one that is not shared.
	session := c.Upstream.NewSession(c.Expired)
	defer session.Close()
	session.DoPatiently(ctx, c.Mode, &next)
	c.Meter.Spend(w.request, &next, c.Client())
	result := w.Read(next.Reply)
	if !result.Won {
		return next, nil
	}
	// Half the timeout leaves the rest for the reply, and for giving up.
	limit := strconv.FormatInt(units.Millis(c.Upstream.Timeout()/2), 10)
	confirm := call.Call{Frame: resp.Command("WAIT", strconv.FormatInt(w.Replicas, 10), limit), ReadOnly: true}
	session.Pin()
	session.Do(c.Mode, &confirm)
	confirmed := confirm.Reply.Int()
	if confirmed >= w.Replicas {
		return next, nil
	}
	cause := fmt.Sprintf("%d of %d replicas confirmed the %s within %s ms", confirmed, w.Replicas, w.Noun, limit)
	if confirm.Failed() {
		cause = "the replicas could not be asked (" + confirm.Problem() + ")"
	}
	if !result.Fresh {
		return next, errs.Uncertain(cause + ", and this token still holds it")
	}
	return next, w.abandon(cause)
}

// abandon gives up a hold that its caller will not be told about, and returns what is then true.
func (w *wait) abandon(cause string) error {
	release := w.Abandon
	w.conn.Upstream.Do(w.conn.Mode, &release)
	if release.Failed() || release.Reply.Int() < 0 {
		return errs.Uncertain(cause + ", and this token may still hold the " + w.Noun)
	}
	return errs.Unavailable(cause + ", so the " + w.Noun + " was released")
}

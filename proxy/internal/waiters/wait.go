// Package waiters is the one loop for every command that waits for its turn, and renews what they win. It knows
// nothing of what is waited for: a commands.Wait says how to try, try again and give up.
package waiters

import (
	"context"
	"errors"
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

// leaveWithin is how long a reply waits for Redis to drop the waiter. A stalled one does so later, or takes it for dead.
const leaveWithin = 100 * time.Millisecond

// Waits is one connection's use of a Room.
type Waits struct{ renewals renewals }

// NewWaits returns a client that must be ended.
func NewWaits(room *Room) *Waits { return &Waits{renewals: renewals{room: room}} }

// End stops all renewals.
func (c *Waits) End() { c.renewals.end() }

// wait is one request that waits for its turn, for replicas, or both.
type wait struct {
	*commands.Wait
	conn    *conn.Conn
	request *gate.Request
	// sent is when the latest try was.
	sent time.Time
}

// Run answers a request that has a Plan.Wait.
func (c *Waits) Run(client *conn.Conn, r *gate.Request) error {
	w := wait{Wait: r.Plan.Wait, conn: client, request: r}
	if w.Renewal > 0 {
		if err := c.renewals.admit(); err != nil {
			return err
		}
	}
	last, err := w.run(c.renewals.room)
	if err != nil {
		return err
	}
	if fence := w.Read(last.Reply).Fence; fence > 0 && w.Renewal > 0 {
		c.renewals.start(w.Wait, client.Identity.Mode.DB, fence, w.sent)
	}
	client.Services.Upstream.NoteWrite(&client.Sender, last.Key)
	r.Plan.Call = last
	client.Reply(r)
	return nil
}

// run returns the last try.
func (w *wait) run(room *Room) (last call.Call, err error) {
	ctx, awake, done := w.conn.Block()
	defer done()
	defer awake()
	if w.Timeout == 0 {
		last, err = w.tryOnce(w.request.Plan.Call)
	} else {
		last, err = w.queue(ctx, room)
	}
	if due := w.Read(last.Reply).Due; due > 0 {
		return last, w.sleepUntilDue(ctx, due)
	}
	mayHold := w.TTL > 0 && (last.Outcome == call.Unknown || w.Read(last.Reply).Fresh)
	if err != nil || ctx.Err() == nil || !mayHold {
		return last, err
	}
	err = w.abandon("the connection was closed while it waited")
	if last.Outcome == call.Unknown { // The try may reach Redis after that, so its outcome stays unknown.
		return last, nil
	}
	return last, err
}

// queue takes a place, and keeps it until a try wins, the time is up or ctx ends.
func (w *wait) queue(ctx context.Context, room *Room) (call.Call, error) {
	w.conn.Services.Metrics.LockWaiters.Inc()
	defer w.conn.Services.Metrics.LockWaiters.Dec()
	ctx, cancel := context.WithTimeout(ctx, w.Timeout)
	defer cancel()
	defer context.AfterFunc(w.conn.Services.Draining, cancel)()
	var unblockedWithError atomic.Bool
	defer w.conn.Activity.AllowUnblock(func(withError bool) (bool, error) {
		unblockedWithError.Store(withError)
		cancel()
		return true, nil
	})()

	waiter := room.join(w.conn.Identity.Mode.DB, w.Wait)
	last, gaveUp, err := w.tryInTurn(ctx, waiter)
	result := w.Read(last.Reply)
	waiter.leave(result.Spare)
	if !result.Won && last.Outcome != call.NotRun {
		w.leave(waiter.id)
	}
	switch {
	case !gaveUp:
	case w.conn.Services.Draining.Err() != nil:
		err = errs.Unavailable("atomgate is shutting down")
	case unblockedWithError.Load():
		err = errs.ErrUnblocked
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && !last.Failed():
		return w.lastLook(last)
	}
	return last, err
}

// lastLook finds a hold that an earlier send of the same token has won meanwhile, through another sidecar.
func (w *wait) lastLook(last call.Call) (call.Call, error) {
	look, err := w.tryOnce(w.Reacquire)
	if err == nil && look.Failed() {
		return last, nil
	}
	return look, err
}

func (w *wait) tryInTurn(ctx context.Context, waiter *waiter) (last call.Call, gaveUp bool, err error) {
	deadline, _ := ctx.Deadline()
	for ctx.Err() == nil || last.Reply == nil {
		last, err = w.try(ctx, waiter.place(time.Until(deadline)).From(w.request.Plan.Call))
		result := w.Read(last.Reply)
		var due <-chan time.Time
		switch {
		case last.Busy(): // A long script is a stall like any other.
			due = time.After(pollEvery)
		case err != nil || last.Failed() || result.Won:
			return last, false, err
		case waiter.stay(result) && result.Left >= 0:
			due = time.After(result.Left + time.Millisecond)
		}
		select {
		case <-waiter.wake:
		case <-due:
		case <-ctx.Done():
		}
	}
	return last, true, nil
}

// leave gives up the place in Redis.
func (w *wait) leave(id string) {
	up, mode, leave := w.conn.Services.Upstream, w.conn.Identity.Mode, w.Leave(id)
	left := make(chan struct{})
	up.Go(func() {
		defer close(left)
		up.Do(mode, leave)
	})
	select {
	case <-left:
	case <-time.After(leaveWithin):
	}
}

// tryOnce is the only try of a request that does not wait for its turn.
func (w *wait) tryOnce(only call.Call) (call.Call, error) {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	return w.try(now, only)
}

// try makes one call, and has the replicas confirm a win. It sits out a stall of Redis until ctx ends, so that a stall costs no waiter its place.
func (w *wait) try(ctx context.Context, next call.Call) (call.Call, error) {
	c := w.conn
	next.Timed = true
	w.sent = time.Now()
	if w.Replicas == 0 {
		c.Services.Upstream.DoPatiently(ctx, c.Identity.Mode, &next)
		c.Scratch.Meter.Spend(w.request, &next, c.Origin())
		return next, nil
	}
	// Redis's WAIT counts only the writes of its own connection, so both go over one that is not shared.
	session := c.Services.Upstream.NewSession(c.Services.Expired)
	defer session.Close()
	session.DoPatiently(ctx, c.Identity.Mode, &next)
	c.Scratch.Meter.Spend(w.request, &next, c.Origin())
	result := w.Read(next.Reply)
	if !result.Wrote {
		return next, nil
	}
	// Half the timeout leaves the rest for the reply, and for giving up.
	limit := strconv.FormatInt(units.Millis(c.Services.Upstream.Timeout()/2), 10)
	confirm := call.Call{Frame: resp.Command("WAIT", strconv.FormatInt(w.Replicas, 10), limit), ReadOnly: true}
	session.Pin()
	session.Do(c.Identity.Mode, &confirm)
	confirmed := confirm.Reply.Int()
	if confirmed >= w.Replicas {
		return next, w.checkStillHeld(result.Fence)
	}
	cause := fmt.Sprintf("%d of %d replicas confirmed the %s within %s ms", confirmed, w.Replicas, w.Noun, limit)
	if confirm.Failed() {
		cause = "the replicas could not be asked (" + confirm.Problem() + ")"
	}
	if result.Fence == 0 {
		return next, errs.Uncertain(cause + ", which the master has")
	}
	if !result.Fresh {
		return next, errs.Uncertain(cause + ", and this token still holds it")
	}
	return next, w.abandon(cause)
}

// checkStillHeld asks again for a hold whose ttl may have passed while the replicas were waited for.
func (w *wait) checkStillHeld(fence int64) error {
	if fence == 0 || time.Since(w.sent) < w.TTL {
		return nil
	}
	again := w.Reacquire
	w.sent = time.Now()
	w.conn.Services.Upstream.Do(w.conn.Identity.Mode, &again)
	cause := "the ttl passed before the replicas confirmed the " + w.Noun
	switch attempt := w.Read(again.Reply); {
	case attempt.Fence == fence:
		return nil
	case again.Failed() || attempt.Fence > 0:
		return errs.Uncertain(cause + ", and this token may still hold it")
	}
	return errs.Unavailable(cause + ", so it is no longer held")
}

// abandon gives up a hold that its caller will not be told about, and returns what is then true.
func (w *wait) abandon(cause string) error {
	release := w.Abandon
	w.conn.Services.Upstream.Do(w.conn.Identity.Mode, &release)
	if release.Failed() || release.Reply.Int() < 0 {
		return errs.Uncertain(cause + ", and this token may still hold the " + w.Noun)
	}
	return errs.Unavailable(cause + ", so the " + w.Noun + " was released")
}

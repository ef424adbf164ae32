// Package waiters is the one loop for every command that waits for its turn, and renews what they win. It knows
// nothing of what is waited for: a commands.Wait says how to try, try again and give up.
package waiters

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
)

// restartWithin is how long waiters wait for a single server that is gone, which nothing will replace.
const restartWithin = 10 * time.Second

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
	// sent is when the latest try was, and placed is set once one may have taken a place in Redis.
	sent   time.Time
	placed bool
}

// Run answers a request that has a Plan.Wait.
func (c *Waits) Run(client *conn.Conn, r *gate.Request) error {
	w := wait{Wait: r.Plan.Wait, conn: client, request: r}
	w.Reacquire.Unbounded = r.Plan.Call.Unbounded
	if w.Renewal > 0 {
		if err := c.renewals.admit(); err != nil {
			return err
		}
	}
	defer client.Scratch.Batch.Reset()
	last, err := w.run(c.renewals.room)
	if err != nil || client.Closing() {
		return err
	}
	if fence := w.Read(last.Reply).Fence; fence > 0 && w.Renewal > 0 {
		c.renewals.start(w.Wait, client.Identity.Mode.DB, fence, w.sent)
	}
	if m := client.Services.Upstream.Topology.Map().OwnerOf(last.Key); m != nil {
		client.Sender.Wrote(m, m.RunID())
	}
	r.Plan.Call = last
	client.Reply(r)
	client.Out.FlushIfFull() // A large reply stays charged until the client has taken it.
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
	if !result.Won && w.placed {
		// A stalled Redis drops the waiter later, or takes it for dead.
		w.conn.Services.Upstream.DoBriefly(w.conn.Identity.Mode, w.Leave(waiter.id))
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
	var goneSince time.Time
	for first := true; first || ctx.Err() == nil; first = false {
		last, err = w.tryFrom(ctx, waiter.place(time.Until(deadline)))
		result := w.Read(last.Reply)
		if last.Outcome != call.NotRun {
			goneSince = time.Time{}
		} else if goneSince.IsZero() {
			goneSince = time.Now()
		}
		var due <-chan time.Time
		switch {
		case last.Busy(), last.Outcome == call.NotRun && w.expectsMaster(time.Since(goneSince)): // A long script or a failover is a stall like any other.
			due = time.After(pollEvery)
		case err != nil || last.Failed() || result.Won:
			return last, false, err
		case waiter.stay(result) && result.Left >= 0:
			due = time.After(result.Left + time.Millisecond)
		}
		if first {
			defer w.conn.NoteWait(w.request)()
		}
		select {
		case <-waiter.wake:
		case <-due:
		case <-ctx.Done():
		}
	}
	return last, true, nil
}

// expectsMaster reports whether it is worth waiting on, when there has been no master to try for some time.
func (w *wait) expectsMaster(gone time.Duration) bool {
	failsOver := w.conn.Services.Upstream.Cluster() || w.conn.Snapshot.Config.Upstream.Sentinel.Master != ""
	return failsOver || gone < restartWithin
}

package proxy

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/proxy/internal/waiters"
)

// pollEvery bounds how late a waiter learns of a release that nobody announced.
const pollEvery = 200 * time.Millisecond

// acquire runs a LOCK.ACQUIRE that waits for the lock, for replicas, or both.
func (c *client) acquire(r *request) error {
	ctx, done := c.block()
	defer done()
	wait := r.plan.Wait
	var last call.Call
	var err error
	if wait.Timeout == 0 {
		last, err = c.attempt(r, r.plan.Call)
	} else {
		last, err = c.queueFor(ctx, r)
	}
	if err != nil {
		return err
	}
	if ctx.Err() != nil && (commands.ReadAttempt(last.Reply).Fresh || string(last.Reply.Word()) == "UNCERTAIN") {
		// A try whose reply was lost may reach Redis after the release, so it stays UNCERTAIN.
		if err := c.abandon(wait, "the connection was closed while it waited"); !last.Reply.IsError() {
			return err
		}
	}
	r.plan.Call.Reply = last.Reply
	r.plan.Reply(&c.out)
	return nil
}

// queueFor tries in turn until the lock is won, the time is up or ctx ends, and returns the last try.
func (c *client) queueFor(ctx context.Context, r *request) (call.Call, error) {
	wait := r.plan.Wait
	waiter := c.server.room.Join(c.mode.DB, wait.Channel, wait.Token)
	defer waiter.Leave()
	c.server.metrics.LockWaiters.Inc()
	defer c.server.metrics.LockWaiters.Dec()
	ctx, cancel := context.WithTimeout(ctx, wait.Timeout)
	defer cancel()
	for {
		try, first := wait.Reacquire, waiter.First()
		if first {
			try = r.plan.Call
		}
		last, err := c.attempt(r, try)
		result := commands.ReadAttempt(last.Reply)
		if err != nil || last.Reply.IsError() || result.Fence > 0 {
			return last, err
		}
		if !c.awaitTurn(ctx, waiter, first, result.Left) {
			if ctx.Err() == nil {
				err = errs.Unavailable("atomgate is shutting down")
			}
			return last, err
		}
	}
}

// awaitTurn reports whether another try is due.
func (c *client) awaitTurn(ctx context.Context, waiter *waiters.Waiter, first bool, left time.Duration) bool {
	waiter.Subscribe()
	var poll <-chan time.Time
	if first && left >= 0 {
		poll = time.After(min(left+time.Millisecond, pollEvery))
	} else if first {
		poll = time.After(pollEvery)
	}
	select {
	case <-waiter.Wake:
	case <-poll:
	case <-ctx.Done():
	case <-c.server.draining.Done():
	}
	return ctx.Err() == nil && c.server.draining.Err() == nil
}

// attempt makes one try. Redis's WAIT counts only the writes of its own
// connection, so with replicas both go over one that is not shared.
func (c *client) attempt(r *request, try call.Call) (call.Call, error) {
	wait, up := r.plan.Wait, c.server.up
	try.Timed = true
	if wait.Replicas == 0 {
		up.Do(c.mode, &try)
		c.spend(r, &try)
		return try, nil
	}
	session := up.NewSession(c.server.expired)
	defer session.Close()
	session.Do(c.mode, &try)
	c.spend(r, &try)
	result := commands.ReadAttempt(try.Reply)
	if result.Fence == 0 {
		return try, nil
	}
	// Half the timeout leaves the rest for the reply, and for giving the lock up.
	limit := strconv.FormatInt(units.Millis(up.Timeout()/2), 10)
	confirm := call.Call{Frame: resp.Command("WAIT", strconv.FormatInt(wait.Replicas, 10), limit), ReadOnly: true}
	session.Pin()
	if session.Do(c.mode, &confirm); confirm.Reply.Int() >= wait.Replicas {
		return try, nil
	}
	cause := fmt.Sprintf("%d of %d replicas confirmed the lock within %s ms", confirm.Reply.Int(), wait.Replicas, limit)
	if confirm.Reply.IsError() {
		cause = "the replicas could not be asked (" + string(confirm.Reply.Word()) + ")"
	}
	if !result.Fresh {
		return try, errs.Uncertain(cause + ", and this token still holds it")
	}
	return try, c.abandon(wait, cause)
}

// abandon gives up a lock that its caller will not be told about, and returns what is then true.
func (c *client) abandon(wait *commands.LockWait, cause string) error {
	release := wait.Abandon
	if c.server.up.Do(c.mode, &release); release.Reply.IsError() || release.Reply.Int() < 0 {
		return errs.Uncertain(cause + ", and this token may still hold the lock")
	}
	return errs.Unavailable(cause + ", so the lock was released")
}

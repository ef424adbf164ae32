package waiters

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
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

// tryFrom makes the try of a waiter that has or wants a place. It sits out a stall of Redis until ctx ends, so that a stall costs no waiter its place.
func (w *wait) tryFrom(ctx context.Context, place commands.Place) (call.Call, error) {
	c := w.conn
	next := place.From(w.TryUnder(c.Services.Current().Table, w.request.Plan.Call))
	next.Unbounded = false // A long result is left out for a waiter, whose tries share a link.
	next, err := w.try(next, func(try *call.Call, lease *upstream.Lease) {
		if lease == nil {
			c.Services.Upstream.DoUntil(ctx, c.Identity.Mode, try)
		} else {
			lease.Do(c.Identity.Mode, upstream.Until(ctx), try)
		}
	})
	w.placed = w.placed || next.Outcome != call.NotRun
	if err == nil && w.Read(next.Reply).Partial {
		return w.tryOnce(w.Reacquire)
	}
	return next, err
}

// tryOnce makes a try that takes no place.
func (w *wait) tryOnce(only call.Call) (call.Call, error) { return w.try(only, w.conn.Fetch) }

// try makes one call, and has the replicas confirm a win.
func (w *wait) try(next call.Call, send func(*call.Call, *upstream.Lease)) (call.Call, error) {
	c := w.conn
	var lease *upstream.Lease
	if w.Replicas > 0 {
		// Redis's WAIT counts only the writes of its own connection, so both go over one that is not shared.
		lease = c.Services.Upstream.NewLease(c.Services.Expired, link.Lent)
		defer lease.Close()
	}
	next.Timed = true
	w.sent = time.Now()
	send(&next, lease)
	c.Scratch.Meter.Spend(w.request, &next, c.Origin())
	if lease == nil {
		return next, nil
	}
	return next, w.confirm(&next, lease)
}

// confirm returns an error unless the replicas have what a try has written.
func (w *wait) confirm(next *call.Call, lease *upstream.Lease) error {
	c := w.conn
	result := w.Read(next.Reply)
	if !result.Wrote {
		return nil
	}
	// Half the timeout leaves the rest for the reply, and for giving up.
	limit := strconv.FormatInt(units.Millis(c.Services.Upstream.Timeout()/2), 10)
	confirm := call.Call{Frame: resp.Command("WAIT", strconv.FormatInt(w.Replicas, 10), limit), ReadOnly: true}
	lease.Pin()
	lease.Do(c.Identity.Mode, nil, &confirm)
	confirmed := confirm.Reply.Int()
	if confirmed >= w.Replicas {
		return w.checkStillHeld(result.Fence)
	}
	cause := fmt.Sprintf("%d of %d replicas confirmed the %s within %s ms", confirmed, w.Replicas, w.Noun, limit)
	if confirm.Failed() {
		cause = "the replicas could not be asked (" + confirm.Problem() + ")"
	}
	if result.Fence == 0 {
		return errs.Uncertain(cause + ", which the master has")
	}
	if !result.Fresh {
		return errs.Uncertain(cause + ", and this token still holds it")
	}
	return w.abandon(cause)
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

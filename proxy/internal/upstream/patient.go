package upstream

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/internal/call"
)

// patience returns a context that ends with ctx, but not before upstream.timeout has passed.
func (u *Upstream) patience(ctx context.Context) (context.Context, context.CancelFunc) {
	patient, cancel := context.WithCancel(u.ctx)
	timer := time.AfterFunc(u.target.timeout, func() {
		stop := context.AfterFunc(ctx, cancel)
		context.AfterFunc(patient, func() { stop() })
	})
	return patient, func() {
		timer.Stop()
		cancel()
	}
}

// DoPatiently sends one call that sits out a stall of Redis, until ctx ends. It gets upstream.timeout in any case.
func (u *Upstream) DoPatiently(ctx context.Context, mode Mode, c *call.Call) {
	ctx, cancel := u.patience(ctx)
	defer cancel()
	// A shared link cannot give one call back, so a copy stays with it.
	sent := c.Clone()
	done := make(chan struct{})
	u.tasks.Go(func() {
		defer close(done)
		u.do(Route{Mode: mode, Patient: true, ctx: ctx}, sent)
	})
	select {
	case <-done:
	case <-ctx.Done():
		// A call that is only waiting for its next try knows that it did not run, and says so at once.
		select {
		case <-done:
		case <-time.After(longestTick):
			c.Fail(call.Unknown, "no reply came from Redis (upstream.timeout passed)")
			return
		}
	}
	*c = *sent
}

package upstream

import (
	"context"
	"errors"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

// Patience is the one policy for waiting, be it for a link or for a reply. Every wait lasts until there has been no
// progress for upstream.timeout. One that has a Patience goes on while that returns true, unless its master is known to be gone.
// Any goroutine may call it.
type Patience func() bool

// Until returns the patience that ends with ctx.
func Until(ctx context.Context) Patience { return func() bool { return ctx.Err() == nil } }

func (p Patience) lasts() bool { return p != nil && p() }

// isSlow tells a master that is silent, or has no link to spare, from one that is gone or refuses.
func isSlow(err error) bool {
	_, noneFree := errors.AsType[link.NoneFreeError](err)
	return noneFree || endpoint.IsTimeout(err)
}

// Hold returns a link that a client may keep for as long as it likes.
func (u *Upstream) Hold(ctx context.Context, m *master.Master, mode link.Mode, by *Caller, patient Patience) (*link.Link, error) {
	wait := link.Wait{Deadline: time.Now().Add(u.Timeout()), Patient: patient, Memory: by.account()}
	for {
		l, err := m.Pool.Take(ctx, mode, link.Held, wait)
		if !isSlow(err) || ctx.Err() != nil || !patient.lasts() {
			return l, err
		}
		wake.Sleep(ctx, master.HurriedEvery)
	}
}

// DoUntil sends one call that has a short reply, and waits for that until ctx ends. It gets upstream.timeout in any case.
func (u *Upstream) DoUntil(ctx context.Context, mode link.Mode, c *call.Call) {
	// A shared link cannot give one call back, so a copy stays with it.
	sent := c.Clone()
	done := make(chan struct{})
	began := time.Now()
	u.Go(func() {
		defer close(done)
		u.do(Route{Mode: mode, Patience: Until(ctx)}, sent)
	})
	select {
	case <-done:
	case <-ctx.Done():
		// A call that is only waiting for a link or for its next try knows that it did not run, and says so within a tick.
		select {
		case <-done:
		case <-time.After(max(u.Timeout()-time.Since(began), 0) + 2*link.LongestTick):
			c.Fail(call.Unknown, "no reply came from Redis (upstream.timeout passed)")
			return
		}
	}
	*c = *sent
}

// briefly is how long DoBriefly waits.
const briefly = 100 * time.Millisecond

// DoBriefly sends calls whose outcome does not matter. A Redis that is stalled gets them without being waited for.
func (u *Upstream) DoBriefly(mode link.Mode, calls ...*call.Call) {
	done := make(chan struct{})
	u.Go(func() {
		defer close(done)
		u.Do(mode, calls...)
	})
	select {
	case <-done:
	case <-time.After(briefly):
	}
}

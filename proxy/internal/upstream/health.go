package upstream

import (
	"context"
	"sync/atomic"
	"time"
)

// outage is a time during which Redis cannot be reached.
type outage struct {
	since time.Time
	cause error
}

// health is nil while all is well.
type health struct{ atomic.Pointer[outage] }

// fail records a failure, and reports whether it begins an outage.
func (h *health) fail(cause error) bool {
	now := &outage{time.Now(), cause}
	before := h.Load()
	if before != nil {
		now.since = before.since
	}
	h.Store(now)
	return before == nil
}

// hopeless reports an outage that has outlasted the timeout: callers then fail at once instead of waiting it out.
func (h *health) hopeless(timeout time.Duration) bool {
	o := h.Load()
	return o != nil && time.Since(o.since) > timeout
}

// epoch is a span of time that is ended and begun anew, for those that must stop when it ends.
type epoch struct{ current atomic.Pointer[span] }

type span struct {
	ctx context.Context
	end context.CancelFunc
}

func (e *epoch) context() context.Context { return e.current.Load().ctx }

func (e *epoch) renew(parent context.Context) {
	ctx, end := context.WithCancel(parent)
	if before := e.current.Swap(&span{ctx, end}); before != nil {
		before.end()
	}
}

// signal wakes a goroutine early from a pause.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) wait(ctx context.Context, pause time.Duration) {
	select {
	case <-s:
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

func sleep(ctx context.Context, pause time.Duration) { signal(nil).wait(ctx, pause) }

package master

import (
	"sync/atomic"
	"time"
)

// Health records an outage. The zero Health is well.
type Health struct{ outage atomic.Pointer[outage] }

type outage struct {
	since time.Time
	cause error
}

// Fail records a failure, and reports whether it begins an outage.
func (h *Health) Fail(cause error) bool {
	now := &outage{time.Now(), cause}
	before := h.outage.Load()
	if before != nil {
		now.since = before.since
	}
	h.outage.Store(now)
	return before == nil
}

// Recover ends an outage, and reports whether there was one.
func (h *Health) Recover() bool { return h.outage.Swap(nil) != nil }

// Err returns the latest failure of the outage, or nil if there is none.
func (h *Health) Err() error {
	if o := h.outage.Load(); o != nil {
		return o.cause
	}
	return nil
}

// DownFor reports an outage that has lasted longer than some time.
func (h *Health) DownFor(d time.Duration) bool {
	o := h.outage.Load()
	return o != nil && time.Since(o.since) > d
}

package conn

import (
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// activeFor is long enough for a link to be kept alive after each of its client's commands.
const activeFor = time.Second

// Activity is what other clients can learn of a connection and do to it, from their own goroutines.
type Activity struct {
	Subscribed, Tracking atomic.Bool
	// Channels, Patterns and ShardChannels count the subscriptions.
	Channels, Patterns, ShardChannels atomic.Int64
	// Transaction counts an open MULTI and the commands that it has queued.
	Transaction atomic.Int64
	// Ended is set when the connection has let go of all that it held in Redis.
	Ended   atomic.Bool
	unblock atomic.Pointer[Unblocker]
	// lastBatch is when the latest commands came, in nanoseconds since 1970.
	lastBatch   atomic.Int64
	lastCommand atomic.Pointer[registry.Entry]
}

// Last returns the name of the latest command, which is "" if there is none, and when it came.
func (c *Conn) Last() (name string, at time.Time) {
	e := c.Activity.lastCommand.Load()
	if e == nil {
		return "", c.Connected
	}
	return e.Name, time.Unix(0, c.Activity.lastBatch.Load())
}

// active reports whether Redis would take the client for anything but idle.
func (a *Activity) active() bool {
	return a.Subscribed.Load() || a.Blocked() || time.Since(time.Unix(0, a.lastBatch.Load())) < activeFor
}

// Unblocker ends a wait early, with an error or as if its time were up. It reports whether it did.
type Unblocker func(withError bool) (bool, error)

// AllowUnblock marks the connection as blocked until the function that it returns is called.
func (a *Activity) AllowUnblock(unblock Unblocker) (awake func()) {
	a.unblock.Store(&unblock)
	return func() { a.unblock.Store(nil) }
}

// Blocked reports whether the connection waits for something other than a reply.
func (a *Activity) Blocked() bool { return a.unblock.Load() != nil }

// Unblock ends the connection's wait, if it is in one.
func (a *Activity) Unblock(withError bool) (bool, error) {
	if unblock := a.unblock.Load(); unblock != nil {
		return (*unblock)(withError)
	}
	return false, nil
}

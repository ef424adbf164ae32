package upstream

import (
	"errors"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
)

// heavyFor is how long a client's reads stay off the shared links after a large or lost reply.
const heavyFor = time.Minute

// ErrTrackingLost is a Tracker's error once it has missed changes. No call is tried again after it.
var ErrTrackingLost = errors.New("a connection that tracked this client's keys was lost")

// Caller is what is kept of a client between its batches. A nil Caller is the sidecar itself.
type Caller struct {
	Memory *memory.Account
	// MaxReply bounds the replies of a batch that have to be held whole.
	MaxReply int
	// DropIn callers wait for ordinary commands as long as they stay, and are closed
	// at one that gets no reply, so nothing behind that is tried again.
	DropIn bool
	// View is the shards of the port that it came to.
	View topology.View
	// Stays reports whether the client is still there, and Active whether Redis's timeout would spare it. Any goroutine may ask.
	Stays, Active func() bool
	// Wrote is told of each master that a write of the client may have reached, and of the process that was there.
	Wrote func(m *master.Master, runID string)
	// Tracker, while it is set, has the links of all calls but those that block.
	Tracker Tracker

	heavyUntil time.Time
}

// Tracker is a client's CLIENT TRACKING.
type Tracker interface {
	// Link returns the client's link to a master, which stays the Tracker's.
	Link(m *master.Master, mode link.Mode, patient Patience) (*link.Link, error)
	// Caching returns the CLIENT CACHING that goes before a call which asks for it.
	Caching() []byte
	// Flush tells the client that anything may have changed.
	Flush()
}

// Patience returns that of the client's ordinary commands.
func (c *Caller) Patience() Patience {
	if c != nil && c.DropIn {
		return c.Stays
	}
	return nil
}

func (c *Caller) account() *memory.Account {
	if c == nil {
		return nil
	}
	return c.Memory
}

func (c *Caller) view() topology.View {
	if c == nil {
		return topology.View{}
	}
	return c.View
}

func (c *Caller) tracker() Tracker {
	if c == nil {
		return nil
	}
	return c.Tracker
}

func (c *Caller) heavy() bool {
	return c != nil && !c.heavyUntil.IsZero() && time.Now().Before(c.heavyUntil)
}

func (c *Caller) noteHeavy() {
	if c != nil {
		c.heavyUntil = time.Now().Add(heavyFor)
	}
}

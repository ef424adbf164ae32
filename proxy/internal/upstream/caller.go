package upstream

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/memory"
)

// heavyFor is how long a client stays off the shared links after a large or lost reply.
const heavyFor = time.Minute

// Caller is what is kept of a client between its batches. A nil Caller is the sidecar itself.
type Caller struct {
	Memory *memory.Account
	// MaxReply bounds the replies of a batch that have to be held whole.
	MaxReply int
	// DropIn callers wait for a slow Redis until their Client has left, and are closed
	// at an ordinary command that gets no reply, so nothing behind that is tried again.
	DropIn bool
	Client interface{ Left() bool }
	// Tracking, while it is set, has the links of all calls but those that block.
	Tracking *Tracking

	heavyUntil time.Time
	written    []*written
}

func (c *Caller) account() *memory.Account {
	if c == nil {
		return nil
	}
	return c.Memory
}

func (c *Caller) heavy() bool {
	return c != nil && !c.heavyUntil.IsZero() && time.Now().Before(c.heavyUntil)
}

func (c *Caller) noteHeavy() {
	if c != nil {
		c.heavyUntil = time.Now().Add(heavyFor)
	}
}

func (c *Caller) dropIn() bool { return c != nil && c.DropIn }

// outwait opens a link. For a drop-in caller it goes on trying while the node is only silent.
func (c *Caller) outwait(ctx context.Context, open func() (*link, error)) (*link, error) {
	for {
		l, err := open()
		if !isTimeout(err) || !c.dropIn() || c.Client.Left() || ctx.Err() != nil {
			return l, err
		}
		sleep(ctx, hurriedEvery)
	}
}

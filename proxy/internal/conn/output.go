package conn

import (
	"net"
	"sync"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	// flushAt is how much of the replies is gathered before it is written, and keptOutput the most that Out may have grown to and still be reused.
	flushAt    = 128 << 10
	keptOutput = 2 * flushAt
	// heldWhenTight bounds the pushes that wait behind a reply, at the memory budget.
	heldWhenTight = 1 << 20
)

// Send writes the replies so far, and then the pushes that waited behind them.
func (c *Conn) Send() {
	if c.mailbox != nil {
		c.mailbox.appendHeld(&c.Out)
	}
	c.Flush()
	c.replyStart = 0
	if c.mailbox != nil && !c.mute {
		c.mailbox.release()
	}
}

// Flush writes Out, which may end in the middle of a reply.
func (c *Conn) Flush() {
	_ = c.transmit(c.Out.Buf) // It hangs up on an error.
	c.Out.Buf = poison.Reset(c.Out.Buf)
	c.replyStart = -1
	if cap(c.Out.Buf) > keptOutput {
		c.Out.Buf = nil
	}
}

// FlushIfFull keeps Out short between replies.
func (c *Conn) FlushIfFull() {
	if len(c.Out.Buf) >= flushAt {
		c.Flush()
	}
}

// Write adds a piece of a reply that may be long, and waits for a client that is slow to read it.
func (c *Conn) Write(piece []byte) error {
	if len(c.Out.Buf)+len(piece) < flushAt && !c.mute {
		c.Out.Raw(piece)
		return nil
	}
	c.Flush()
	return c.transmit(piece)
}

func (c *Conn) transmit(replies []byte) error {
	if c.mute {
		return net.ErrClosed
	}
	c.HoldPushes() // They must not land between the pieces.
	err := c.Guard.Reply(replies)
	if err != nil {
		c.mute = true
		c.HangUp()
	}
	return err
}

// HoldPushes keeps pushes back until the next Send, so that the reply
// of a PUBLISH comes before the client's own copy, as in Redis 7.2.
func (c *Conn) HoldPushes() {
	if c.mailbox != nil {
		c.mailbox.hold()
	}
}

// OpenMailbox returns the way in for pushes. A connection without one pays nothing for their order.
func (c *Conn) OpenMailbox() *Mailbox {
	if c.mailbox == nil {
		c.mailbox = &Mailbox{conn: c, limit: int(c.Snapshot.Config.Limits.MaxClientOutput)}
	}
	c.mailbox.senders++
	return c.mailbox
}

// CloseMailbox undoes one OpenMailbox, whose caller may not Post after it. The last drops the pushes that are still held.
func (c *Conn) CloseMailbox() {
	c.mailbox.senders--
	if c.mailbox.senders == 0 {
		c.Guard.Memory.Release(len(c.mailbox.held))
		c.mailbox = nil
	}
}

// Mailbox orders a client's pushes among its replies, which come over other connections to Redis.
type Mailbox struct {
	conn           *Conn
	limit, senders int

	mu sync.Mutex
	// holding keeps pushes in held, behind replies that are not written yet.
	holding bool
	held    []byte
}

// Post passes on whole frames from any goroutine, and reports whether the client is still there.
func (m *Mailbox) Post(frames []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	guard := m.conn.Guard
	held := len(m.held) + len(frames)
	switch {
	case !m.holding:
		return guard.Push(frames) == nil
	case held > m.limit:
		guard.EvictFor("max_client_output")
		return false
	case held > heldWhenTight && !guard.Memory.Fits(len(frames)):
		guard.Evict()
		return false
	}
	guard.Memory.Charge(len(frames))
	m.held = append(m.held, frames...)
	return true
}

func (m *Mailbox) hold() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.holding = true
}

// appendHeld lets a few pushes go in one write with the replies. A client that has the reply to
// its own write then has the invalidation too, and does not look in its cache before it.
func (m *Mailbox) appendHeld(out *resp.Writer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.held) < flushAt {
		out.Raw(m.held)
		m.conn.Guard.Memory.Release(len(m.held))
		m.held = nil
	}
}

func (m *Mailbox) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	guard := m.conn.Guard
	_ = guard.Push(m.held) // The next write finds the same error.
	guard.Memory.Release(len(m.held))
	m.holding = false
	m.held = nil
}

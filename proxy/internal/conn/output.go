package conn

import (
	"errors"
	"sync"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// keptOutput is the most that Out may have grown to and still be reused.
const keptOutput = 1 << 20

// Send writes the replies so far, and then the pushes that waited behind them.
func (c *Conn) Send() {
	_, err := c.Guard.Write(c.Out.Buf)
	if errors.Is(err, wire.ErrBacklog) {
		c.Drop("max_client_output")
	} else if err != nil {
		c.HangUp()
	}
	c.Out.Buf = poison.Reset(c.Out.Buf)
	c.replyStart = 0
	if cap(c.Out.Buf) > keptOutput {
		c.Out.Buf = nil
	}
	if c.mailbox != nil {
		c.mailbox.release()
	}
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
	c.mailbox = &Mailbox{conn: c, limit: int(c.Snapshot.Config.Limits.MaxClientOutput)}
	return c.mailbox
}

// CloseMailbox drops the pushes that are still held. Nothing may Post after it.
func (c *Conn) CloseMailbox() { c.mailbox = nil }

// Mailbox orders a client's pushes among its replies, which come over other connections to Redis.
type Mailbox struct {
	conn  *Conn
	limit int

	mu sync.Mutex
	// holding keeps pushes in held, behind replies that are not written yet.
	holding bool
	held    []byte
}

// Post passes on whole frames from any goroutine, and reports whether the client is still there.
func (m *Mailbox) Post(frames []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !m.holding:
		return m.write(frames)
	case len(m.held)+len(frames) > m.limit:
		m.conn.CountDrop("max_client_output")
		m.conn.Guard.Cut()
		return false
	}
	m.held = append(m.held, frames...)
	return true
}

func (m *Mailbox) hold() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.holding = true
}

func (m *Mailbox) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.write(m.held)
	m.holding = false
	m.held = nil
}

func (m *Mailbox) write(frames []byte) bool {
	_, err := m.conn.Guard.Write(frames)
	if errors.Is(err, wire.ErrBacklog) {
		m.conn.CountDrop("max_client_output")
	}
	return err == nil
}

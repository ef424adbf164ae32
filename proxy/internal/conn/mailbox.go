package conn

import (
	"sync"

	"github.com/atomgate/atomgate/internal/resp"
)

// heldWhenTight bounds the pushes that wait behind a reply, when memory is short.
const heldWhenTight = 1 << 20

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
	client := m.conn.Wire
	held := len(m.held) + len(frames)
	switch {
	case !m.holding:
		return client.Push(frames) == nil
	case held > m.limit:
		client.EvictFor("max_client_output")
		return false
	case held > heldWhenTight && !client.Memory.Fits(len(frames)):
		client.Evict()
		return false
	}
	client.Memory.Charge(len(frames))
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
		m.conn.Wire.Memory.Release(len(m.held))
		m.held = nil
	}
}

func (m *Mailbox) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	client := m.conn.Wire
	_ = client.Push(m.held) // The next write finds the same error.
	client.Memory.Release(len(m.held))
	m.holding = false
	m.held = nil
}

package conn

import (
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// urgencyEvery is how often a push that waits for its turn asks whether it still may.
const urgencyEvery = 10 * time.Millisecond

// Mailbox orders a client's pushes among its replies, which come over other connections to Redis. They take turns to write.
type Mailbox struct {
	wire           *wire.Conn
	limit, senders int
	// turn has an element while someone writes. holding is set, by the client's goroutine, while that is its replies.
	turn    chan struct{}
	holding bool

	mu sync.Mutex
	// held is the pushes that go out when the present turn ends.
	held []byte
}

// Post passes on whole frames from any goroutine, and reports whether the client is still there. It never waits for a reply to be written.
func (m *Mailbox) Post(frames []byte) bool {
	m.mu.Lock()
	select {
	case m.turn <- struct{}{}:
		m.mu.Unlock()
		defer m.EndTurn()
		return m.wire.Push(frames) == nil
	default:
	}
	defer m.mu.Unlock()
	if len(m.held)+len(frames) > m.limit {
		m.wire.EvictFor("max_client_output")
		return false
	}
	m.wire.Memory.Charge(len(frames))
	m.held = append(m.held, frames...)
	return true
}

// HasRoom reports whether n more bytes could wait behind a reply. If not, a sender that can should wait for its turn.
func (m *Mailbox) HasRoom(n int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := len(m.held) + n
	return held <= m.limit && (held <= memory.Allowance || m.wire.Memory.Fits(n))
}

// AwaitTurn returns true when the caller may Push to the wire, until its EndTurn. It gives up if urgent says that a reply waits for the caller.
func (m *Mailbox) AwaitTurn(urgent func() bool) bool {
	for {
		select {
		case m.turn <- struct{}{}:
			return true
		case <-time.After(urgencyEvery):
		}
		if urgent() {
			return false
		}
	}
}

// EndTurn writes the pushes that were held meanwhile.
func (m *Mailbox) EndTurn() {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.wire.Push(m.held) // The next write finds the same error.
	m.forgetHeld()
	<-m.turn
}

func (m *Mailbox) forgetHeld() {
	m.wire.Memory.Release(len(m.held))
	m.held = nil
}

func (m *Mailbox) hold() {
	if !m.holding {
		m.turn <- struct{}{}
		m.holding = true
	}
}

func (m *Mailbox) release() {
	if m.holding {
		m.holding = false
		m.EndTurn()
	}
}

// appendHeld lets a few pushes go in one write with the replies. A client that has the reply to
// its own write then has the invalidation too, and does not look in its cache before it.
func (m *Mailbox) appendHeld(out *resp.Writer) {
	m.hold()
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.held) < flushAt {
		out.Raw(m.held)
		m.forgetHeld()
	}
}

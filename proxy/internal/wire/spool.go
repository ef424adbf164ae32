package wire

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/socket"
)

// maxPiece is the most of the backlog that is sent as one step, so that a slow reader is seen to make progress.
const maxPiece = 256 << 10

// Spool is a connection whose Write never blocks: what the peer is not ready
// for is kept, and sent by a goroutine that exists only meanwhile.
type Spool struct {
	*socket.Conn
	account *memory.Account
	// held is the bytes of the backlog, and sent those that the kernel has taken.
	held, sent atomic.Int64

	mu       sync.Mutex
	backlog  net.Buffers
	draining bool
	err      error
	// moved is closed, and replaced on demand, when a piece has gone out or the drain has ended.
	moved chan struct{}
}

// NewSpool wraps conn.
func NewSpool(conn net.Conn) *Spool { return &Spool{Conn: socket.New(conn)} }

// Write sends or keeps all of p.
func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	rest := p
	if !s.draining {
		n := s.TryWrite(p)
		s.sent.Add(int64(n))
		rest = p[n:]
	}
	if len(rest) > 0 {
		s.keep(rest)
		if !s.draining {
			s.draining = true
			go s.drain()
		}
	}
	return len(p), nil
}

// keep joins small pieces, so that the backlog's memory stays near its size.
func (s *Spool) keep(p []byte) {
	s.held.Add(int64(len(p)))
	s.account.Charge(len(p))
	if last := len(s.backlog) - 1; last >= 0 && len(s.backlog[last])+len(p) <= 32<<10 {
		s.backlog[last] = append(s.backlog[last], p...)
		return
	}
	for piece := range slices.Chunk(p, maxPiece) {
		s.backlog = append(s.backlog, slices.Clone(piece))
	}
}

func (s *Spool) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 && s.err == nil {
		piece := s.backlog[0]
		s.backlog[0] = nil
		s.backlog = s.backlog[1:]
		s.mu.Unlock()
		n, err := s.Conn.Write(piece)
		s.mu.Lock()
		s.err = err
		s.sent.Add(int64(n))
		s.forget(len(piece))
	}
	s.backlog = nil
	s.draining = false
	s.forget(int(s.held.Load()))
}

func (s *Spool) forget(n int) {
	s.held.Add(-int64(n))
	s.account.Release(n)
	if s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
}

// taken returns a count that changes as the peer reads.
func (s *Spool) taken() int64 { return s.sent.Load() - s.Unsent() }

// awaitMove waits until a piece has gone out, or until timeout fires. It returns false at once if there is no backlog.
func (s *Spool) awaitMove(timeout <-chan time.Time) bool {
	s.mu.Lock()
	if !s.draining {
		s.mu.Unlock()
		return false
	}
	if s.moved == nil {
		s.moved = make(chan struct{})
	}
	moved := s.moved
	s.mu.Unlock()
	select {
	case <-moved:
	case <-timeout:
	}
	return true
}

// Close drops the backlog.
func (s *Spool) Close() error {
	err := s.Conn.Close()
	for s.awaitMove(nil) {
		continue
	}
	return err
}

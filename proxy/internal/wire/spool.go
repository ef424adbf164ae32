package wire

import (
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/atomgate/atomgate/proxy/internal/socket"
)

// ErrBacklog reports a peer that has left too much unread.
var ErrBacklog = errors.New("the client has left more than max_client_output unread")

// maxPiece is the most of the backlog that is sent as one step, so that a slow reader is seen to make progress.
const maxPiece = 256 << 10

// Spool is a connection whose Write never blocks: what the peer is not ready
// for is kept, and sent by a goroutine that exists only meanwhile. A client can
// therefore write any number of commands before it reads the first reply.
type Spool struct {
	*socket.Conn
	limit atomic.Int64

	mu      sync.Mutex
	sent    sync.Cond
	backlog net.Buffers
	held    int
	err     error
}

// NewSpool wraps conn, with no limit on the backlog.
func NewSpool(conn net.Conn) *Spool {
	s := &Spool{Conn: socket.New(conn)}
	s.sent.L = &s.mu
	return s
}

// Write sends or keeps all of p. Past the limit it closes the connection.
func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := p
	if s.held == 0 && s.err == nil {
		rest = p[s.TryWrite(p):]
	}
	if limit := s.limit.Load(); s.err == nil && limit > 0 && int64(s.held+len(rest)) > limit {
		s.err, s.backlog = ErrBacklog, nil
		_ = s.Conn.Close()
	}
	if s.err != nil {
		return 0, s.err
	}
	if len(rest) > 0 {
		if s.held == 0 {
			go s.drain()
		}
		s.keep(rest)
	}
	return len(p), nil
}

// keep joins small pieces, so that the backlog's memory stays near its size.
func (s *Spool) keep(p []byte) {
	s.held += len(p)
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
		s.backlog[0], s.backlog = nil, s.backlog[1:]
		s.mu.Unlock()
		_, err := s.Conn.Write(piece)
		s.mu.Lock()
		if s.held -= len(piece); s.err == nil {
			s.err = err
		}
		s.sent.Broadcast()
	}
	s.backlog, s.held = nil, 0
	s.sent.Broadcast()
}

// wait returns when the backlog is sent, or the connection has failed or passed its write deadline.
// It calls progressed as pieces go out.
func (s *Spool) wait(progressed func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.held > 0 {
		s.sent.Wait()
		progressed()
	}
}

// Close drops the backlog.
func (s *Spool) Close() error {
	err := s.Conn.Close()
	s.wait(func() {})
	return err
}

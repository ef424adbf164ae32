package upstream

import (
	"context"
	"errors"
	"net"
	"os"
	"time"
)

const (
	// longestTick bounds how long after upstream.timeout a silent link is noticed.
	longestTick = 100 * time.Millisecond
	// A proxy on the way may take up to mostBuffered bytes at once, and pass them on unseen.
	// It is given one more upstream.timeout for each bytesPerTimeout of them.
	mostBuffered    = 16 << 20
	bytesPerTimeout = 1 << 20
)

// stallTimer reads a link, and fails a read when the link makes no progress for upstream.timeout. It
// counts ticks inside Read, so neither a long transfer nor time that the sidecar spends elsewhere counts.
type stallTimer struct {
	link *link
	// node is nil during the handshake, and for the links that find and probe nodes.
	node *node
	// excused, if set, reports a silence that is the whole node's and not this link's.
	excused func() bool
	// outwait, if set, is asked at each tick past the timeout whether to wait on.
	outwait func() bool
}

// start makes reads time out, and stop lets them wait for ever.
func (s *stallTimer) start() { _ = s.link.replies.SetReadDeadline(time.Now().Add(s.tick())) }
func (s *stallTimer) stop()  { _ = s.link.replies.SetReadDeadline(time.Time{}) }

func (s *stallTimer) tick() time.Duration { return min(s.link.up.target.timeout/8, longestTick) }

func (s *stallTimer) Read(p []byte) (int, error) {
	l := s.link
	var silence time.Duration
	var reached int64
	for {
		n, err := l.replies.Read(p)
		if n > 0 {
			s.node.noteReply()
			return n, nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return 0, err
		}
		if l.up.ctx.Err() != nil {
			l.close()
			return 0, net.ErrClosed
		}
		silence += s.tick()
		// Later writes are no progress: the kernel of a frozen Redis takes them too.
		now := min(l.written.Load()-l.socket.Unsent(), l.due.Load())
		if l.due.Load() == 0 || now != reached || (s.excused != nil && s.excused()) {
			reached = now
			silence = 0
		}
		if silence >= s.patience() && (s.outwait == nil || !s.outwait()) {
			return 0, err
		}
		s.start()
	}
}

// patience is longer after a large request, for as long as the node answers its probes.
func (s *stallTimer) patience() time.Duration {
	timeout := s.link.up.target.timeout
	if s.node == nil || s.node.usable() != nil {
		return timeout
	}
	return timeout * time.Duration(1+min(s.link.expected.Load(), mostBuffered)/bytesPerTimeout)
}

func isTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

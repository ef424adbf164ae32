// Package link is one connection to Redis, and the pool of those to one server.
package link

import (
	"context"
	"errors"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/socket"
	"github.com/atomgate/atomgate/scripts"
)

// writePiece is the most that is written as one step, so that a large value on a slow network is seen to make progress.
const writePiece = 256 << 10

var errPanic = errors.New("its reply could not be read")

// Link is one connection to Redis. One goroutine may write while another reads.
type Link struct {
	Inbox
	// Hello is the reply to the handshake, and RunID the id of the process at the other end, or "" if it does not tell.
	Hello resp.Raw
	RunID string
	// Life ends when that process is known to be gone, or to be the master no more.
	Life context.Context
	// Scripts holds those whose text the link has carried.
	Scripts map[*scripts.Script]bool
	// Watching is set from a WATCH until its end.
	Watching bool
	// Patient, if set, is asked at each tick past the timeout whether to wait on.
	Patient func() bool
	// Rests, if set, is asked at each tick while no reply is due, and ends the read with ErrResting.
	Rests func() bool

	dialer *Dialer
	opened time.Time
	conn   net.Conn
	socket *socket.Conn
	// replies is conn, or what is left of it without the pushes.
	replies net.Conn
	mode    Mode
	// pool is nil for the links that find and probe servers.
	pool *Pool
	place

	writing sync.Mutex
	// written counts all bytes written. due is that count at the end of the oldest write that awaits replies, or 0.
	written, due atomic.Int64
	// expected is the size of the last write that found the link idle.
	expected atomic.Int64
	// lastUsed is when the link last fell idle, as a time since it was opened.
	lastUsed      atomic.Int64
	spent, closed atomic.Bool
}

// Ask writes short commands, and returns the first reply.
func (l *Link) Ask(frames []byte) (resp.Raw, error) {
	l.Expect(len(frames))
	if err := l.Write(frames); err != nil {
		return nil, err
	}
	return l.Read()
}

// Write sends pieces that together are whole commands. It has no timeout: the link's reader has one, and closes it.
func (l *Link) Write(pieces ...[]byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	for _, piece := range pieces {
		if err := l.write(piece); err != nil {
			return err
		}
	}
	return nil
}

// WriteAndAwait is Write for the reader of a link that awaits nothing else, and has nothing else to do until the reply.
func (l *Link) WriteAndAwait(frames []byte) error {
	if l.replies != net.Conn(l.socket) { // TLS or the reader of pushes stands in between.
		return l.Write(frames)
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	n, err := l.socket.WriteAndAwait(frames)
	l.written.Add(int64(n))
	return err
}

func (l *Link) write(piece []byte) error {
	for step := range slices.Chunk(piece, writePiece) {
		n, err := l.conn.Write(step)
		l.written.Add(int64(n))
		if err != nil {
			return err
		}
	}
	return nil
}

// emptyLine is neither run nor answered.
var emptyLine = []byte("\r\n")

// keepAlive restarts Redis's timeout for the connection.
func (l *Link) keepAlive() {
	if l.socket.IsSocket() && l.writing.TryLock() {
		defer l.writing.Unlock()
		_ = l.write(emptyLine) // The link's next use finds the same error.
	}
}

// Written counts all bytes written.
func (l *Link) Written() int64 { return l.written.Load() }

// Stale reports whether Redis has closed an idle link. A write sent on such a link
// would have to be answered UNCERTAIN although it could never have run.
func (l *Link) Stale() bool {
	if l.HasPushes() { // It is always being read.
		return l.closed.Load()
	}
	return l.closed.Load() || (l.IdleFor() >= 200*time.Microsecond && !l.socket.Quiet())
}

// Spend marks a link that must take no more calls, and reports whether it was fit for them.
func (l *Link) Spend() bool { return !l.spent.Swap(true) }

// Spent reports whether Spend has been called.
func (l *Link) Spent() bool { return l.spent.Load() }

// Closed reports whether this side has closed the link.
func (l *Link) Closed() bool { return l.closed.Load() }

// Close may be called from any goroutine. It resets the connection, so that
// bytes which the kernel still holds cannot reach Redis after their callers were answered.
func (l *Link) Close() {
	if l.closed.Swap(true) {
		return
	}
	if tcp, ok := l.socket.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = l.socket.Close()
	if l.HasPushes() {
		_ = l.replies.Close()
	}
	l.dialer.Descriptors.Add(-1)
}

// Return ends its owner's use of a link that has no state left on it. The pool keeps it if it is fit for more.
func (l *Link) Return() {
	if l.pool == nil || !l.drained() {
		l.Close()
	}
	l.Patient = nil
	l.Rests = nil
	l.due.Store(0)
	l.release()
	if l.pool != nil {
		l.pool.put(l)
	}
}

// Discard is Return for a link that must not be used again.
func (l *Link) Discard() {
	l.Close()
	l.Return()
}

// Recover is deferred by a reader. It turns a panic over a reply into an error that ends only this link.
func (l *Link) Recover(err *error) {
	if cause := recover(); cause != nil {
		l.dialer.Log.Error("panic while reading a reply", "cause", cause, "stack", string(debug.Stack()))
		*err = errPanic
	}
}

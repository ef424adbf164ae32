// Package wire stands between clients' sockets and redcon.
//
// redcon trusts its input: it panics or spins on absurd lengths, has no limits,
// parses a command again for each piece that arrives, and keeps grown buffers.
// A Guard hands it only whole, checked frames that fit its first buffer.
// Pipelines go past its parser, whose allocations were a sixth of their cost.
package wire

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	readBuffer = 64 << 10
	// moreComing is how long replies are held for the rest of a pipeline that is still arriving.
	moreComing = time.Millisecond
	// farewell bounds the wait for a client that has stopped taking its last replies.
	farewell = 5 * time.Second
)

// buffers are lent to connections only while they have unread input.
var buffers = sync.Pool{New: func() any { return new([readBuffer]byte) }}

// Peer is the client behind a Guard. Its methods are called on redcon's goroutine for the connection.
type Peer interface {
	// Handle takes a command that redcon has parsed.
	Handle(Command)
	// HandleFrame takes a command that does not go through redcon. It must copy the frame before it does anything else.
	HandleFrame(frame []byte)
	// Flush answers the commands so far. It is called before each wait for input.
	Flush()
	// Finish is called once, with the cause, when no more commands will come.
	Finish(error)
}

// Guard is a client's connection as redcon sees it.
type Guard struct {
	net.Conn
	// Peer must be set before the first Read.
	Peer  Peer
	spool *Spool

	maxRequest int
	buf        []byte
	start, end int
	framer     framer
	// unflushed is set while the peer may owe replies; arriving, while more input is probably on its way.
	unflushed, arriving bool
	readErr             error
	stopped             atomic.Bool
}

// NewGuard wraps conn, in TLS if secure is set.
func NewGuard(conn net.Conn, secure *tls.Config) *Guard {
	g := &Guard{spool: NewSpool(conn)}
	g.Conn = g.spool
	if secure != nil {
		g.Conn = tls.Server(g.spool, secure)
	}
	return g
}

// SetLimits bounds one command, and the replies that are left unread.
func (g *Guard) SetLimits(maxRequest, maxOutput int) {
	g.maxRequest = maxRequest
	g.spool.limit.Store(int64(maxOutput))
}

// Write never blocks, and may be called from any goroutine.
func (g *Guard) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return g.Conn.Write(p)
}

// Stop makes the connection end once the commands already received are answered. Any goroutine may call it.
func (g *Guard) Stop() {
	g.stopped.Store(true)
	_ = g.SetReadDeadline(time.Unix(1, 0))
}

// Cut closes the connection at once. Any goroutine may call it.
func (g *Guard) Cut() { _ = g.spool.Conn.Close() }

// Read gives redcon whole frames. redcon calls it only when it has handled all earlier ones.
func (g *Guard) Read(p []byte) (int, error) {
	for {
		n, err := g.deliver(p)
		if n > 0 {
			g.unflushed = true
			return n, nil
		}
		if err == nil {
			err = g.fill(p)
		}
		if err != nil {
			g.Peer.Flush()
			g.Peer.Finish(err)
			g.part()
			return 0, err
		}
	}
}

// deliver passes on the buffered frames, one at a time, since each may change
// the limits. A lone one that fits is copied to p for redcon.
func (g *Guard) deliver(p []byte) (int, error) {
	for g.start < g.end {
		size, err := g.framer.scan(g.buf[g.start:g.end], g.maxRequest)
		if size == 0 {
			return 0, err
		}
		frame := g.buf[g.start : g.start+size]
		g.start += size
		switch {
		case frame[0] != '*':
			words, err := splitInline(frame)
			if err != nil {
				return 0, err
			} else if len(words) == 0 {
				continue
			}
			frame = resp.Command(words...)
		case isEmpty(frame):
			continue
		case !g.unflushed && g.start == g.end && size <= len(p):
			return copy(p, frame), nil
		}
		g.unflushed = true
		g.Peer.HandleFrame(frame)
	}
	return 0, nil
}

// rehouse moves the unread input to a new buffer of at least the given size.
func (g *Guard) rehouse(size int) {
	old, used := g.buf, g.end
	held := old[g.start:used]
	switch {
	case size == 0:
		g.buf = nil
	case size <= readBuffer:
		g.buf = buffers.Get().(*[readBuffer]byte)[:]
	default:
		g.buf = make([]byte, size)
	}
	g.start, g.end = 0, copy(g.buf, held)
	if len(old) == readBuffer {
		poison.Reset(old[:used])
		buffers.Put((*[readBuffer]byte)(old))
	}
}

// room returns free space after the unread input. The buffer grows with the bytes received, never with a length announced.
func (g *Guard) room() []byte {
	if held := g.end - g.start; g.end == len(g.buf) && held >= len(g.buf)/2 {
		g.rehouse(max(2*len(g.buf), readBuffer))
	} else if len(g.buf) > readBuffer && held < readBuffer/2 {
		g.rehouse(readBuffer)
	} else if g.start > 0 && (g.end == len(g.buf) || held < readBuffer/2) {
		g.start, g.end = 0, copy(g.buf, g.buf[g.start:g.end])
	}
	return g.buf[g.end:]
}

// fill gets more input, and has the peer answer before any real wait. An idle connection waits on spare and holds no buffer.
func (g *Guard) fill(spare []byte) error {
	if g.unflushed && (g.arriving || g.start < g.end) && g.readErr == nil && !g.stopped.Load() {
		_ = g.SetReadDeadline(time.Now().Add(moreComing))
		n := g.readInto(g.room())
		_ = g.SetReadDeadline(time.Time{})
		g.end += n
		if n > 0 {
			return nil
		}
	}
	if g.start == g.end {
		g.rehouse(0)
	}
	if held := g.end - g.start; g.unflushed {
		g.unflushed = false
		g.Peer.Flush()
		if g.end-g.start > held {
			return nil
		}
	}
	switch {
	case g.readErr != nil:
		return g.readErr
	case g.stopped.Load():
		return io.EOF
	case g.start < g.end:
		g.end += g.readInto(g.room())
	default:
		if n := g.readInto(spare); n > 0 {
			g.end += copy(g.room(), spare[:n])
		}
	}
	return nil
}

// readInto reads once. A deadline that passes is no error: all deadlines here are only interruptions.
func (g *Guard) readInto(p []byte) int {
	n, err := g.Conn.Read(p)
	g.arriving = n == len(p)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		g.readErr = err
	}
	return n
}

// Watch calls gone if the client leaves before stop is called. A handler that
// blocks uses it, since nothing else reads the connection then. Input that
// arrives meanwhile is kept, up to the size of one request.
func (g *Guard) Watch(gone func()) (stop func()) {
	var ending atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		var piece [512]byte
		for g.readErr == nil && !ending.Load() {
			n := g.readInto(piece[:])
			for rest := piece[:n]; len(rest) > 0; {
				copied := copy(g.room(), rest)
				g.end, rest = g.end+copied, rest[copied:]
			}
			if g.end-g.start > g.maxRequest+readBuffer {
				g.readErr = ProtocolError("more than limits.max_request bytes were sent behind a blocked command")
			} else if n == 0 && g.stopped.Load() && g.readErr == nil {
				return
			}
		}
		if g.readErr != nil {
			gone()
		}
	}()
	return func() {
		ending.Store(true)
		_ = g.SetReadDeadline(time.Unix(1, 0))
		<-done
		_ = g.SetReadDeadline(time.Time{})
	}
}

// part lets the client have its last replies. Closing a socket that has unread
// input resets it, and the client would lose them, so that input is read and dropped.
func (g *Guard) part() {
	g.start = g.end
	g.rehouse(0)
	socket := g.spool.Conn.Conn
	_ = socket.SetDeadline(time.Now().Add(farewell))
	var dropping sync.WaitGroup
	dropping.Go(func() { _, _ = io.Copy(io.Discard, socket) })
	g.spool.wait(func() { _ = socket.SetDeadline(time.Now().Add(farewell)) })
	if secured, ok := g.Conn.(*tls.Conn); ok {
		_ = secured.CloseWrite()
	}
	if half, ok := socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_ = socket.SetReadDeadline(time.Now().Add(farewell / 20))
	dropping.Wait()
}

// Close ends the connection.
func (g *Guard) Close() error { return g.spool.Close() }

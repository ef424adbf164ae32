// Package wire stands between clients' sockets and redcon.
//
// redcon trusts its input: it panics or spins on absurd lengths, has no limits,
// parses a command again for each piece that arrives, and keeps grown buffers.
// A Conn hands it only whole, checked frames that fit its first buffer.
// Its parser allocates for each command, so pipelines go past it, and so does all input while the sidecar is busy.
package wire

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

const (
	// moreComing is how long replies are held for the rest of a pipeline that is still arriving.
	moreComing = time.Millisecond
	// largeFrame is the size from which a command stays in the buffer that it was read into.
	largeFrame = 1 << 20
)

// Peer is the client behind a Conn. Its methods are called on redcon's goroutine for the connection.
type Peer interface {
	// Handle takes a command whose memory lasts until the next Flush.
	Handle(Command)
	// HandleFrame takes a command that it must copy before it does anything else.
	HandleFrame(frame []byte)
	// Flush answers the commands so far. It is called before each wait for input.
	Flush()
	// Busy reports whether many clients are being served.
	Busy() bool
	// Finish is called once, with the cause, when no more commands will come.
	Finish(error)
	// Evicted is called at most once, from any goroutine, when the client is cut off for the memory that it holds.
	Evicted(reason string)
}

// Conn is a client's connection as redcon sees it.
type Conn struct {
	net.Conn
	// Peer must be set before the first Read.
	Peer Peer
	// Memory is the account of the client's requests and of the work on them.
	Memory *memory.Account

	input      input
	framer     framer
	maxRequest int
	// unflushed is set while the peer may owe replies; arriving, while more input is probably on its way.
	unflushed, arriving bool
	readErr             error
	// waits counts the starts and ends of waits for input, so it is odd during one.
	waits atomic.Int64

	spool     *Spool
	maxOutput atomic.Int64
	// lastTaken is the spool's count of bytes taken, first seen at stillSince.
	lastTaken  int64
	stillSince time.Time
	// pacing is set while output waits for the client to read.
	pacing atomic.Bool

	stopped, evicted atomic.Bool
}

// NewConn wraps conn, in TLS if secure is set.
func NewConn(conn net.Conn, secure *tls.Config, limiter *memory.Limiter) *Conn {
	c := &Conn{spool: NewSpool(conn)}
	c.Memory = limiter.Open(c)
	c.input.account = c.Memory
	c.spool.account = limiter.Open(backlogHolder{c})
	c.Conn = c.spool
	if secure != nil {
		c.Conn = tls.Server(c.spool, secure)
	}
	return c
}

// SetLimits bounds one command, and the replies that are left unread.
func (c *Conn) SetLimits(maxRequest, maxOutput int) {
	c.maxRequest = maxRequest
	c.maxOutput.Store(int64(maxOutput))
}

// Write is redcon's, which flushes an empty buffer after each command. Replies go through Reply.
func (c *Conn) Write(p []byte) (int, error) { return len(p), c.Reply(p) }

// Stop makes the connection end once the commands already received are answered. Any goroutine may call it.
func (c *Conn) Stop() {
	c.stopped.Store(true)
	_ = c.SetReadDeadline(time.Unix(1, 0))
}

// Cut closes the connection at once. Any goroutine may call it.
func (c *Conn) Cut() {
	_ = c.spool.Conn.Close()
	c.Memory.Close()
}

// Progress implements memory.Holder. A request's memory is held until its reply is out, so it waits for reading too.
func (c *Conn) Progress() (int64, bool) {
	waits := c.waits.Load()
	return waits + c.spool.taken(), waits%2 == 1 || c.pacing.Load()
}

// Held returns the memory that the client holds. Any goroutine may call it.
func (c *Conn) Held() int64 { return c.Memory.Held() + c.spool.account.Held() }

// Evict implements memory.Holder.
func (c *Conn) Evict() { c.EvictFor("memory") }

// EvictFor cuts the client off, and tells the peer why. Any goroutine may call it.
func (c *Conn) EvictFor(reason string) {
	if !c.evicted.Swap(true) {
		c.Peer.Evicted(reason)
	}
	c.Cut()
}

// Close ends the connection.
func (c *Conn) Close() error {
	err := c.spool.Close()
	c.spool.account.Close()
	c.Memory.Close()
	c.Memory.ReleaseAll()
	return err
}

// Read gives redcon a lone frame, and passes on all others itself. redcon calls it only when it has handled the last.
func (c *Conn) Read(p []byte) (int, error) {
	for {
		var n int
		err := c.deliver()
		if err == nil {
			n, err = c.fill(p)
		}
		switch {
		case err != nil:
			c.finish(err)
			return 0, err
		case n == 0:
		case !c.framer.isLone(p[:n], c.maxRequest):
			c.input.end += copy(c.room(), p[:n])
		case c.Peer.Busy():
			c.unflushed = true
			c.Peer.HandleFrame(p[:n])
		default:
			c.unflushed = true
			return n, nil
		}
	}
}

func (c *Conn) finish(cause error) {
	c.Peer.Flush()
	c.Peer.Finish(cause)
	c.input.start = c.input.end
	c.input.shrink()
	c.linger()
}

// deliver passes on the buffered frames, one at a time, since each may change the limits.
func (c *Conn) deliver() error {
	in := &c.input
	for in.unread() > 0 {
		size, err := c.framer.scan(in.bytes(), c.maxRequest)
		if size == 0 {
			return err
		}
		frame := in.bytes()[:size:size]
		in.start += size
		switch {
		case frame[0] != '*':
			words, err := splitInline(frame)
			if err != nil {
				return err
			} else if len(words) == 0 {
				continue
			}
			frame = resp.Command(words...)
		case isEmpty(frame):
			continue
		case size >= largeFrame, size > max(memory.Allowance, in.unread()) && !c.Memory.Fits(2*size):
			c.deliverLarge(frame)
			continue
		}
		c.unflushed = true
		c.Peer.HandleFrame(frame)
	}
	return nil
}

// deliverLarge has a command answered where it lies, since a copy would double its memory.
func (c *Conn) deliverLarge(frame []byte) {
	rest := c.input.unread()
	c.Memory.Charge(rest)
	old, _ := c.input.detach(rest)
	c.Peer.Handle(Command{Frame: frame, Args: appendWords(nil, frame)})
	c.Peer.Flush()
	c.unflushed = false
	c.Memory.Release(len(old))
}

// fill gets more input, and has the peer answer before any real wait. An idle connection holds no buffer, and reads into spare.
func (c *Conn) fill(spare []byte) (spared int, err error) {
	in := &c.input
	// More room may mean a wait for memory, and replies must not wait for that.
	mayReadOn := c.unflushed && c.readErr == nil && !c.stopped.Load() && c.Memory.Ample()
	if mayReadOn && (c.arriving || in.unread() > 0) {
		_ = c.SetReadDeadline(time.Now().Add(moreComing))
		n := c.readMore()
		_ = c.SetReadDeadline(time.Time{})
		if n > 0 {
			return 0, nil
		}
	}
	if in.unread() == 0 {
		in.shrink()
	}
	if c.unflushed {
		c.unflushed = false
		before := in.unread()
		c.Peer.Flush()
		if in.unread() > before { // It arrived while a command was blocked.
			return 0, nil
		}
	}
	switch {
	case c.readErr != nil:
		return 0, c.readErr
	case c.stopped.Load():
		return 0, io.EOF
	case in.unread() > 0:
		c.readMore()
		return 0, nil
	}
	return c.await(spare), nil
}

func (c *Conn) room() []byte {
	room := c.input.room(c.framer.need)
	if room == nil {
		c.readErr = net.ErrClosed
	}
	return room
}

func (c *Conn) readMore() (n int) {
	if room := c.room(); room != nil {
		n = c.await(room)
		c.input.end += n
	}
	return n
}

// await reads once, as a wait that the client is to blame for.
func (c *Conn) await(p []byte) int {
	c.waits.Add(1)
	defer c.waits.Add(1)
	return c.readInto(p)
}

// readInto reads once. A deadline that passes is no error: all deadlines here are only interruptions.
func (c *Conn) readInto(p []byte) int {
	n, err := c.Conn.Read(p)
	c.arriving = n == len(p)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.readErr = err
	}
	return n
}

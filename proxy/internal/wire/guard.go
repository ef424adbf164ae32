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

// Peer is the client behind a Guard. Its methods are called on redcon's goroutine for the connection.
type Peer interface {
	// Handle takes a command whose memory lasts until the next Flush.
	Handle(Command)
	// HandleFrame takes a command that it must copy before it does anything else.
	HandleFrame(frame []byte)
	// Flush answers the commands so far. It is called before each wait for input.
	Flush()
	// Finish is called once, with the cause, when no more commands will come.
	Finish(error)
	// Evicted is called at most once, from any goroutine, when the client is cut off for the memory that it holds.
	Evicted(reason string)
}

// Guard is a client's connection as redcon sees it.
type Guard struct {
	net.Conn
	// Peer must be set before the first Read.
	Peer Peer
	// Memory is the account of the client's requests and of the work on them.
	Memory *memory.Account

	budget     *memory.Budget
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

// NewGuard wraps conn, in TLS if secure is set.
func NewGuard(conn net.Conn, secure *tls.Config, budget *memory.Budget) *Guard {
	g := &Guard{budget: budget, spool: NewSpool(conn)}
	g.Memory = budget.Open(g)
	g.input.account = g.Memory
	g.spool.account = g.OpenOutputAccount()
	g.Conn = g.spool
	if secure != nil {
		g.Conn = tls.Server(g.spool, secure)
	}
	return g
}

// SetLimits bounds one command, and the replies that are left unread.
func (g *Guard) SetLimits(maxRequest, maxOutput int) {
	g.maxRequest = maxRequest
	g.maxOutput.Store(int64(maxOutput))
}

// Write is redcon's, which flushes an empty buffer after each command. Replies go through Reply.
func (g *Guard) Write(p []byte) (int, error) { return len(p), g.Reply(p) }

// Stop makes the connection end once the commands already received are answered. Any goroutine may call it.
func (g *Guard) Stop() {
	g.stopped.Store(true)
	_ = g.SetReadDeadline(time.Unix(1, 0))
}

// Cut closes the connection at once. Any goroutine may call it.
func (g *Guard) Cut() {
	_ = g.spool.Conn.Close()
	g.Memory.Close()
}

// Progress implements memory.Holder. A request's memory is held until its reply is out, so it waits for reading too.
func (g *Guard) Progress() (int64, bool) {
	waits := g.waits.Load()
	return waits + g.spool.taken(), waits%2 == 1 || g.pacing.Load()
}

// Evict implements memory.Holder.
func (g *Guard) Evict() { g.EvictFor("memory") }

// EvictFor cuts the client off, and tells the peer why. Any goroutine may call it.
func (g *Guard) EvictFor(reason string) {
	if !g.evicted.Swap(true) {
		g.Peer.Evicted(reason)
	}
	g.Cut()
}

// Close ends the connection.
func (g *Guard) Close() error {
	err := g.spool.Close()
	g.spool.account.Close()
	g.Memory.Close()
	g.Memory.ReleaseAll()
	return err
}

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
			g.input.start = g.input.end
			g.input.shrink()
			g.part()
			return 0, err
		}
	}
}

// deliver passes on the buffered frames, one at a time, since each may change
// the limits. A lone one that fits is copied to p for redcon.
func (g *Guard) deliver(p []byte) (int, error) {
	in := &g.input
	for in.unread() > 0 {
		size, err := g.framer.scan(in.bytes(), g.maxRequest)
		if size == 0 {
			return 0, err
		}
		frame := in.bytes()[:size:size]
		in.start += size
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
		case size >= largeFrame:
			g.deliverLarge(frame)
			continue
		case !g.unflushed && in.unread() == 0 && size <= len(p):
			copy(p, frame)
			in.shrink()
			return size, nil
		}
		g.unflushed = true
		g.Peer.HandleFrame(frame)
	}
	return 0, nil
}

// deliverLarge has a command answered where it lies, since a copy would double its memory.
func (g *Guard) deliverLarge(frame []byte) {
	rest := g.input.unread()
	g.Memory.Charge(rest)
	old, _ := g.input.detach(rest)
	g.Peer.Handle(Command{Frame: frame, Args: appendWords(nil, frame)})
	g.Peer.Flush()
	g.unflushed = false
	g.Memory.Release(len(old))
}

// fill gets more input, and has the peer answer before any real wait. An idle connection waits on spare and holds no buffer.
func (g *Guard) fill(spare []byte) error {
	in := &g.input
	// More room may mean a wait for memory, and replies must not wait for that.
	mayReadOn := g.unflushed && g.readErr == nil && !g.stopped.Load() && g.Memory.Ample()
	if mayReadOn && (g.arriving || in.unread() > 0) {
		_ = g.SetReadDeadline(time.Now().Add(moreComing))
		n := g.readMore()
		_ = g.SetReadDeadline(time.Time{})
		if n > 0 {
			return nil
		}
	}
	if in.unread() == 0 {
		in.shrink()
	}
	if g.unflushed {
		g.unflushed = false
		before := in.unread()
		g.Peer.Flush()
		if in.unread() > before { // It arrived while a command was blocked.
			return nil
		}
	}
	switch {
	case g.readErr != nil:
		return g.readErr
	case g.stopped.Load():
		return io.EOF
	case in.unread() > 0:
		g.readMore()
	default:
		if n := g.await(spare); n > 0 {
			in.end += copy(g.room(), spare[:n])
		}
	}
	return nil
}

func (g *Guard) room() []byte {
	room := g.input.room(g.framer.need)
	if room == nil {
		g.readErr = net.ErrClosed
	}
	return room
}

func (g *Guard) readMore() (n int) {
	if room := g.room(); room != nil {
		n = g.await(room)
		g.input.end += n
	}
	return n
}

// await reads once, as a wait that the client is to blame for.
func (g *Guard) await(p []byte) int {
	g.waits.Add(1)
	defer g.waits.Add(1)
	return g.readInto(p)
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

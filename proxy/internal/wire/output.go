package wire

import (
	"crypto/tls"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/memory"
)

const (
	// pacedBacklog is how far the sidecar runs ahead of a client that is reading.
	pacedBacklog = 512 << 10
	// idleBacklog is how far it runs ahead of one that is not, while memory is ample, so that Redis is rid of those replies.
	idleBacklog = 16 << 20
	// readerPause is how long a client may take nothing and still count as reading.
	readerPause = 20 * time.Millisecond
	// farewell bounds the wait for a client that has stopped taking its last replies.
	farewell = 5 * time.Second
)

// Reply writes replies at the client's pace. It runs ahead of a client that has more to send and is not
// reading, so a client can write any number of commands before it reads. Only the client's goroutine calls it.
func (g *Guard) Reply(p []byte) error { return g.send(p, false) }

// Push writes from any goroutine, as far ahead of the client as the limits allow: Redis cuts off a subscriber that is slow.
func (g *Guard) Push(p []byte) error { return g.send(p, true) }

func (g *Guard) send(p []byte, eager bool) error {
	for piece := range slices.Chunk(p, maxPiece) {
		if g.spool.held.Load() >= min(pacedBacklog, g.maxOutput.Load()) {
			g.awaitRoom(len(piece), eager)
		}
		if _, err := g.Conn.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// awaitRoom returns when n more bytes may join the backlog, or the connection has failed.
func (g *Guard) awaitRoom(n int, eager bool) {
	g.pacing.Store(true)
	defer g.pacing.Store(false)
	account := g.spool.account
	for {
		held, limit := g.spool.held.Load(), g.maxOutput.Load()
		if held < min(pacedBacklog, limit) {
			return
		}
		still := g.stillFor()
		paused := still >= readerPause
		needed := eager || (paused && g.hasMoreToSend())
		convenient := paused && held < idleBacklog && account.Ample()
		allowed := held+int64(n) <= limit
		switch {
		case allowed && (convenient || needed && account.Fits(n)):
			return
		case !allowed && needed && still >= memory.StuckAfter:
			g.EvictFor("max_client_output")
		}
		if !g.spool.awaitMove(time.After(readerPause)) {
			return
		}
	}
}

// stillFor returns how long the client has been seen to take nothing.
func (g *Guard) stillFor() time.Duration {
	if taken := g.spool.taken(); taken != g.lastTaken || g.stillSince.IsZero() {
		g.lastTaken = taken
		g.stillSince = time.Now()
	}
	return time.Since(g.stillSince)
}

// hasMoreToSend reports whether waiting for the client to read could be waiting for ever.
func (g *Guard) hasMoreToSend() bool {
	return g.input.unread() > 0 || g.stopped.Load() || !g.spool.Quiet()
}

// OpenOutputAccount returns a new account for memory that is held until the client reads. The caller closes it.
func (g *Guard) OpenOutputAccount() *memory.Account { return g.budget.Open(backlogHolder{g}) }

// backlogHolder is the client as the holder of its unread replies.
type backlogHolder struct{ *Guard }

func (h backlogHolder) Progress() (int64, bool) { return h.spool.taken(), h.spool.held.Load() > 0 }

// part lets the client have its last replies. Closing a socket that has unread
// input resets it, and the client would lose them, so that input is read and dropped.
func (g *Guard) part() {
	socket := g.spool.Conn.Conn
	_ = socket.SetDeadline(time.Now().Add(farewell))
	var dropping sync.WaitGroup
	dropping.Go(func() { _, _ = io.Copy(io.Discard, socket) })
	for g.spool.awaitMove(nil) {
		_ = socket.SetDeadline(time.Now().Add(farewell))
	}
	if secured, ok := g.Conn.(*tls.Conn); ok {
		_ = secured.CloseWrite()
	}
	if half, ok := socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_ = socket.SetReadDeadline(time.Now().Add(farewell / 20))
	dropping.Wait()
}

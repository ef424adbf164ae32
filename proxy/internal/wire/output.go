package wire

import (
	"crypto/tls"
	"io"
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
	// closingWait bounds the wait for a client that has stopped taking its last replies.
	closingWait = 5 * time.Second
)

// Reply writes replies at the client's pace. It runs ahead of a client that has more to send and is not
// reading, so a client can write any number of commands before it reads. Only the client's goroutine calls it.
func (c *Conn) Reply(p []byte) error { return c.send(p, false) }

// Push writes from any goroutine, as far ahead of the client as the limits allow: Redis cuts off a subscriber that is slow.
func (c *Conn) Push(p []byte) error { return c.send(p, true) }

func (c *Conn) send(p []byte, eager bool) error {
	for len(p) > 0 {
		size := min(len(p), maxPiece)
		if c.spool.held.Load() > 0 {
			c.awaitRoom(size, eager)
		}
		if size > memory.Allowance && !c.spool.account.Fits(size) {
			size = memory.Allowance
		}
		if _, err := c.Conn.Write(p[:size]); err != nil {
			return err
		}
		p = p[size:]
	}
	return nil
}

// awaitRoom returns when n more bytes may join the backlog, or there is no backlog.
func (c *Conn) awaitRoom(n int, eager bool) {
	c.pacing.Store(true)
	defer c.pacing.Store(false)
	account := c.spool.account
	for {
		held, limit := c.spool.held.Load(), c.maxOutput.Load()
		if held+int64(n) <= memory.Allowance || (held < min(pacedBacklog, limit) && account.Fits(n)) {
			return
		}
		still := c.stillFor()
		paused := still >= readerPause
		needed := eager || (paused && c.hasMoreToSend())
		convenient := paused && held < idleBacklog && account.Ample()
		allowed := held+int64(n) <= limit
		switch {
		case allowed && (convenient || needed && account.Demand(n)):
			return
		case !allowed && needed && still >= memory.StuckAfter:
			c.EvictFor("max_client_output")
		case needed && !eager && still >= 2*memory.StuckAfter: // It waits for the sidecar to read, and larger holders have had their time to go.
			c.Evict()
		}
		if !c.spool.awaitMove(time.After(readerPause)) {
			return
		}
	}
}

// stillFor returns how long the client has been seen to take nothing.
func (c *Conn) stillFor() time.Duration {
	if taken := c.spool.taken(); taken != c.lastTaken || c.stillSince.IsZero() {
		c.lastTaken = taken
		c.stillSince = time.Now()
	}
	return time.Since(c.stillSince)
}

// hasMoreToSend reports whether waiting for the client to read could be waiting for ever.
func (c *Conn) hasMoreToSend() bool {
	return c.input.unread() > 0 || c.stopped.Load() || !c.spool.Quiet()
}

// backlogHolder is the client as the holder of its unread replies.
type backlogHolder struct{ *Conn }

func (h backlogHolder) Progress() (int64, bool) { return h.spool.taken(), h.spool.held.Load() > 0 }

// linger lets the client have its last replies. Closing a socket that has unread
// input resets it, and the client would lose them, so that input is read and dropped.
func (c *Conn) linger() {
	socket := c.spool.Conn.Conn
	_ = socket.SetDeadline(time.Now().Add(closingWait))
	var dropping sync.WaitGroup
	dropping.Go(func() { _, _ = io.Copy(io.Discard, socket) })
	for c.spool.awaitMove(nil) {
		_ = socket.SetDeadline(time.Now().Add(closingWait))
	}
	if secured, ok := c.Conn.(*tls.Conn); ok {
		_ = secured.CloseWrite()
	}
	if half, ok := socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_ = socket.SetReadDeadline(time.Now().Add(closingWait / 20))
	dropping.Wait()
}

package wire

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/memory"
)

// watchBuffer is the room that a blocked client has for more input to begin with.
const watchBuffer = 512

// Watch calls gone if the client leaves before stop is called. A handler that blocks uses it, since
// nothing else reads the connection then, and must not Reply meanwhile. A close cannot be seen behind
// unread input, so all that arrives is read and kept, up to the size of one request.
func (c *Conn) Watch(gone func()) (stop func()) {
	c.input.shrink()
	c.Memory.Block()
	var ending atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for c.readErr == nil && !ending.Load() {
			if c.input.end < len(c.input.buf) {
				c.keepInput()
			} else {
				c.growWhileBlocked(&ending)
			}
		}
		if c.readErr != nil {
			gone()
		}
	}()
	return func() {
		ending.Store(true)
		_ = c.SetReadDeadline(time.Unix(1, 0))
		<-done
		_ = c.SetReadDeadline(time.Time{})
		c.Memory.Unblock()
	}
}

// Left reports whether the client has closed the connection, or been cut off. Any goroutine may call it.
func (c *Conn) Left() bool { return c.spool.HungUp() }

// keepInput reads once.
func (c *Conn) keepInput() {
	in := &c.input
	n := c.readInto(in.buf[in.end:])
	in.end += n
	if in.unread() > c.maxRequest+readBuffer {
		c.readErr = ProtocolError("more than limits.max_request bytes were sent behind a blocked command")
	}
	if n == 0 {
		// The watch outlasts Stop, or a client that left during a drain would still be given a job.
		_ = c.SetReadDeadline(time.Time{})
	}
}

// growWhileBlocked never takes the overdraft, which a blocked client would not give back. Input that finds no room ends its client.
func (c *Conn) growWhileBlocked(ending *atomic.Bool) {
	size := c.input.unread()*3/2 + watchBuffer
	for since := time.Now(); size > memory.Allowance && !c.Memory.Demand(size); time.Sleep(readerPause) {
		switch {
		case ending.Load():
			return
		case c.Left():
			c.readErr = io.EOF
			return
		case c.spool.Quiet():
			since = time.Now()
		case time.Since(since) > memory.StuckAfter:
			c.Evict()
		}
	}
	c.Memory.Charge(size)
	c.input.move(size)
}

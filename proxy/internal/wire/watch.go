package wire

import (
	"sync/atomic"
	"time"
)

// Watch calls gone if the client leaves before stop is called. A handler that blocks uses it, since
// nothing else reads the connection then, and must not Reply meanwhile. Input that arrives is kept,
// up to the size of one request.
func (c *Conn) Watch(gone func()) (stop func()) {
	c.input.shrink()
	var ending atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for c.readErr == nil && !ending.Load() {
			c.keepInput()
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
	}
}

// Left reports whether the client has closed the connection, or been cut off. Any goroutine may call it.
func (c *Conn) Left() bool { return c.spool.HungUp() }

// keepInput reads once. It never waits for memory, which stop could not interrupt.
func (c *Conn) keepInput() {
	in := &c.input
	if in.end == len(in.buf) {
		size := max(2*in.unread(), 512)
		if size > readBuffer && !c.Memory.Fits(size) {
			time.Sleep(readerPause)
			return
		}
		c.Memory.Charge(size)
		in.move(size)
	}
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

package wire

import (
	"sync/atomic"
	"time"
)

// Watch calls gone if the client leaves before stop is called. A handler that blocks uses it, since
// nothing else reads the connection then, and must not Reply meanwhile. Input that arrives is kept,
// up to the size of one request.
func (g *Guard) Watch(gone func()) (stop func()) {
	g.input.shrink()
	var ending atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for g.readErr == nil && !ending.Load() {
			g.keepInput()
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

// Left reports whether the client has closed the connection, or been cut off. Any goroutine may call it.
func (g *Guard) Left() bool { return g.spool.HungUp() }

// keepInput reads once. It never waits for memory, which stop could not interrupt.
func (g *Guard) keepInput() {
	in := &g.input
	if in.end == len(in.buf) {
		size := max(2*in.unread(), 512)
		if size > readBuffer && !g.Memory.Fits(size) {
			time.Sleep(readerPause)
			return
		}
		g.Memory.Charge(size)
		in.move(size)
	}
	n := g.readInto(in.buf[in.end:])
	in.end += n
	if in.unread() > g.maxRequest+readBuffer {
		g.readErr = ProtocolError("more than limits.max_request bytes were sent behind a blocked command")
	}
	if n == 0 {
		// The watch outlasts Stop, or a client that left during a drain would still be given a job.
		_ = g.SetReadDeadline(time.Time{})
	}
}

// Package socket reads and writes small messages without telling Go's scheduler.
//
// An ordinary system call wakes the runtime's monitor thread, which then polls
// and may move the goroutine's work to another thread. On a non-blocking socket
// that buys nothing, and it costs more than the call itself.
package socket

import (
	"io"
	"net"
	"os"
	"syscall"
)

// quick is the most bytes that are moved without telling the scheduler. Larger
// transfers, and the reads of a flood, wake the monitor so that it can preempt their goroutine.
const quick = 16 << 10

// Conn is a TCP or Unix connection. One goroutine may read while one other writes.
type Conn struct {
	net.Conn
	raw     syscall.RawConn
	flooded bool
	in, out transfer
	request transfer
}

// transfer carries one call's arguments and results past a callback that is made once, so that no call allocates.
type transfer struct {
	run   func(fd uintptr) bool
	buf   []byte
	n     int
	errno syscall.Errno
}

// New wraps conn. One that is not a socket works too, but can never TryWrite and is always Quiet.
func New(conn net.Conn) *Conn {
	c := &Conn{Conn: conn}
	if socket, ok := conn.(syscall.Conn); ok {
		c.raw, _ = socket.SyscallConn()
	}
	c.in.run = func(fd uintptr) bool {
		for c.in.errno = syscall.EINTR; c.in.errno == syscall.EINTR; {
			c.in.n, c.in.errno = receive(fd, c.in.buf, 0)
		}
		return c.in.errno != syscall.EAGAIN
	}
	c.out.run = func(fd uintptr) bool {
		c.out.n, c.out.errno = send(fd, c.out.buf)
		return true
	}
	// The poller forgets earlier input as a read begins, so the request must go out after that.
	c.request.run = func(fd uintptr) bool {
		if c.request.n > 0 {
			return true
		}
		if n, errno := send(fd, c.request.buf); errno == 0 {
			c.request.n = n
		}
		return c.request.n < len(c.request.buf)
	}
	return c
}

func (c *Conn) Read(p []byte) (n int, err error) {
	if c.raw == nil || c.flooded || len(p) == 0 {
		n, err = c.Conn.Read(p)
	} else {
		n, err = c.quickRead(p)
	}
	c.flooded = n == len(p) || n >= quick
	return n, err
}

func (c *Conn) quickRead(p []byte) (int, error) {
	c.in.buf = p
	err := c.raw.Read(c.in.run)
	c.in.buf = nil
	switch {
	case err != nil:
		return 0, err
	case c.in.errno != 0:
		return 0, os.NewSyscallError("read", c.in.errno)
	case c.in.n == 0:
		return 0, io.EOF
	}
	return c.in.n, nil
}

// TryWrite sends as much of p as the kernel takes at once. Any error is left for Write to find.
func (c *Conn) TryWrite(p []byte) int {
	if c.raw == nil || len(p) == 0 {
		return 0
	}
	c.out.buf = p
	err := c.raw.Write(c.out.run)
	c.out.buf = nil
	if err != nil || c.out.errno != 0 {
		return 0
	}
	return c.out.n
}

func (c *Conn) Write(p []byte) (int, error) {
	sent := c.TryWrite(p)
	if sent == len(p) {
		return sent, nil
	}
	n, err := c.Conn.Write(p[sent:])
	return sent + n, err
}

// WriteAndAwait is Write for a request, by the goroutine that reads, when no other reply is due. It returns once the
// reply has begun or the read deadline has passed, which saves Read the call that finds nothing.
func (c *Conn) WriteAndAwait(p []byte) (int, error) {
	c.request = transfer{run: c.request.run, buf: p}
	if c.raw != nil && len(p) > 0 {
		_ = c.raw.Read(c.request.run) // Write or Read finds the same error.
	}
	c.request.buf = nil
	sent := c.request.n
	if sent == len(p) {
		return sent, nil
	}
	n, err := c.Write(p[sent:])
	return sent + n, err
}

// Quiet reports whether the peer has neither sent anything nor closed the connection.
func (c *Conn) Quiet() bool {
	quiet := true
	if c.raw != nil && c.raw.Control(func(fd uintptr) {
		var one [1]byte
		_, errno := receive(fd, one[:], syscall.MSG_PEEK)
		quiet = errno == syscall.EAGAIN
	}) != nil {
		return false
	}
	return quiet
}

// IsSocket is false for a connection within the process.
func (c *Conn) IsSocket() bool { return c.raw != nil }

//go:build !linux

package socket

import "syscall"

// Unsent is 0 here, so a peer's progress shows only as writes return.
func (c *Conn) Unsent() int64 { return 0 }

// HungUp reports whether the connection has been closed by either side. Here unread input hides that.
func (c *Conn) HungUp() bool {
	if c.raw == nil {
		return false
	}
	var ended bool
	err := c.raw.Control(func(fd uintptr) {
		var one [1]byte
		n, errno := receive(fd, one[:], syscall.MSG_PEEK)
		ended = n <= 0 && errno != syscall.EAGAIN && errno != syscall.EINTR
	})
	return err != nil || ended
}

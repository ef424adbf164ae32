package socket

import "golang.org/x/sys/unix"

// Unsent returns how many written bytes the peer has not yet taken. A blocked write
// wakes only when a third of the buffer is free, which hides a slow peer's progress.
func (c *Conn) Unsent() int64 {
	var n int
	if c.raw != nil {
		// On an error it stays 0, and the next read or write finds the cause.
		_ = c.raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
	}
	return int64(n)
}

// HungUp reports whether the connection has been closed by either side, also behind unread input.
func (c *Conn) HungUp() bool {
	if c.raw == nil {
		return false
	}
	var events int
	err := c.raw.Control(func(fd uintptr) {
		// An interrupted poll reports nothing, and the caller asks again later.
		events, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
	})
	return err != nil || events > 0
}

//go:build !linux

package socket

// Unsent is 0 here, so a peer's progress shows only as writes return.
func (c *Conn) Unsent() int64 { return 0 }

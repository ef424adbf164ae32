package conn

import "sync/atomic"

// busyFrom is how many clients must wait for Redis at once for the sidecar to count as busy.
const busyFrom = 8

// Load counts the clients that wait for the replies to a batch. The zero Load is ready.
type Load struct{ waiting atomic.Int64 }

// Busy reports whether CPU is worth saving in ways that would do nothing for a lone client.
func (l *Load) Busy() bool { return l.waiting.Load() >= busyFrom }

// SendAndCount is SendBatch for calls that do not block.
func (c *Conn) SendAndCount() {
	load := &c.Services.Load
	load.waiting.Add(1)
	defer load.waiting.Add(-1)
	c.SendBatch(nil)
}

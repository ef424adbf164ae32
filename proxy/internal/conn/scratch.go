package conn

import (
	"time"

	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/meter"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// Scratch is the working memory of one run of commands. Connections take turns with it.
type Scratch struct {
	// Began is when the first command of the batch was read.
	Began time.Time
	Arena wire.Arena
	Gate  gate.Gate
	Meter meter.Meter
	// Batch is in use from a Send until its Reset, and by one request or run of requests at a time.
	Batch upstream.Batch
	// replies is the buffer that the Output uses.
	replies []byte
	caller  gate.Caller
}

// Use gives the connection its working memory.
func (c *Conn) Use(s *Scratch) {
	c.Scratch = s
	c.Out.Buf = s.replies
	s.Meter.Metrics = c.Services.Metrics
	s.Meter.Budget = c.Services.Budget
}

// Rest takes the working memory back.
func (c *Conn) Rest() {
	c.Scratch.replies = c.Out.Buf
	c.Out.Buf = nil
	c.Scratch = nil
}

// ScratchSize returns about the bytes of the working memory.
func (c *Conn) ScratchSize() int {
	return c.Scratch.Arena.Size() + c.Scratch.Batch.Size() + cap(c.Out.Buf)
}

// Reset ends the life of every command and plan so far.
func (s *Scratch) Reset() {
	s.Arena.Reset()
	s.Gate.Reset()
	s.Batch.Uncertain = false
	s.caller = gate.Caller{}
}

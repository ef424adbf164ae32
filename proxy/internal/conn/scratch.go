package conn

import (
	"time"

	"github.com/atomgate/atomgate/internal/resp"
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
	// Out gathers replies until Send.
	Out resp.Writer
	// replyStart is where in Out the reply of the current command starts, or -1 once its start has been sent.
	replyStart int
	caller     gate.Caller
}

// Use gives the connection its working memory.
func (c *Conn) Use(s *Scratch) {
	c.Scratch = s
	s.Out.RESP3 = c.Mode.RESP3
	s.Meter.Metrics = c.Metrics
	s.Meter.Budget = c.Budget
}

// Reset ends the life of every command and plan so far.
func (s *Scratch) Reset() {
	s.Arena.Reset()
	s.Gate.Reset()
	s.caller = gate.Caller{}
}

// BeginReply marks the start of a command's reply.
func (s *Scratch) BeginReply() { s.replyStart = len(s.Out.Buf) }

// Retract takes back the reply since BeginReply, which must be a short one.
func (s *Scratch) Retract() { s.Out.Buf = s.Out.Buf[:s.replyStart] }

// Replied returns the reply since BeginReply, or nil for a long one that is already on its way.
func (s *Scratch) Replied() resp.Raw {
	if s.replyStart < 0 {
		return nil
	}
	return s.Out.Buf[s.replyStart:]
}

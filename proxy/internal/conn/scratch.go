package conn

import (
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/meter"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// Scratch is the working memory of one run of commands. Connections take turns with it.
type Scratch struct {
	// Began is when the first command of the batch was read.
	Began time.Time
	Arena wire.Arena
	Gate  gate.Gate
	Meter meter.Meter
	// Out gathers replies until Send.
	Out resp.Writer
	// replyStart is where in Out the reply of the current command starts.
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

// Replied returns what is in Out of the reply since BeginReply.
func (s *Scratch) Replied() resp.Raw { return s.Out.Buf[s.replyStart:] }

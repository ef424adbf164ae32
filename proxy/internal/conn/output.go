package conn

import (
	"net"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

const (
	// flushAt is how much of the replies is gathered before it is written, and keptOutput the most that the buffer may have grown to and still be reused.
	flushAt    = 128 << 10
	keptOutput = 2 * flushAt
)

// Output is a client's one ordered stream of replies and pushes. It gathers replies until Send.
type Output struct {
	resp.Writer
	conn *Conn
	// replyStart is where in the buffer the current command's reply starts, or -1 once its start has been sent.
	replyStart int
	mailbox    *Mailbox
	// mute is set when nothing more may be written.
	mute bool
}

// BeginReply marks the start of a command's reply.
func (o *Output) BeginReply() { o.replyStart = len(o.Buf) }

// Retract takes back the reply since BeginReply, which must be a short one.
func (o *Output) Retract() { o.Buf = o.Buf[:o.replyStart] }

// Replied returns the reply since BeginReply, or nil for a long one that is already on its way.
func (o *Output) Replied() resp.Raw {
	if o.replyStart < 0 {
		return nil
	}
	return o.Buf[o.replyStart:]
}

// Send writes the replies so far, and then the pushes that waited behind them.
func (o *Output) Send() {
	if o.mailbox != nil {
		o.mailbox.appendHeld(&o.Writer)
	}
	o.Flush()
	o.replyStart = 0
	if o.mailbox != nil && !o.mute {
		o.mailbox.release()
	}
}

// Flush writes the buffer, which may end in the middle of a reply.
func (o *Output) Flush() {
	o.conn.settleWrites()
	if account := o.conn.Wire.Memory; len(o.Buf) > memory.Allowance { // A slow client may keep it waiting.
		account.Charge(len(o.Buf))
		defer account.Release(len(o.Buf))
	}
	_ = o.transmit(o.Buf) // It hangs up on an error.
	o.Buf = poison.Reset(o.Buf)
	o.replyStart = -1
	if cap(o.Buf) > keptOutput {
		o.Buf = nil
	}
}

// FlushIfFull keeps the buffer short between replies.
func (o *Output) FlushIfFull() {
	if len(o.Buf) >= flushAt {
		o.Flush()
	}
}

// Write adds a piece of a reply that may be long, and waits for a client that is slow to read it.
func (o *Output) Write(piece []byte) error {
	if len(o.Buf)+len(piece) < flushAt && !o.mute {
		o.Raw(piece)
		return nil
	}
	o.Flush()
	return o.transmit(piece)
}

func (o *Output) transmit(replies []byte) error {
	if o.mute {
		return net.ErrClosed
	}
	o.HoldPushes() // They must not land between the pieces.
	err := o.conn.Wire.Reply(replies)
	if err != nil {
		o.mute = true
		o.conn.HangUp()
	}
	return err
}

// HoldPushes keeps pushes back until the next Send, so that the reply
// of a PUBLISH comes before the client's own copy, as in Redis 7.2.
func (o *Output) HoldPushes() {
	if o.mailbox != nil {
		o.mailbox.hold()
	}
}

// OpenMailbox returns the way in for pushes. A connection without one pays nothing for their order.
func (o *Output) OpenMailbox() *Mailbox {
	if o.mailbox == nil {
		o.mailbox = &Mailbox{wire: o.conn.Wire, turn: make(chan struct{}, 1), limit: int(o.conn.Snapshot.Config.Limits.MaxClientOutput)}
	}
	o.mailbox.senders++
	return o.mailbox
}

// CloseMailbox undoes one OpenMailbox, whose caller may not Post after it. The last drops the pushes that are still held.
func (o *Output) CloseMailbox() {
	o.mailbox.senders--
	if o.mailbox.senders == 0 {
		o.mailbox.forgetHeld()
		o.mailbox = nil
	}
}

package upstream

import (
	"context"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

// Stream is a connection for subscriptions. It lasts through a stall, until its node is known
// to be gone. One goroutine may Send while another Reads.
type Stream struct {
	link   *link
	unhook func() bool
}

// Owner names the master that serves key, or that keyless commands go to. It is "" if there is none.
func (u *Upstream) Owner(key []byte) string {
	masters := u.masters.Load()
	if n := masters.owner(masters.slotOf(key), ""); n != nil {
		return n.addr
	}
	return ""
}

// OpenStream connects to the master that Owner named. Its error is worded for clients.
func (u *Upstream) OpenStream(ctx context.Context, addr string, mode Mode, by *Caller) (*Stream, error) {
	j := job{node: u.masters.Load().owner(anySlot, addr), state: notRun, cause: errNoOwner}
	if j.node != nil {
		var l *link
		l, j.cause = by.outwait(ctx, func() (*link, error) { return j.node.dialOwn(ctx, mode) })
		if j.cause == nil {
			l.timer().stop()
			return &Stream{link: l, unhook: context.AfterFunc(j.node.life(), l.close)}, nil
		}
	}
	return nil, errs.Unavailable(u.forClients(j.why()))
}

// ChargeTo makes a large message wait for memory in an account, which Close closes. It must come before the first Read.
func (s *Stream) ChargeTo(account *memory.Account) {
	s.link.release()
	s.link.account = account
	s.link.waits = true
}

// Send writes encoded commands.
func (s *Stream) Send(frames []byte) error { return s.link.write(frames) }

// Read returns the next reply or message, which is valid until the next Read.
func (s *Stream) Read() (resp.Raw, error) {
	return s.link.read()
}

// Release is Close for the goroutine that reads, when it stops.
func (s *Stream) Release() {
	s.Close()
	s.link.release()
}

// Buffered reports whether the next Read would not wait.
func (s *Stream) Buffered() bool { return s.link.buffered() }

// Close ends the connection, and any Read on it.
func (s *Stream) Close() {
	s.unhook()
	s.link.close()
	if s.link.waits {
		s.link.account.Close()
	}
}

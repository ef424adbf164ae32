package upstream

import (
	"context"

	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
)

// Stream is a link for subscriptions. It lasts through a stall, until its master is known to be gone.
type Stream struct {
	*link.Link
	unhook func() bool
}

// OpenStream connects to the master that Owner named. A client waits for as long as it stays. The error is worded for clients.
func (u *Upstream) OpenStream(ctx context.Context, addr string, mode link.Mode, by *Caller) (*Stream, error) {
	m := u.Topology.Map().Owner(topology.AnySlot, addr, topology.View{})
	if m == nil {
		return nil, u.Unavailable(nil, topology.ErrNoOwner)
	}
	var patient Patience
	if by != nil {
		patient = by.Stays
	}
	l, err := u.Hold(ctx, m, mode, by, patient)
	if err != nil {
		return nil, u.Unavailable(m, err)
	}
	l.StopTimer()
	return &Stream{Link: l, unhook: context.AfterFunc(l.Life, l.Close)}, nil
}

// Release is Close for the goroutine that reads, when it stops.
func (s *Stream) Release() {
	s.unhook()
	s.Discard()
}

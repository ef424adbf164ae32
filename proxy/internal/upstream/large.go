package upstream

import (
	"errors"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

// These end a client whose reply could neither be streamed nor held.
var (
	ErrReplyLimit = errors.New("the replies are larger than limits.max_client_output")
	ErrNoMemory   = errors.New("the reply does not fit limits.memory")
)

// gather reads the next reply whole, and may wait for memory. One that is not allowed
// to fit is read past, and gives nil and the batch's Overflow.
func (g *group) gather() (reply resp.Raw, err error) {
	l := g.own.link
	caller := g.batch.Caller
	account := caller.account()
	var overflow error
	err = l.Stream(func(piece []byte) error {
		g.kept += len(piece)
		if caller != nil && g.kept > caller.MaxReply {
			overflow = ErrReplyLimit
		}
		if overflow == nil && len(piece) > cap(reply)-len(reply) {
			size := max(len(reply)+len(piece)+l.Owed(), 2*cap(reply))
			switch {
			case size <= memory.Allowance:
				account.Charge(size)
			case !account.Reserve(size):
				overflow = ErrNoMemory
				return nil
			}
			account.Release(cap(reply))
			g.charged += size - cap(reply)
			reply = append(make([]byte, 0, size), reply...)
		}
		if overflow == nil {
			reply = append(reply, piece...)
		}
		return nil
	})
	if overflow != nil {
		g.batch.overflow.Store(&overflow)
		return nil, err
	}
	return reply, err
}

// gatherCurrent finishes the job whose reply was found to be large.
func (p *pipeline) gatherCurrent() (err error) {
	defer p.link.Recover(&err)
	j := p.current()
	g := j.group
	reply, err := g.gather()
	if err != nil {
		return err
	}
	j.state = answered
	if reply != nil {
		g.gathered = reply
		p.deliver(&p.units[p.next], reply)
		g.gathered = nil
	}
	return p.complete()
}

// LargeReply is a reply that is still on its link, and is read at the pace of its client. After an error
// its methods do nothing.
type LargeReply struct {
	group *group
	err   error
}

// stream leaves the current job's reply to its client, or returns nil if it must be gathered.
func (g *group) stream() *LargeReply {
	p := g.own
	j := p.current()
	if !j.call.Verbatim || p.firstError != nil || j.watched != nil {
		return nil
	}
	r := &LargeReply{group: g}
	if p.units[p.next].inMulti {
		// For a client's script, its one element is the reply. For a transaction, the caller reads each.
		n, _, err := p.link.OpenList()
		if err == nil && n < 0 {
			return nil
		}
		r.err = err
	}
	return r
}

// Copy passes on the reply, or the next element of a transaction's, piece by piece.
func (r *LargeReply) Copy(to func(piece []byte) error) {
	if r.err == nil {
		r.err = r.group.own.link.Stream(to)
	}
}

// Next returns the next element of a transaction's reply whole, or nil if that cannot be done.
func (r *LargeReply) Next() (element resp.Raw) {
	if r.err == nil {
		element, r.err = r.group.gather()
	}
	if r.err == nil {
		r.err = r.group.batch.Overflow()
	}
	return element
}

// Err returns the error that has ended the reply, if one has.
func (r *LargeReply) Err() error { return r.err }

// Close completes the call, whose Reply stays nil. After an error, only a part of the reply has been passed on.
func (r *LargeReply) Close() error {
	g := r.group
	if r.err != nil {
		g.own.link.Close()
		g.land(r.err)
		return r.err
	}
	g.own.current().state = answered
	if err := g.own.complete(); err != nil {
		g.land(err)
	} else {
		g.readOn()
	}
	return nil
}

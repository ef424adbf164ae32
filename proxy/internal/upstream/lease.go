package upstream

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

var (
	errUnpinned  = errors.New("the connection that earlier commands ran on was lost")
	unwatchFrame = resp.Command("UNWATCH")
)

// Lease is a link that one client keeps between its calls, for commands that block or that
// leave state on it. It follows the same rules on retries as the lanes.
type Lease struct {
	up     *Upstream
	ctx    context.Context
	use    link.Use
	master *master.Master
	link   *link.Link
	// unhook stops the watch on what would close the link during a call.
	unhook func()

	pinned, blocking bool
	// waited is set if the last try was with Redis for longer than a refusal takes.
	waited bool
	// asked is the key that an ASK led here. Of other keys in its slot, the old owner may still hold some.
	asked   []byte
	blocked blockedLink
}

// NewLease returns a lease that has no link yet. When ctx ends, a call in progress is cut off.
func (u *Upstream) NewLease(ctx context.Context, use link.Use) *Lease {
	return &Lease{up: u, ctx: ctx, use: use}
}

// NewBlockingLease returns a lease whose calls wait until Redis answers, or is known to be gone.
func (u *Upstream) NewBlockingLease(ctx context.Context) *Lease {
	return &Lease{up: u, ctx: ctx, use: link.Held, blocking: true}
}

// Do sends one call, and holds its reply whole.
func (s *Lease) Do(mode link.Mode, patient Patience, c *call.Call) {
	s.up.do(Route{Mode: mode, Lease: s, Patience: patient}, c)
}

// Pin makes later calls use this very link or not run.
func (s *Lease) Pin() { s.pinned = true }

// PinTo gives a new lease a link to a master, and returns the id of the process there. Its error is worded for clients.
func (s *Lease) PinTo(m *master.Master, mode link.Mode) (runID string, err error) {
	l, err := s.up.Hold(s.ctx, m, mode, nil, Until(s.ctx))
	if err != nil {
		return "", s.up.Unavailable(m, err)
	}
	s.master = m
	s.link = l
	s.pinned = true
	return l.RunID, nil
}

// Watched pins a lease whose last call was a WATCH that succeeded.
func (s *Lease) Watched(by *Caller) {
	if s.link != nil {
		s.pinned = true
		s.link.Watching = true
		s.link.KeepAlive(by.Active)
	}
}

// Close lets others use the link.
func (s *Lease) Close() {
	l := s.link
	if l == nil {
		return
	}
	s.link = nil
	if l.Watching {
		if reply, err := l.Ask(unwatchFrame); err != nil || reply.IsError() {
			l.Close()
		}
		l.Watching = false
	}
	if !l.HasPushes() {
		l.Return()
	}
}

// route keeps a job on the pinned link.
func (s *Lease) route(j *job) *master.Master {
	j.asking = s.asked != nil && bytes.Equal(j.call.Key, s.asked)
	if j.call.Transaction != nil {
		j.watched = s.asked
	}
	return s.master
}

func (s *Lease) carry(g *group) {
	if err := s.connect(g); err != nil {
		s.hangUp()
		g.turnBack(err)
		return
	}
	l := s.link
	// Only closing the connection makes Redis forget a blocked command.
	stopOnEnd := context.AfterFunc(s.ctx, l.Close)
	stopOnGone := func() bool { return true }
	if s.blocking {
		l.StopTimer()
		stopOnGone = context.AfterFunc(l.Life, l.Close)
		s.blocked.set(s.master, l)
	}
	s.unhook = func() {
		ended := !stopOnEnd()
		if gone := !stopOnGone(); gone || ended {
			l.Close()
		}
	}
	g.sendOn(l, nil)
}

// landed follows the last reply of a group, or the loss of the link.
func (s *Lease) landed(g *group) {
	s.unhook()
	s.blocked.set(nil, nil)
	s.waited = time.Since(g.own.sentAt) > s.up.Timeout()/2
	if s.link.Closed() {
		s.hangUp()
	} else if s.blocking {
		s.link.StartTimer()
	}
	if !s.pinned {
		s.asked = nil
		if j := g.jobs[0]; j.asking {
			s.asked = bytes.Clone(j.call.Key)
		}
	}
}

func (s *Lease) hangUp() {
	if s.link != nil {
		s.link.Close()
		s.link.Watching = false
		s.Close()
	}
}

func (s *Lease) connect(g *group) (err error) {
	b, m := g.batch, g.master
	sitsOut := b.Patience != nil && m.Stalled()
	switch {
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case !s.pinned:
		s.Close()
		s.master = m
		if tracker := b.Caller.tracker(); tracker != nil && !s.blocking {
			s.link, err = tracker.Link(m, b.Mode, b.Patience)
		} else {
			s.link, err = g.take(s.use)
		}
		return err
	case s.link == nil || s.link.Life.Err() != nil || (m.Usable() != nil && !sitsOut) || s.link.Stale():
		return errUnpinned
	}
	return s.link.Enter(b.Mode)
}

// CheckDB returns Redis's error, if any, for selecting a database. If Redis could not be asked, the error says why.
func (u *Upstream) CheckDB(db int) (asked bool, err error) {
	if int64(db) <= u.highestDB.Load() {
		return true, nil
	}
	m := u.Topology.Map().OwnerOf(nil)
	if m == nil {
		return false, errs.Unavailable(u.Trouble())
	}
	l, err := m.Pool.Take(u.common.Running, link.Mode{DB: db}, link.Lent, link.Wait{Deadline: time.Now().Add(u.Timeout())})
	if err == nil {
		l.Return()
		u.highestDB.Store(int64(db))
		return true, nil
	}
	if refused, ok := errors.AsType[*endpoint.Refusal](err); ok && refused.OfSelect && string(refused.Reply.Word()) != "BUSY" {
		return true, refused
	}
	return false, u.Unavailable(m, err)
}

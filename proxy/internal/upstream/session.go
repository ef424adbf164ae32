package upstream

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

var (
	errUnpinned  = errors.New("the connection that earlier commands ran on was lost")
	unwatchFrame = resp.Command("UNWATCH")
)

// Session is a connection of one client's own, for commands that block or that
// leave state on it. It follows the same rules on retries as the lanes.
type Session struct {
	up   *Upstream
	ctx  context.Context
	node *node
	link *link
	// unhook stops the watch on what would close the link during a call.
	unhook func()

	pinned, blocking bool
	// waited is set if the last try was with Redis for longer than a refusal takes.
	waited bool
	// asked is the key that an ASK led here. Of other keys in its slot, the old owner may still hold some.
	asked   []byte
	blocked blockedLink
}

// NewSession returns a session that has no connection yet. When ctx ends, a call in progress is cut off.
func (u *Upstream) NewSession(ctx context.Context) *Session { return &Session{up: u, ctx: ctx} }

// NewBlockingSession returns a session whose calls wait until Redis answers, or is known to be gone.
func (u *Upstream) NewBlockingSession(ctx context.Context) *Session {
	return &Session{up: u, ctx: ctx, blocking: true}
}

// Do sends one call, and holds its reply whole.
func (s *Session) Do(mode Mode, c *call.Call) { s.up.do(Route{Mode: mode, Session: s}, c) }

// DoPatiently is Do for a call that sits out a stall of Redis, until ctx ends. It gets upstream.timeout in any case.
func (s *Session) DoPatiently(ctx context.Context, mode Mode, c *call.Call) {
	patience, cancel := s.up.patience(ctx)
	defer cancel()
	usual := s.ctx
	s.ctx, s.blocking = patience, true
	s.up.do(Route{Mode: mode, Session: s, Patient: true}, c)
	s.ctx, s.blocking = usual, false
}

// Pin makes later calls use this very connection or not run.
func (s *Session) Pin() { s.pinned = true }

// Watched pins a session whose last call was a WATCH that succeeded.
func (s *Session) Watched() {
	if s.link != nil {
		s.pinned = true
		s.link.watching = true
	}
}

// Close lets others use the connection.
func (s *Session) Close() {
	l := s.link
	if l == nil {
		return
	}
	s.link = nil
	if l.watching {
		stop := context.AfterFunc(s.up.ctx, l.close)
		reply, err := l.ask(unwatchFrame)
		if !stop() || err != nil || reply.IsError() {
			l.close()
		}
		l.watching = false
	}
	s.node.giveBack(l)
}

// route keeps a job on the pinned connection.
func (s *Session) route(j *job) *node {
	j.asking = s.asked != nil && bytes.Equal(j.call.Key, s.asked)
	if j.call.Transaction != nil {
		j.watched = s.asked
	}
	return s.node
}

func (s *Session) carry(g *group) {
	if err := s.connect(g.node, g.batch); err != nil {
		s.hangUp()
		g.turnBack(err)
		return
	}
	l := s.link
	// Only closing the connection makes Redis forget a blocked command.
	stopOnEnd := context.AfterFunc(s.ctx, l.close)
	stopOnGone := func() bool { return true }
	if s.blocking {
		l.timer().stop()
		stopOnGone = context.AfterFunc(s.node.life(), l.close)
		s.blocked.set(s.node, l)
	}
	s.unhook = func() {
		ended := !stopOnEnd()
		if gone := !stopOnGone(); gone || ended {
			l.close()
		}
	}
	g.sendOn(l)
}

// landed follows the last reply of a group, or the loss of the link.
func (s *Session) landed(g *group) {
	s.unhook()
	s.blocked.set(nil, nil)
	s.waited = time.Since(g.own.sentAt) > s.up.target.timeout/2
	if s.link.closed.Load() {
		s.hangUp()
	} else if s.blocking {
		s.link.timer().start()
	}
	if !s.pinned {
		s.asked = nil
		if j := g.jobs[0]; j.asking {
			s.asked = bytes.Clone(j.call.Key)
		}
	}
}

func (s *Session) hangUp() {
	if s.link != nil {
		s.link.discard()
		s.link = nil
	}
}

func (s *Session) connect(n *node, b *Batch) (err error) {
	mode := b.Mode
	tracked := b.Caller != nil && b.Caller.Tracking != nil && !s.blocking
	outwaits := (b.unhurried || s.blocking) && n.stalled()
	switch {
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case !s.pinned:
		s.Close()
		s.node = n
		if tracked {
			s.link, err = b.Caller.Tracking.link(n, mode)
		} else {
			s.link, err = n.borrow(s.ctx, mode)
		}
		return err
	case s.link == nil || (n.usable() != nil && !outwaits) || s.link.stale(time.Now()):
		return errUnpinned
	case s.link.mode == mode:
		return nil
	}
	defer context.AfterFunc(s.ctx, s.link.close)()
	return s.link.enter(mode)
}

// CheckDB returns Redis's error, if any, for selecting a database. If Redis could not be asked, the error says why.
func (u *Upstream) CheckDB(db int) (asked bool, err error) {
	if int64(db) <= u.highestDB.Load() {
		return true, nil
	}
	j := job{node: u.masters.Load().owner(anySlot, ""), state: notRun}
	if j.node == nil {
		return false, errs.Unavailable(u.Trouble())
	}
	var l *link
	if l, j.cause = j.node.dial(u.ctx, Mode{DB: db}); j.cause == nil {
		j.node.giveBack(l)
		u.highestDB.Store(int64(db))
		return true, nil
	}
	if refused, ok := errors.AsType[*refusal](j.cause); ok && refused.selectDB && string(refused.reply.Word()) != "BUSY" {
		return true, refused
	}
	return false, errs.Unavailable(u.forClients(j.why()))
}

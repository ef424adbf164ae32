package upstream

import (
	"bytes"
	"context"
	"errors"
	"slices"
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
	up       *Upstream
	ctx      context.Context
	node     *node
	link     *link
	pipeline pipeline

	pinned, blocking bool
	// asked is the key that an ASK led here. Of other keys in its slot, the old owner may still hold some.
	asked []byte
}

// NewSession returns a session that has no connection yet. When ctx ends, a call in progress is cut off.
func (u *Upstream) NewSession(ctx context.Context) *Session { return &Session{up: u, ctx: ctx} }

// Do sends one call.
func (s *Session) Do(mode Mode, c *call.Call) {
	if c.Transaction && s.pinned && s.asked != nil {
		s.doImporting(mode, c)
		return
	}
	s.do(mode, c)
}

// doImporting runs a transaction on a node that is importing its slot. Such a
// node takes any lone key on trust, but several only if it holds them all, so
// naming the watched key keeps the transaction off keys that have not arrived.
func (s *Session) doImporting(mode Mode, c *call.Call) {
	frame := c.Frame
	c.Frame, c.Queued = slices.Concat(resp.Command([]byte("EXISTS"), s.asked), frame), c.Queued+1
	s.do(mode, c)
	c.Frame, c.Queued = frame, c.Queued-1
	if n, replies := c.Reply.Open(); n > 0 {
		replies.Next()
		c.Reply = append(resp.AppendHeader(nil, '*', int64(n-1)), replies...)
	}
}

func (s *Session) do(mode Mode, c *call.Call) {
	b := Batch{session: s}
	b.Add(c)
	b.Do(s.up, mode)
	if !s.pinned {
		s.asked = nil
		if b.jobs[0].asking {
			s.asked = bytes.Clone(c.Key)
		}
	}
}

// Block sends one call that may wait for as long as Redis stays healthy.
func (s *Session) Block(mode Mode, c *call.Call) {
	s.blocking = true
	s.Do(mode, c)
	s.blocking = false
}

// Pin makes later calls use this very connection or fail with UNAVAILABLE.
func (s *Session) Pin() { s.pinned = true }

// Watch sends a WATCH and pins the session.
func (s *Session) Watch(mode Mode, c *call.Call) {
	s.Do(mode, c)
	if s.link != nil && !c.Failed() {
		s.pinned, s.link.watching = true, true
	}
}

// Close lets others use the connection.
func (s *Session) Close() {
	if s.link != nil && s.link.watching {
		stop := context.AfterFunc(s.up.ctx, s.link.close)
		if reply, err := s.link.ask(unwatchFrame); !stop() || err != nil || reply.IsError() {
			s.hangUp()
			return
		}
		s.link.watching = false
	}
	if s.link != nil {
		s.node.giveBack(s.link)
		s.link = nil
	}
}

func (s *Session) hangUp() {
	if s.link != nil {
		s.link.close()
		s.link = nil
	}
}

func (s *Session) carry(g *group) {
	if err := s.connect(g.node, g.batch.mode); err != nil {
		s.hangUp()
		g.turnBack(err)
		return
	}
	if s.blocking {
		s.link.keepWaiting = s.node.alive
	}
	// Only closing the connection makes Redis forget a blocked command.
	stop := context.AfterFunc(s.ctx, s.link.close)
	s.pipeline.enqueue(g.jobs, !s.up.keysApart.Load())
	healthy := s.pipeline.run(s.node, s.link)
	s.link.keepWaiting = nil
	if !stop() || !healthy {
		s.hangUp()
	}
}

func (s *Session) connect(n *node, mode Mode) (err error) {
	switch {
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case s.pinned && (s.link == nil || n.usable() != nil || s.link.stale(time.Now())):
		return errUnpinned
	case !s.pinned:
		s.Close()
		if s.link, err = n.borrow(s.ctx, mode); err != nil {
			return err
		}
		s.node = n
	}
	if s.link.mode == mode {
		return nil
	}
	defer context.AfterFunc(s.ctx, s.link.close)()
	return s.link.enter(mode)
}

// Stream is a connection for subscriptions. One goroutine may Send while another Reads.
type Stream struct {
	link *link
	up   *Upstream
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
func (u *Upstream) OpenStream(ctx context.Context, addr string, mode Mode) (*Stream, error) {
	j := job{node: u.masters.Load().owner(anySlot, addr), cause: errNoOwner}
	if j.node != nil {
		var l *link
		if j.cause = j.node.usable(); j.cause == nil {
			l, j.cause = j.node.dial(ctx, mode)
		}
		if j.cause == nil {
			l.keepWaiting = j.node.alive
			return &Stream{l, u}, nil
		}
	}
	return nil, errs.Unavailable(j.why())
}

// Send writes encoded commands.
func (s *Stream) Send(frames []byte) error {
	defer context.AfterFunc(s.up.ctx, s.link.close)()
	_, err := s.link.write(frames)
	return err
}

// Read returns the next reply or message, which is valid until the next Read.
func (s *Stream) Read() (resp.Raw, error) { return s.link.read() }

// Close ends the connection, and any Read on it.
func (s *Stream) Close() { s.link.close() }

// CheckDB returns Redis's error, if any, for selecting a database. If Redis could not be asked, the error says why.
func (u *Upstream) CheckDB(db int) (asked bool, err error) {
	if int64(db) <= u.highestDB.Load() {
		return true, nil
	}
	j := job{node: u.masters.Load().owner(anySlot, ""), cause: errNoOwner}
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
	return false, errs.Unavailable(j.why())
}

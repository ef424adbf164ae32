package tracking

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// lastReplies is how long a link to a former master stays open.
const lastReplies = time.Second

// links are those of a client that has tracking on: one for each master that it uses, since Redis
// tracks by connection. They are its upstream.Tracker. Only the client's goroutine calls their methods.
type links struct {
	*feed
	up    *upstream.Upstream
	ctx   context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	// setup is the CLIENT TRACKING that each new link gets, and caching the CLIENT CACHING that goes with it.
	setup, caching []byte
	byMaster       map[*master.Master]*link.Link
	// everywhere is the masters of a broadcast, which must have a link to each.
	everywhere atomic.Pointer[[]*master.Master]
}

func newLinks(up *upstream.Upstream, f *feed) *links {
	t := &links{feed: f, up: up, byMaster: map[*master.Master]*link.Link{}}
	t.ctx, t.end = context.WithCancel(context.Background())
	layout := up.Topology.Layout()
	t.tasks.Go(func() { t.followSlots(layout) })
	return t
}

// enable sends the change over the open links, and from then on the whole over new ones. Its error is worded for clients.
func (t *links) enable(change, whole options) error {
	masters := t.up.Topology.Map()
	if masters == nil {
		return errs.Unavailable(t.up.Trouble())
	}
	t.forgetRetired()
	for m, l := range t.byMaster {
		if err := setUp(l, change.command()); err != nil {
			return t.word(m, err)
		}
	}
	t.setup = whole.command()
	t.caching = resp.Command("CLIENT", "CACHING", whole.cachingWord())
	if len(t.byMaster) > 0 {
		return nil
	}
	needed := []*master.Master{masters.Home(t.conn.Sender.View)}
	if change.broadcast {
		needed = masters.Masters()
		t.everywhere.Store(&needed)
	}
	for _, m := range needed {
		if _, err := t.Link(m, t.conn.Identity.Mode, t.conn.Sender.Patience()); err != nil {
			return t.word(m, err)
		}
	}
	return nil
}

// refusedError is Redis's error for a CLIENT TRACKING.
type refusedError struct{ error }

func setUp(l *link.Link, frame []byte) error {
	reply, err := l.Ask(frame)
	if err != nil {
		l.Close()
	} else if reply.IsError() {
		err = refusedError{errs.From(reply)}
	}
	return err
}

func (t *links) word(m *master.Master, err error) error {
	if _, ok := errors.AsType[refusedError](err); ok {
		return err
	}
	return t.up.Unavailable(m, err)
}

// close ends the links. The client is told nothing after it returns.
func (t *links) close() {
	t.end()
	t.tasks.Wait()
	for _, l := range t.byMaster {
		l.Discard()
	}
}

// Caching implements upstream.Tracker.
func (t *links) Caching() []byte { return t.caching }

// Link implements upstream.Tracker. It opens the link if there is none yet.
func (t *links) Link(m *master.Master, mode link.Mode, patient upstream.Patience) (*link.Link, error) {
	l := t.byMaster[m]
	switch {
	case isRetired(m):
		return nil, master.ErrRetired
	case t.abandoned.Load(), l != nil && (l.Closed() || l.Life.Err() != nil):
		return nil, upstream.ErrTrackingLost
	case l == nil:
		return t.open(m, mode, patient)
	}
	return l, l.Enter(mode)
}

func (t *links) open(m *master.Master, mode link.Mode, patient upstream.Patience) (*link.Link, error) {
	l, err := t.up.Hold(t.conn.Services.Expired, m, mode, &t.conn.Sender, patient)
	if err != nil {
		return nil, err
	}
	l.Patient = patient
	if err := setUp(l, t.setup); err != nil {
		l.Return()
		return nil, err
	}
	t.byMaster[m] = l
	l.KeepAlive(t.conn.Sender.Active)
	pushes := l.SplitPushes()
	t.tasks.Go(func() {
		defer context.AfterFunc(l.Life, func() { t.giveUp(m, l) })()
		defer context.AfterFunc(t.ctx, l.Close)()
		_ = pushes.Run(t.Invalidate) // However it ends, changes may have been missed.
		if t.outlasts(m) {           // The next read opens a link to its successor.
			t.Flush()
		} else {
			t.lose()
		}
	})
	return l, nil
}

// giveUp lets a former master answer the call that it has, since cutting off a write would close the client.
func (t *links) giveUp(m *master.Master, l *link.Link) {
	if t.outlasts(m) {
		time.AfterFunc(lastReplies, l.Close)
	} else {
		l.Close()
	}
}

// outlasts reports a former master that the client can do without. A broadcast must hear every master all the time.
func (t *links) outlasts(m *master.Master) bool { return isRetired(m) && !t.broadcast }

func isRetired(m *master.Master) bool { return m.Context().Err() != nil }

// forgetRetired lets go of the links to former masters. No batch may be under way.
func (t *links) forgetRetired() {
	for m, l := range t.byMaster {
		if t.outlasts(m) {
			l.Discard()
			delete(t.byMaster, m)
			t.Flush() // Its reader may not have said so yet.
		}
	}
}

func (t *links) lose() {
	if t.ctx.Err() == nil {
		t.Abandon()
	}
}

// followSlots flushes the cache when a slot moves: its new master does not know who has read a key, or its absence.
func (t *links) followSlots(layout context.Context) {
	for {
		select {
		case <-layout.Done():
		case <-t.ctx.Done():
		}
		if t.ctx.Err() != nil || t.conn.Services.Expired.Err() != nil {
			return
		}
		layout = t.up.Topology.Layout()
		heard := t.everywhere.Load()
		unheard := func(m *master.Master) bool { return !slices.Contains(*heard, m) }
		if heard != nil && slices.ContainsFunc(t.up.Topology.Map().Masters(), unheard) {
			t.lose()
			return
		}
		t.Flush()
	}
}

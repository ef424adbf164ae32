package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/atomgate/atomgate/internal/errs"
)

var errTrackingLost = errors.New("a connection that tracked this client's keys was lost")

// Cache is a client's cache of replies. Its methods are called from any goroutine.
type Cache interface {
	// Invalidate passes on a push of Redis, which is valid during the call.
	Invalidate(push []byte)
	// Flush says that anything may have changed, and Abandon that nothing more will be said.
	Flush()
	Abandon()
}

// Tracking is the links of a client that has CLIENT TRACKING on: one for each master that it uses, since
// Redis tracks by connection. Only the client's goroutine calls its methods.
type Tracking struct {
	// CachingFrame is the CLIENT CACHING that goes before a call which asks for it.
	CachingFrame []byte

	up    *Upstream
	cache Cache
	ctx   context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	// setup is the CLIENT TRACKING that each new link gets.
	setup []byte
	links map[*node]*link
	// everywhere is the masters of a broadcast, which must have a link to each.
	everywhere atomic.Pointer[[]*node]
	lost       atomic.Bool
}

// NewTracking returns a Tracking that has no links yet.
func (u *Upstream) NewTracking(cache Cache) *Tracking {
	t := &Tracking{up: u, cache: cache, links: map[*node]*link{}}
	t.ctx, t.end = context.WithCancel(u.ctx)
	layout := u.layout.context()
	t.tasks.Go(func() { t.followSlots(layout) })
	return t
}

// Enable sends the CLIENT TRACKING ON that is change over the open links, and from then on whole over new ones. Its error is worded for clients.
func (t *Tracking) Enable(change, whole []byte, broadcast bool, mode Mode, by *Caller) error {
	masters := t.up.masters.Load()
	if masters == nil {
		return errs.Unavailable(t.up.Trouble())
	}
	needed := []*node{masters.owner(anySlot, "")}
	if broadcast {
		needed = masters.nodes
	}
	for n, l := range t.links {
		if err := setUp(l, change); err != nil {
			return wordFor(n, err)
		}
	}
	t.setup = whole
	if len(t.links) > 0 {
		return nil
	}
	if broadcast {
		t.everywhere.Store(&needed)
	}
	for _, n := range needed {
		if _, err := by.outwait(t.ctx, func() (*link, error) { return t.link(n, mode) }); err != nil {
			return wordFor(n, err)
		}
	}
	return nil
}

// objection is Redis's error for a CLIENT TRACKING.
type objection struct{ error }

func setUp(l *link, frame []byte) error {
	reply, err := l.ask(frame)
	if err != nil {
		l.close()
	} else if reply.IsError() {
		err = objection{errs.From(reply)}
	}
	return err
}

// wordFor words the failure of a step that was no call.
func wordFor(n *node, err error) error {
	if _, ok := errors.AsType[objection](err); ok {
		return err
	}
	j := job{node: n, state: notRun, cause: err}
	return errs.Unavailable(n.up.forClients(j.why()))
}

// Addrs names the masters that there are links to.
func (t *Tracking) Addrs() (addrs []string) {
	for n := range t.links {
		addrs = append(addrs, n.addr)
	}
	return addrs
}

// Close ends the links. The cache is told nothing after it returns.
func (t *Tracking) Close() {
	t.end()
	t.tasks.Wait()
	for _, l := range t.links {
		l.release()
	}
}

// link returns the link to n, and opens it if there is none yet.
func (t *Tracking) link(n *node, mode Mode) (*link, error) {
	l := t.links[n]
	switch {
	case t.lost.Load(), l != nil && l.closed.Load():
		return nil, errTrackingLost
	case l == nil:
		return t.open(n, mode)
	case l.mode == mode:
		return l, nil
	}
	if err := l.enter(mode); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (t *Tracking) open(n *node, mode Mode) (*link, error) {
	life := n.life()
	l, err := n.borrow(t.ctx, mode)
	if err != nil {
		return nil, err
	}
	if err := setUp(l, t.setup); err != nil {
		l.discard()
		return nil, err
	}
	l.tracking = t
	t.links[n] = l
	s := newSieve(l, t.cache)
	t.tasks.Go(func() {
		defer context.AfterFunc(life, l.close)()
		defer context.AfterFunc(t.ctx, l.close)()
		s.run()
		t.lose()
	})
	return l, nil
}

func (t *Tracking) lose() {
	if t.ctx.Err() == nil && !t.lost.Swap(true) {
		t.cache.Abandon()
	}
}

// followSlots flushes the cache when a slot moves: its new master does not know who has read a key, or its absence.
func (t *Tracking) followSlots(layout context.Context) {
	for {
		select {
		case <-layout.Done():
		case <-t.ctx.Done():
		}
		if t.up.ctx.Err() != nil || t.ctx.Err() != nil {
			return
		}
		layout = t.up.layout.context()
		heard := t.everywhere.Load()
		unheard := func(n *node) bool { return !slices.Contains(*heard, n) }
		if heard != nil && slices.ContainsFunc(t.up.masters.Load().nodes, unheard) {
			t.lose()
			return
		}
		t.cache.Flush()
	}
}

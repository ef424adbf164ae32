package link

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxDials is few enough that the dials fit any backlog of a server that has stalled.
	maxDials = 8
	// keptDescriptors are left for the probes and the kept links of other masters.
	keptDescriptors = 8
)

var errNoDescriptors = errors.New("atomgate is at its limit of file descriptors")

// Server is what a pool's links lead to. Its methods are called from any goroutine.
type Server interface {
	Dial() (*Link, error)
	// Usable says why nothing should be sent there now.
	Usable() error
	// NoteReply is told of all bytes that come from there.
	NoteReply()
}

// Pool has all the links to one server. Any of them can serve any use, in any mode.
type Pool struct {
	server Server
	dialer *Dialer
	dials  sync.WaitGroup
	// starved is set while the server refuses new links, and one that a lane has would serve a waiter.
	starved atomic.Bool
	// crowded is set for an IdleLife after a refusal.
	crowded atomic.Bool

	mu     sync.Mutex
	places places
	// links has them by use, apart from the idle ones, of which the oldest is first.
	links [idle]map[*Link]struct{}
	idle  []*Link
	queue queue
	// dialling counts the dials under way. Their links are wanted only if generation has stayed the same.
	dialling, generation int
	// refusal is the error of the last dial, which failed at refusedAt.
	refusal   error
	refusedAt time.Time
	closed    bool
}

// place is what a pool keeps in a link, under its lock.
type place struct {
	use Use
	// counted is set while the link is among the pool's places.
	counted bool
	// needed, if set, says whether a Held link must be kept from Redis's timeout.
	needed func() bool
	// writtenAtTidy tells whether a link has been used since the pool last looked.
	writtenAtTidy int64
}

// NewPool returns a pool that must Run.
func NewPool(server Server, dialer *Dialer) *Pool {
	p := &Pool{server: server, dialer: dialer}
	for use := range p.links {
		p.links[use] = map[*Link]struct{}{}
	}
	return p
}

// Take returns a link that must be returned. It waits its turn for as long as w says.
func (p *Pool) Take(ctx context.Context, mode Mode, use Use, w Wait) (*Link, error) {
	for {
		if err := p.server.Usable(); err != nil {
			return nil, err
		}
		l, err := p.next(ctx, mode, use, w)
		if err != nil {
			return nil, err
		}
		if l.Stale() {
			l.Discard()
			continue
		}
		if err := l.Enter(mode); err != nil {
			l.Return()
			return nil, err
		}
		return l, nil
	}
}

// lend takes an idle link for a use: the newest in the mode, or else the oldest.
func (p *Pool) lend(mode Mode, use Use) *Link {
	l := p.idle[0]
	for _, newer := range slices.Backward(p.idle) {
		if newer.mode == mode {
			l = newer
			break
		}
	}
	p.remove(l)
	p.add(l, use)
	return l
}

func (p *Pool) add(l *Link, use Use) {
	l.place = place{use: use, counted: true}
	p.places[use]++
	if use == idle {
		p.idle = append(p.idle, l)
	} else {
		p.links[use][l] = struct{}{}
	}
}

func (p *Pool) remove(l *Link) {
	if !l.counted {
		return
	}
	l.counted = false
	p.places[l.use]--
	if l.use == idle {
		at := slices.Index(p.idle, l)
		p.idle = slices.Delete(p.idle, at, at+1)
	} else {
		delete(p.links[l.use], l)
	}
}

func (p *Pool) put(l *Link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fit := l.counted && !p.closed && !l.Closed() && !l.Spent() && l.Life.Err() == nil
	p.remove(l)
	if fit {
		p.add(l, idle)
	} else {
		l.Close()
	}
	p.advance()
	if len(p.idle) > maxLent || p.dialer.Descriptors.Scarce() {
		p.closeSurplus(0)
	}
}

// Pace stops counting a link among the lent ones, since its reply now waits for its client.
// A Shared link can change like that only if the lanes can spare it.
func (l *Link) Pace() bool {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !l.counted || l.use == Held || l.use == paced:
		return true
	case l.use == Shared && p.places.forLanes() == 1:
		return false
	}
	p.remove(l)
	p.add(l, paced)
	p.advance()
	return true
}

// advance serves the waiters that can be served, and dials for the others and for the links that are kept.
func (p *Pool) advance() {
	for len(p.idle) > 0 {
		t := p.queue.first(&p.places)
		if t == nil {
			break
		}
		p.queue.serve(t, p.lend(t.mode, t.use))
	}
	starved := p.refusal != nil && p.queue.first(&p.places) != nil
	if p.starved.Swap(starved) != starved && starved {
		for l := range p.links[Shared] {
			l.Tick()
		}
	}
	missing := max(-p.places.surplus(), 0)
	wanted := min(p.queue.wanted(&p.places, missing), maxDials)
	if wanted <= p.dialling || p.closed || p.server.Usable() != nil {
		return
	}
	if p.refusal != nil { // One dial at a time, a tick apart, finds out whether that is still so.
		wanted = 1
		if time.Since(p.refusedAt) < p.dialer.tick() {
			return
		}
	}
	for ; p.dialling < wanted; p.dialling++ {
		affordable := p.dialling < missing || p.dialer.Descriptors.Free() > int64(keptDescriptors+p.dialling)
		generation := p.generation
		p.dials.Go(func() { p.dial(affordable, generation) })
	}
}

func (p *Pool) dial(affordable bool, generation int) {
	var l *Link
	err := errNoDescriptors
	if affordable {
		l, err = p.server.Dial()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dialling--
	switch {
	case generation != p.generation || p.closed:
		if err == nil {
			l.Discard()
		}
	case err != nil:
		p.refusal = err
		p.refusedAt = time.Now()
		p.crowded.Store(true)
	default:
		p.refusal = nil
		p.forgetDead()
		l.Shrink()
		l.Done()
		l.pool = p
		p.add(l, idle)
	}
	p.advance()
}

// forgetDead stops counting kept links that have been closed. A new link may have the place of one, and must not pass for a surplus.
func (p *Pool) forgetDead() {
	alive := 0
	check := func(l *Link) {
		switch {
		case alive >= keptLinks:
		case !l.socket.HungUp():
			alive++
		case l.use == idle:
			p.closeIdle(l)
		default:
			p.remove(l)
		}
	}
	for _, l := range slices.Clone(p.idle) {
		check(l)
	}
	for _, use := range []Use{Shared, Lent} {
		for l := range p.links[use] {
			check(l)
		}
	}
}

func (p *Pool) closeIdle(l *Link) {
	p.remove(l)
	l.Close()
}

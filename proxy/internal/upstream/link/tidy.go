package link

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/wake"
)

const (
	// IdleLife is how long a link that nobody uses stays open, and crowdedIdleLife that after the server has refused one.
	IdleLife        = 30 * time.Second
	crowdedIdleLife = time.Second
	// Twice tidyEvery is within the shortest timeout that Redis can have.
	tidyEvery = 400 * time.Millisecond
)

// Run looks after the links until ctx ends, and then closes the idle ones. The others are closed as they return.
func (p *Pool) Run(ctx context.Context) {
	for ctx.Err() == nil {
		p.tidy()
		p.keepAlive()
		wake.Sleep(ctx, tidyEvery)
	}
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Renew()
	p.dials.Wait()
}

func (p *Pool) tidy() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range slices.Clone(p.idle) {
		if l.Stale() {
			p.closeIdle(l)
		}
	}
	if time.Since(p.refusedAt) > IdleLife {
		p.crowded.Store(false)
	}
	p.closeSurplus(p.idleLife())
	p.advance()
}

func (p *Pool) idleLife() time.Duration {
	if p.crowded.Load() {
		return crowdedIdleLife
	}
	return IdleLife
}

// closeSurplus closes the links that have been idle for some time, apart from those that are kept.
func (p *Pool) closeSurplus(age time.Duration) {
	for _, l := range slices.Clone(p.idle) {
		if p.places.surplus() > 0 && l.IdleFor() >= age {
			p.closeIdle(l)
		}
	}
}

// Starved reports whether the lanes should return their links, which others wait for.
func (p *Pool) Starved() bool { return p.starved.Load() }

// WantsBack reports whether a lane should return a link on which nothing is due.
func (p *Pool) WantsBack(l *Link) bool {
	return p.Starved() || l.Spent() || l.IdleFor() >= p.idleLife()
}

// KeepAlive keeps Redis's timeout from closing a Held link for as long as needed says so, which any goroutine may ask.
func (l *Link) KeepAlive(needed func() bool) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.needed = needed
}

// keepAlive leaves it to the pool when a link closes. If Redis's timeout did that, it
// could cross an active client's write, and a full Redis would give a kept place away.
func (p *Pool) keepAlive() {
	var unused []*Link
	p.mu.Lock()
	for _, links := range []iter.Seq[*Link]{slices.Values(p.idle), maps.Keys(p.links[Shared]), maps.Keys(p.links[Held])} {
		for l := range links {
			written := l.Written()
			if written == l.writtenAtTidy && l.mustStayOpen() {
				unused = append(unused, l)
			}
			l.writtenAtTidy = written
		}
	}
	p.mu.Unlock()
	for _, l := range unused {
		l.keepAlive()
	}
}

func (l *Link) mustStayOpen() bool {
	if l.use == Held {
		return l.needed != nil && l.needed()
	}
	return l.takesEmptyLines() && l.due.Load() == 0
}

// takesEmptyLines is false for a server that has no run id. It may be a proxy, and some of those answer with an error.
func (l *Link) takesEmptyLines() bool { return l.RunID != "" }

// Distrust replaces the links that have been idle for some time, since whatever has cut one in silence has probably cut those too.
func (p *Pool) Distrust(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replace(func(l *Link) bool { return l.due.Load() == 0 && l.IdleFor() >= age })
}

// Renew replaces all links that are not Held, and those that are being dialled, since they lead to the wrong server.
func (p *Pool) Renew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.generation++
	p.replace(func(*Link) bool { return true })
}

// replace closes the idle links that meet a condition, and has the others closed when their replies are in.
func (p *Pool) replace(when func(*Link) bool) {
	for _, l := range slices.Clone(p.idle) {
		if when(l) {
			p.closeIdle(l)
		}
	}
	for _, use := range []Use{Shared, Lent, paced} {
		for l := range p.links[use] {
			if when(l) && l.Spend() && use == Shared {
				l.Tick()
			}
		}
	}
}

// Resume follows an outage, whose failed dials say nothing of the next.
func (p *Pool) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusal = nil
	p.crowded.Store(false)
	p.advance()
}

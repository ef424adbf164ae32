package upstream

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	maxIdleLinks = 256
	idleLinkLife = 30 * time.Second
	// lanesReserve is the file descriptors that clients' own links leave for the lanes.
	lanesReserve = 8
)

var errNoDescriptors = errors.New("atomgate is at its limit of file descriptors")

// borrow returns a link for one client's own use.
func (n *node) borrow(ctx context.Context, mode Mode) (*link, error) {
	for {
		if err := n.usable(); err != nil {
			return nil, err
		}
		l := n.takeIdle(mode)
		if l == nil {
			return n.dialOwn(ctx, mode)
		}
		if !l.stale(time.Now()) {
			return l, nil
		}
		l.discard()
	}
}

func (n *node) takeIdle(mode Mode) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	for at, l := range slices.Backward(n.idle) {
		if l.mode == mode {
			n.idle = slices.Delete(n.idle, at, at+1)
			return l
		}
	}
	return nil
}

// dialOwn opens a link for one client. Redis's places may run out, so the lanes get theirs first.
func (n *node) dialOwn(ctx context.Context, mode Mode) (l *link, err error) {
	// A dial that outlasted an outage could take the place that a lane has just given up.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.uptime.context(), cancel)()
	n.lane(laneKey{mode, shortLane, n.up.DropIn.Load()})
	for _, lane := range n.allLanes() {
		lane.warm()
	}
	if err := n.usable(); err != nil {
		return nil, err
	}
	// The descriptor is counted before it exists, or many dials at once would all find room.
	n.up.descriptors.Add(1)
	defer n.up.descriptors.Add(-1)
	if n.up.descriptors.Free() < lanesReserve {
		err = errNoDescriptors
	} else {
		l, err = n.dial(ctx, mode)
	}
	if err != nil && !isTimeout(err) && ctx.Err() == nil {
		n.refusedLink.Store(time.Now().UnixNano())
		n.closeIdle(0)
	}
	return l, err
}

// crowded reports whether callers that could do without a link of their own should.
func (n *node) crowded() bool { return time.Since(time.Unix(0, n.refusedLink.Load())) < redialPause }

// giveBack takes a link that has no state left on it.
func (n *node) giveBack(l *link) {
	l.release()
	if l.tracking != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.closed.Load() || n.ctx.Err() != nil || len(n.idle) == maxIdleLinks || n.up.descriptors.Scarce() {
		l.close()
		return
	}
	n.idle = append(n.idle, l)
}

func (n *node) closeIdle(age time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.idle = slices.DeleteFunc(n.idle, func(l *link) bool {
		old := time.Since(l.lastUsed) >= age
		if old {
			l.close()
		}
		return old
	})
}

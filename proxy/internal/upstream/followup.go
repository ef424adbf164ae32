package upstream

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

// In each followUpSpan, the first promptFollowUps go at once. More are a flood, and go at its end, one for each key.
const (
	followUpSpan    = 20 * time.Millisecond
	promptFollowUps = 16
)

// followUps is what native commands have left undone. Nobody waits for it, which would cost each refusal a round trip.
type followUps struct {
	mu    sync.Mutex
	spans map[link.Mode]*span
}

type span struct {
	sent int
	// held has the calls that wait for its end, by key.
	held map[string]*call.Call
}

func (u *Upstream) followUp(mode link.Mode, done *call.Call) {
	f := &u.followUps
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.spans[mode]
	if s == nil {
		s = &span{held: map[string]*call.Call{}}
		f.spans[mode] = s
		u.Go(func() { u.endSpan(mode, s) })
	}
	switch {
	case s.sent < promptFollowUps:
		s.sent++
		next := done.Native.FollowUp(done)
		u.Go(func() { u.Do(mode, next) })
	case s.held[string(done.Key)] == nil:
		s.held[string(done.Key)] = done.Native.FollowUp(done)
	}
}

func (u *Upstream) endSpan(mode link.Mode, s *span) {
	wake.Sleep(u.common.Running, followUpSpan)
	f := &u.followUps
	f.mu.Lock()
	delete(f.spans, mode)
	f.mu.Unlock()
	u.Do(mode, slices.Collect(maps.Values(s.held))...)
}

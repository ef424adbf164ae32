// Package wake has the two ways in which one goroutine tells others that something has changed.
package wake

import (
	"context"
	"sync/atomic"
	"time"
)

// Signal wakes one goroutine early from a pause.
type Signal chan struct{}

// NewSignal returns one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns when s is raised, ctx ends or the pause is over.
func (s Signal) Wait(ctx context.Context, pause time.Duration) {
	select {
	case <-s:
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

// Sleep is a pause that ends with ctx.
func Sleep(ctx context.Context, pause time.Duration) { Signal(nil).Wait(ctx, pause) }

// Epoch is a span of time that is ended and begun anew, for all that must stop when it ends.
type Epoch struct{ current atomic.Pointer[span] }

type span struct {
	ctx context.Context
	end context.CancelFunc
}

// Context ends at the next Renew. There must have been one.
func (e *Epoch) Context() context.Context { return e.current.Load().ctx }

// Renew begins a span, and ends the one before.
func (e *Epoch) Renew(parent context.Context) {
	ctx, end := context.WithCancel(parent)
	if before := e.current.Swap(&span{ctx, end}); before != nil {
		before.end()
	}
}

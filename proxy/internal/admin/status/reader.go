package status

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/wake"
)

const (
	// patience is how long a view waits for Redis, and readLimit how long the read goes on without it.
	patience  = 800 * time.Millisecond
	readLimit = 5 * time.Second
)

var errNoAnswer = errors.New("Redis has not answered in time")

// reading is the latest value that could be read. At is zero if there is none, and Problem is set unless it is fresh.
type reading[T any] struct {
	Value   T
	At      time.Time
	Problem error
}

// reader asks Redis on behalf of all views, one question at a time. A view only ever waits
// for it, so nothing that Redis does can hold up the page that is to say so.
type reader[T any] struct {
	read   func(context.Context) (T, error)
	wanted wake.Signal

	mu     sync.Mutex
	latest reading[T]
	// next is closed after the next read to begin.
	next chan struct{}
}

func newReader[T any](read func(context.Context) (T, error)) *reader[T] {
	return &reader[T]{read: read, wanted: wake.NewSignal(), next: make(chan struct{})}
}

func (r *reader[T]) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wanted:
			r.readOnce(ctx)
		}
	}
}

func (r *reader[T]) readOnce(ctx context.Context) {
	r.mu.Lock()
	defer close(r.next)
	r.next = make(chan struct{})
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	value, err := r.read(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest.Problem = err
	if err == nil {
		r.latest = reading[T]{Value: value, At: time.Now()}
	}
}

// ask begins a read. await waits for it until ctx ends.
func (r *reader[T]) ask(ctx context.Context) (await func() reading[T]) {
	r.mu.Lock()
	done := r.next
	r.mu.Unlock()
	r.wanted.Raise()
	return func() reading[T] {
		select {
		case <-done:
		case <-ctx.Done():
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		select {
		case <-done:
			return r.latest
		default:
			return reading[T]{r.latest.Value, r.latest.At, errNoAnswer}
		}
	}
}

package waiters

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

const redialAfter = 200 * time.Millisecond

// Listen keeps one connection subscribed to the channels of the waiters, until ctx ends.
func (r *Room) Listen(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
		}
		if stream, err := r.up.OpenStream(ctx, r.up.Owner(nil), link.Mode{}, nil); err == nil {
			r.follow(ctx, stream)
		}
		select {
		case <-ctx.Done():
		case <-time.After(redialAfter):
		}
		r.mu.Lock()
		clear(r.stale)
		for channel := range r.wanted {
			r.stale[channel] = true
			r.changed.Raise()
		}
		r.mu.Unlock()
	}
}

func (r *Room) follow(ctx context.Context, stream *upstream.Stream) {
	broken := make(chan struct{})
	go func() {
		defer close(broken)
		defer stream.Release()
		_ = r.wakeOnMessages(stream) // Listen opens another, whatever has ended this one.
	}()
	for open := true; open && stream.Write(r.changes()) == nil; {
		select {
		case <-r.changed:
		case <-time.After(link.IdleLife):
			open = r.hasWaiters()
		case <-broken:
			open = false
		case <-ctx.Done():
			open = false
		}
	}
	stream.Close()
	<-broken
}

// wakeOnMessages returns when the stream has ended.
func (r *Room) wakeOnMessages(stream *upstream.Stream) (err error) {
	defer stream.Recover(&err)
	for {
		message, err := stream.Read()
		if err != nil {
			return err
		}
		// A confirmation wakes too: the news may have come just before it.
		_, fields := message.Open()
		fields.Next()
		channel := string(fields.Next().Text())
		r.mu.Lock()
		r.wakeFirst(channel)
		r.mu.Unlock()
	}
}

func (r *Room) hasWaiters() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.wanted) > 0
}

// changes returns the commands that bring the subscriptions up to date.
func (r *Room) changes() (frames []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for channel := range r.stale {
		verb := "UNSUBSCRIBE"
		if r.wanted[channel] {
			verb = "SUBSCRIBE"
		}
		frames = append(frames, resp.Command(verb, channel)...)
	}
	clear(r.stale)
	return frames
}

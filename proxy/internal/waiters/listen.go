package waiters

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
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
		if stream, err := r.up.OpenStream(ctx, r.up.Owner(nil), upstream.Mode{}, nil); err == nil {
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
			signal(r.changed)
		}
		r.mu.Unlock()
	}
}

func (r *Room) follow(ctx context.Context, stream *upstream.Stream) {
	broken := make(chan struct{})
	go func() {
		defer close(broken)
		defer stream.Release()
		for {
			message, err := stream.Read()
			if err != nil {
				return
			}
			// A confirmation wakes too: the news may have come just before it.
			_, fields := message.Open()
			fields.Next()
			r.mu.Lock()
			r.wakeFirst(string(fields.Next().Text()))
			r.mu.Unlock()
		}
	}()
	for open := true; open && stream.Send(r.changes()) == nil; {
		select {
		case <-r.changed:
		case <-broken:
			open = false
		case <-ctx.Done():
			open = false
		}
	}
	stream.Close()
	<-broken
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

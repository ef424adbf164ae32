package waiters

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

const redialAfter = 200 * time.Millisecond

// Room queues the waiters of one sidecar, and wakes the first of a queue when its channel has news.
// A wake-up is only a hint: it can be lost, so the first waiter also polls.
type Room struct {
	up      *upstream.Upstream
	changed chan struct{}

	mu sync.Mutex
	// queues is keyed by channel, which the same name has in every database.
	queues map[string][]*Waiter
	// wanted is the channels to listen on, and stale those whose subscription may not match that.
	wanted, stale map[string]bool
}

// Waiter is one place in a queue.
type Waiter struct {
	// Wake receives when another try is worth it.
	Wake chan struct{}

	room           *Room
	db             int
	channel, token string
}

// NewRoom returns a room whose Listen must be running for wake-ups.
func NewRoom(up *upstream.Upstream) *Room {
	return &Room{up: up, changed: make(chan struct{}, 1), queues: map[string][]*Waiter{}, wanted: map[string]bool{}, stale: map[string]bool{}}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Join takes the last place in a channel's queue.
func (r *Room) Join(db int, channel, token string) *Waiter {
	w := &Waiter{Wake: make(chan struct{}, 1), room: r, db: db, channel: channel, token: token}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queues[channel] = append(r.queues[channel], w)
	return w
}

// First reports whether it is w's turn.
func (w *Waiter) First() bool {
	w.room.mu.Lock()
	defer w.room.mu.Unlock()
	queue := w.room.queues[w.channel]
	return queue[slices.IndexFunc(queue, func(other *Waiter) bool { return other.db == w.db })] == w
}

// Subscribe asks for wake-ups. It is apart from Join so that a first try that wins costs no subscription.
func (w *Waiter) Subscribe() {
	r := w.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.wanted[w.channel] {
		r.wanted[w.channel] = true
		r.stale[w.channel] = true
		nudge(r.changed)
	}
}

// Leave gives up the place. It wakes the next in line, and any resend of w's own request.
func (w *Waiter) Leave() {
	r := w.room
	r.mu.Lock()
	defer r.mu.Unlock()
	queue := slices.DeleteFunc(r.queues[w.channel], func(other *Waiter) bool {
		if other.token == w.token {
			nudge(other.Wake)
		}
		return other == w
	})
	r.queues[w.channel] = queue
	if len(queue) > 0 {
		r.wakeFirst(w.channel)
		return
	}
	delete(r.queues, w.channel)
	if r.wanted[w.channel] {
		delete(r.wanted, w.channel)
		r.stale[w.channel] = true
		nudge(r.changed)
	}
}

func (r *Room) wakeFirst(channel string) {
	var woken []int
	for _, w := range r.queues[channel] {
		if !slices.Contains(woken, w.db) {
			woken = append(woken, w.db)
			nudge(w.Wake)
		}
	}
}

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
			nudge(r.changed)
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

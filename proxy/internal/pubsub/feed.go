package pubsub

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// feeds are a client's connections for pub/sub: one, and on a cluster one more for each shard that it listens to.
type feeds struct {
	conn     *conn.Conn
	mailbox  *conn.Mailbox
	answers  answers
	byMaster map[string]*feed
	// home is the master that has the channels and patterns.
	home string
	// plain counts those, and sharded the shard channels of all feeds.
	plain, sharded atomic.Int64
	ending         atomic.Bool
	pumps          sync.WaitGroup
}

type feed struct {
	stream *upstream.Stream
	resp3  bool
	// marks receives when a command's replies have been passed on. It is closed when the feed ends.
	marks   chan struct{}
	sharded atomic.Int64
}

// of returns the feed from a master, and opens it if there is none.
func (fs *feeds) of(master string) (*feed, error) {
	if f := fs.byMaster[master]; f != nil {
		return f, nil
	}
	c := fs.conn
	stream, err := c.Upstream.OpenStream(c.Expired, master, c.Mode)
	if err != nil {
		return nil, err
	}
	f := &feed{stream: stream, resp3: c.Mode.RESP3, marks: make(chan struct{}, 1)}
	fs.byMaster[master] = f
	fs.pumps.Go(func() { fs.pump(f) })
	return f, nil
}

func (fs *feeds) close() {
	fs.ending.Store(true)
	for _, f := range fs.byMaster {
		f.stream.Close()
	}
	fs.pumps.Wait()
}

// pump passes a feed's frames on until it or the client ends.
func (fs *feeds) pump(f *feed) {
	defer close(f.marks)
	for {
		frame, err := f.stream.Read()
		if err != nil {
			fs.broken()
			return
		}
		if !fs.pass(f, frame) {
			return
		}
	}
}

// broken closes the client, which has no other way to learn that it missed messages.
func (fs *feeds) broken() {
	if !fs.ending.Load() {
		fs.conn.CountDrop("subscription")
		fs.conn.Guard.Stop()
	}
}

// pass reports whether the feed goes on.
func (fs *feeds) pass(f *feed, frame resp.Raw) bool {
	_, fields := frame.Open()
	kind := fields.Next().Text()
	channel := fields.Next()
	if bytes.HasSuffix(kind, []byte("message")) {
		if !fs.mayHear(channel.Text(), string(kind) == "pmessage") {
			fs.broken()
			return false
		}
		return fs.mailbox.Post(frame)
	}
	if string(kind) == "pong" || (frame[0] == '$' && catalog.Is(frame.Text(), "mark")) {
		select {
		case f.marks <- struct{}{}:
		default:
		}
		return true
	}
	switch string(kind) {
	case "subscribe", "unsubscribe", "psubscribe", "punsubscribe":
		fs.plain.Store(fields.Next().Int())
	case "ssubscribe", "sunsubscribe":
		frame = fs.recount(f, kind, channel, fields.Next().Int())
	}
	if word := string(frame.Word()); word == "MOVED" || word == "ASK" {
		frame = resp.Error(errs.Unavailable("the channel's slot is moving").Error())
	}
	return fs.answers.keep(frame) || fs.mailbox.Post(frame)
}

// recount words a shard's confirmation anew: each shard counts only its own channels, and the client is to see one server.
func (fs *feeds) recount(f *feed, kind []byte, channel resp.Raw, own int64) resp.Raw {
	w := resp.Writer{RESP3: f.resp3}
	w.Push(3)
	w.Bulk(kind)
	w.Raw(channel)
	w.Int(fs.sharded.Add(own - f.sharded.Swap(own)))
	return w.Buf
}

// mayHear applies the current users to a message, since a subscriber sends no command that a reload could refuse.
func (fs *feeds) mayHear(subscribed []byte, isPattern bool) bool {
	users := fs.conn.Current().Users
	user := users.Find(fs.conn.Shown().User)
	if user == nil {
		return len(users) == 0
	}
	return !user.Limited || user.CheckChannels([][]byte{subscribed}, isPattern) == nil
}

// answers gathers the replies of subscription commands that belong inside the reply of EXEC.
type answers struct {
	mu        sync.Mutex
	gathering bool
	frames    []byte
}

func (a *answers) begin() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.gathering = true
}

// keep reports whether it took the frame.
func (a *answers) keep(frame []byte) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.gathering {
		a.frames = append(a.frames, frame...)
	}
	return a.gathering
}

func (a *answers) end() []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	frames := a.frames
	a.gathering = false
	a.frames = nil
	return frames
}

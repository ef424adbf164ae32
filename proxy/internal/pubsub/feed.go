package pubsub

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// feeds are a client's connections for pub/sub: one, and on a cluster one more for each shard whose channels or events it listens to.
type feeds struct {
	conn     *conn.Conn
	mailbox  *conn.Mailbox
	answers  answers
	byMaster map[string]*feed
	// home is the master that has the channels and patterns.
	home string
	// plain counts those, and sharded the shard channels of all feeds.
	plain, sharded atomic.Int64
	// watched is set once a subscription to keyspace events has been made on a cluster.
	watched bool
	ending  atomic.Bool
	ended   chan struct{}
	relays  sync.WaitGroup
}

type feed struct {
	stream *upstream.Stream
	resp3  bool
	// inView is set for a master that the client's port stands for. aside is set while it is not home.
	inView bool
	aside  atomic.Bool
	// marks receives when a command's replies have been passed on. It is closed when the feed ends.
	marks          chan struct{}
	plain, sharded atomic.Int64
	// asked is set while the client awaits a mark.
	asked atomic.Pointer[question]
	// burst gathers frames that arrived together, so that the client gets them in one write.
	burst []byte
}

// question is the command before a mark, if there is one. Only the relay touches answered.
type question struct {
	args     [][]byte
	answered bool
	// homeTold is set for a command that is told aside. Until it is closed the client has no confirmation, so events wait.
	homeTold <-chan struct{}
}

// isMark tells the end of a command's replies. Redis may refuse the mark's PING, as after a failed save, so an error after the command's own reply is the mark too.
func (q *question) isMark(frame resp.Raw, kind []byte) bool {
	if frame.IsError() {
		return q != nil && (q.args == nil || q.answered)
	}
	return string(kind) == "pong" || (frame[0] == '$' && catalog.Is(frame.Text(), "mark"))
}

func (q *question) isAside() bool { return q != nil && q.homeTold != nil }

// leaves reports whether the client has asked to leave a shard channel. Redis also ends one unasked, when its slot moves.
func (q *question) leaves(channel []byte) bool {
	if q == nil || q.args == nil || !catalog.Is(q.args[0], "SUNSUBSCRIBE") {
		return false
	}
	return len(q.args) == 1 || slices.ContainsFunc(q.args[1:], func(arg []byte) bool { return bytes.Equal(arg, channel) })
}

// of returns the feed from a master, and opens it if there is none.
func (fs *feeds) of(master string) (*feed, error) {
	if f := fs.byMaster[master]; f != nil {
		return f, nil
	}
	c := fs.conn
	defer c.Wire.Watch(func() {})() // It reads on, so that a close is seen.
	stream, err := c.Services.Upstream.OpenStream(c.Services.Expired, master, c.Identity.Mode, &c.Sender)
	if err != nil {
		return nil, err
	}
	f := &feed{stream: stream, resp3: c.Identity.Mode.RESP3, marks: make(chan struct{}, 1)}
	f.inView = !c.Services.Upstream.Cluster() || slices.Contains(c.Masters(), c.Services.Upstream.Topology.Map().At(master))
	// Redis spares a connection only while it has subscriptions itself.
	stream.KeepAlive(func() bool { return f.plain.Load()+f.sharded.Load() == 0 })
	fs.byMaster[master] = f
	fs.relays.Go(func() { fs.relay(f) })
	return f, nil
}

func (fs *feeds) close() {
	fs.ending.Store(true)
	close(fs.ended)
	for _, f := range fs.byMaster {
		f.stream.Close()
	}
	fs.relays.Wait()
	fs.conn.Activity.Channels.Store(0)
	fs.conn.Activity.Patterns.Store(0)
	fs.conn.Activity.ShardChannels.Store(0)
}

// broken closes the client, which has no other way to learn that it missed messages.
func (fs *feeds) broken() {
	if !fs.ending.Load() {
		fs.conn.CountDrop("subscription")
		fs.conn.Wire.Stop()
	}
}

// pass reports whether the feed goes on.
func (fs *feeds) pass(f *feed, frame resp.Raw) bool {
	switch fs.judge(f, frame) {
	case forbidden:
		return fs.breakAfterBurst(f)
	case wanted:
		f.burst = append(f.burst, frame...)
		return true
	case unwanted:
		return true
	}
	_, fields := frame.Open()
	kind := fields.Next().Text()
	channel := fields.Next()
	asked := f.asked.Load()
	if asked.isMark(frame, kind) {
		posted := fs.flush(f)
		select {
		case f.marks <- struct{}{}:
		default:
		}
		if asked.isAside() {
			<-asked.homeTold
		}
		return posted
	}
	switch string(kind) {
	case "subscribe", "unsubscribe":
		fs.count(f, fields.Next().Int(), &fs.conn.Activity.Channels)
	case "psubscribe", "punsubscribe":
		fs.count(f, fields.Next().Int(), &fs.conn.Activity.Patterns)
	case "sunsubscribe":
		if !asked.leaves(channel.Text()) {
			return fs.breakAfterBurst(f)
		}
		fallthrough
	case "ssubscribe":
		frame = fs.recount(f, kind, channel, fields.Next().Int())
	}
	if asked != nil {
		asked.answered = true
	}
	if word := string(frame.Word()); word == "MOVED" || word == "ASK" {
		if fs.conn.Services.Current().Config.DropIn {
			return fs.breakAfterBurst(f)
		}
		frame = resp.Error(errs.Unavailable("the channel's slot is moving").Error())
	}
	if !asked.isAside() && !fs.answers.keep(frame) {
		f.burst = append(f.burst, frame...)
	}
	return true
}

func (fs *feeds) breakAfterBurst(f *feed) (goesOn bool) {
	fs.flush(f)
	fs.broken()
	return false
}

// count takes a feed's new number of channels and patterns. The change is one in the kind that CLIENT LIST has in shown.
func (fs *feeds) count(f *feed, own int64, shown *atomic.Int64) {
	change := own - f.plain.Swap(own)
	if !f.aside.Load() {
		fs.plain.Add(change)
		shown.Add(change)
	}
}

// recount words a shard's confirmation anew: each shard counts only its own channels, and the client is to see one server.
func (fs *feeds) recount(f *feed, kind []byte, channel resp.Raw, own int64) resp.Raw {
	w := resp.Writer{RESP3: f.resp3}
	w.Push(3)
	w.Bulk(kind)
	w.Raw(channel)
	change := own - f.sharded.Swap(own)
	fs.conn.Activity.ShardChannels.Add(change)
	w.Int(fs.sharded.Add(change))
	return w.Buf
}

// mayHear applies the current users to a message, since a subscriber sends no command that a reload could refuse.
func (fs *feeds) mayHear(subscribed []byte, isPattern bool) bool {
	users := fs.conn.Services.Current().Users
	user := users.Of(fs.conn.Shown().Login)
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

func (a *answers) awaited() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.gathering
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

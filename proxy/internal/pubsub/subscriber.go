// Package pubsub gives a subscriber connections of its own to Redis, and passes their messages on.
package pubsub

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/conn"
)

// A subscription command has any number of replies, so a PING follows it to mark their end.
var markFrame = resp.Command("PING", "mark")

// promptMark is how long a mark may take before the client is watched for leaving.
const promptMark = time.Second

// Subscriber is the pub/sub side of one client. Only the client's goroutine calls it.
type Subscriber struct {
	Conn *conn.Conn
	// InExec keeps the replies of subscription commands inside the reply of EXEC.
	InExec bool
	// feeds is nil while the client has no subscriptions.
	feeds *feeds
}

// Connected reports whether the client has a connection for subscriptions.
func (s *Subscriber) Connected() bool { return s.feeds != nil }

// Active reports whether the client has any subscription.
func (s *Subscriber) Active() bool {
	return s.feeds != nil && s.feeds.plain.Load()+s.feeds.sharded.Load() > 0
}

// Plain runs SUBSCRIBE, PSUBSCRIBE and their opposites.
func (s *Subscriber) Plain(args [][]byte) error {
	defer s.begin()()
	fs := s.feeds
	if fs.plain.Load() == 0 {
		fs.home = s.Conn.Home()
	}
	homeTold := make(chan struct{})
	defer close(homeTold)
	part, others := fs.aside(args)
	// Every feed is opened first, so that a command that fails has subscribed nowhere.
	for _, master := range append(others, fs.home) {
		f, err := fs.of(master)
		if err != nil {
			return err
		}
		f.aside.Store(master != fs.home)
	}
	if err := s.tell(question{args: part, homeTold: homeTold}, others...); err != nil {
		return err
	}
	return s.tell(question{args: args}, fs.home)
}

// Sharded runs SSUBSCRIBE and SUNSUBSCRIBE.
func (s *Subscriber) Sharded(args [][]byte) error {
	defer s.begin()()
	if len(args) > 1 {
		return s.tell(question{args: args}, s.Conn.Services.Upstream.Owner(args[1]))
	}
	var masters []string
	for master, f := range s.feeds.byMaster {
		if f.sharded.Load() > 0 {
			masters = append(masters, master)
		}
	}
	if masters == nil {
		masters = []string{s.Conn.Home()}
	}
	return s.tell(question{args: args}, masters...)
}

// begin makes the feeds ready for a command, and returns what must follow it.
func (s *Subscriber) begin() (end func()) {
	c := s.Conn
	if s.feeds == nil {
		s.feeds = &feeds{conn: c, mailbox: c.Out.OpenMailbox(), byMaster: map[string]*feed{}, ended: make(chan struct{})}
		c.Activity.Subscribed.Store(true)
	}
	if !s.InExec {
		c.Out.Send()
		return s.EndIfIdle
	}
	c.Out.HoldPushes()
	s.feeds.answers.begin()
	return func() { c.Out.Raw(s.feeds.answers.end()) }
}

// tell sends a command to masters, and returns when their replies have reached the client, or inside EXEC its output.
func (s *Subscriber) tell(q question, masters ...string) error {
	for _, master := range masters {
		f, err := s.feeds.of(master)
		if err != nil {
			return err
		}
		if !s.await(f, q) {
			break
		}
	}
	return nil
}

// await sends a command, if there is one, and waits until all that Redis had for the feed by then has been passed on.
func (s *Subscriber) await(f *feed, q question) bool {
	frames := markFrame
	if q.args != nil {
		frames = append(resp.Command(q.args...), markFrame...)
	}
	f.asked.Store(&q)
	defer f.asked.Store(nil)
	marked := f.stream.Write(frames) == nil && s.awaitMark(f)
	if !marked {
		s.Conn.HangUp()
	}
	return marked
}

// awaitMark sits out a stall of Redis for as long as the client does.
func (s *Subscriber) awaitMark(f *feed) (marked bool) {
	c := s.Conn
	select {
	case _, marked = <-f.marks:
		return marked
	case <-c.Services.Expired.Done():
		return false
	case <-time.After(promptMark):
	}
	ctx, cancel := context.WithCancel(c.Services.Expired)
	defer cancel()
	defer c.Wire.Watch(cancel)()
	select {
	case _, marked = <-f.marks:
	case <-ctx.Done():
	}
	return marked
}

// CatchUp lets a subscriber's PING mean what it does in Redis: the subscriptions are alive,
// and earlier messages have arrived. It reports whether the client is still there.
func (s *Subscriber) CatchUp() bool {
	if s.feeds == nil {
		return true
	}
	s.Conn.Out.Send()
	for _, f := range s.feeds.byMaster {
		if !s.await(f, question{}) {
			return false
		}
	}
	return true
}

// EndIfIdle gives up the connections of a client that has no use for them any more.
func (s *Subscriber) EndIfIdle() {
	if s.Conn.Closing() || !s.Active() {
		s.End()
	}
}

// End ends every subscription.
func (s *Subscriber) End() {
	if s.feeds != nil {
		s.feeds.close()
		s.feeds = nil
		s.Conn.Activity.Subscribed.Store(false)
		s.Conn.Out.CloseMailbox()
	}
}

package proxy

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// A subscription command has any number of replies, so a PING follows it to mark their end.
var markFrame = resp.Command("PING", "mark")

// subscriptions are a client's own connections for pub/sub: one, and on a cluster one more for each shard that it listens to.
type subscriptions struct {
	mailbox
	feeds map[string]*feed
	// home is the master that has the channels and patterns.
	home string
	// plain counts those, and sharded the shard channels of all feeds.
	plain, sharded atomic.Int64
	ending         atomic.Bool
	pumps          sync.WaitGroup
}

type feed struct {
	stream *upstream.Stream
	// marks receives when a command's replies have been passed on. It is closed when the feed ends.
	marks   chan struct{}
	sharded atomic.Int64
}

func (s *subscriptions) active() bool { return s.plain.Load()+s.sharded.Load() > 0 }

func (c *client) subscribed() bool { return c.subs != nil && c.subs.active() }

// subscribe runs SUBSCRIBE, PSUBSCRIBE and their opposites.
func (c *client) subscribe(_ *resp.Writer, args [][]byte) error {
	if c.subs != nil && c.subs.plain.Load() > 0 {
		return c.tell(args, c.subs.home)
	}
	home := c.server.up.Owner(nil)
	err := c.tell(args, home)
	if c.subs != nil {
		c.subs.home = home
	}
	return err
}

// subscribeShard runs SSUBSCRIBE and SUNSUBSCRIBE.
func (c *client) subscribeShard(_ *resp.Writer, args [][]byte) error {
	if len(args) > 1 {
		return c.tell(args, c.server.up.Owner(args[1]))
	}
	var masters []string
	if c.subs != nil {
		for master, f := range c.subs.feeds {
			if f.sharded.Load() > 0 {
				masters = append(masters, master)
			}
		}
	}
	if masters == nil {
		masters = []string{c.server.up.Owner(nil)}
	}
	return c.tell(args, masters...)
}

// tell sends a command to masters, and returns when their replies have reached the client, or inside EXEC its output.
func (c *client) tell(args [][]byte, masters ...string) error {
	if c.subs == nil {
		c.subs = &subscriptions{feeds: map[string]*feed{}}
	}
	if c.tx.running {
		c.holdMessages()
		c.subs.collect(true)
		defer func() { c.out.Raw(c.subs.collect(false)) }()
	} else {
		c.sendEarly()
		defer c.endIdleSubscriptions()
	}
	for _, master := range masters {
		f, err := c.feed(master)
		if err != nil {
			return err
		}
		if !c.await(f, resp.Command(args...)) {
			break
		}
	}
	return nil
}

// await sends a command, if there is one, and waits until all that Redis had for the feed by then has been passed on.
func (c *client) await(f *feed, frame []byte) bool {
	marked := f.stream.Send(append(frame, markFrame...)) == nil
	if marked {
		select {
		case _, marked = <-f.marks:
		case <-time.After(c.server.up.Timeout()):
			marked = false
			c.countDrop("subscription")
		}
	}
	if !marked {
		c.hangUp()
	}
	return marked
}

// catchUp lets a subscriber's PING mean what it does in Redis: the subscriptions are alive, and earlier messages have arrived.
func (c *client) catchUp() bool {
	if c.subs == nil || c.tx.running {
		return true
	}
	c.sendEarly()
	for _, f := range c.subs.feeds {
		if !c.await(f, nil) {
			return false
		}
	}
	return true
}

func (c *client) feed(master string) (*feed, error) {
	subs := c.subs
	if f := subs.feeds[master]; f != nil {
		return f, nil
	}
	stream, err := c.server.up.OpenStream(c.server.expired, master, c.mode)
	if err != nil {
		return nil, err
	}
	f := &feed{stream: stream, marks: make(chan struct{}, 1)}
	resp3, limit := c.mode.RESP3, int(c.view.cfg.Limits.MaxClientOutput)
	subs.feeds[master] = f
	subs.pumps.Go(func() { c.pump(subs, f, resp3, limit) })
	return f, nil
}

// pump passes a feed's messages on. If the feed breaks, the client is closed: it has no other way to learn that it missed some.
func (c *client) pump(subs *subscriptions, f *feed, resp3 bool, limit int) {
	defer close(f.marks)
	out := resp.Writer{RESP3: resp3}
	for {
		message, err := f.stream.Read()
		if err != nil {
			if !subs.ending.Load() {
				c.countDrop("subscription")
				c.guard.Stop()
			}
			return
		}
		out.Buf = out.Buf[:0]
		if message = subs.note(f, message, &out); message == nil {
			select {
			case f.marks <- struct{}{}:
			default:
			}
		} else if published := isPublished(message); published && !c.mayHear(message) {
			c.countDrop("subscription")
			c.guard.Stop()
			return
		} else if !c.post(&subs.mailbox, message, !published, limit) {
			return
		}
	}
}

func isPublished(message resp.Raw) bool {
	_, fields := message.Open()
	return bytes.HasSuffix(fields.Next().Text(), []byte("message"))
}

// mayHear applies the current users to a message, since a subscriber sends no command that a reload could refuse.
func (c *client) mayHear(message resp.Raw) bool {
	users := c.server.view.Load().users
	user := users.Find(c.shown.Load().user)
	if user == nil || !user.Limited {
		return user != nil || len(users) == 0
	}
	_, fields := message.Open()
	kind, subscribed := fields.Next().Text(), fields.Next().Text()
	return user.CheckChannels([][]byte{subscribed}, string(kind) == "pmessage") == nil
}

// note keeps the counts, and returns the message as the client should get it, or nil for a mark.
func (s *subscriptions) note(f *feed, message resp.Raw, out *resp.Writer) resp.Raw {
	if word := string(message.Word()); word == "MOVED" || word == "ASK" {
		out.Error(errs.Unavailable("the channel's slot is moving"))
		return out.Buf
	}
	_, fields := message.Open()
	kind, channel := fields.Next(), fields.Next()
	switch string(kind.Text()) {
	case "pong":
		return nil
	case "subscribe", "unsubscribe", "psubscribe", "punsubscribe":
		s.plain.Store(fields.Next().Int())
	case "ssubscribe", "sunsubscribe":
		// Each shard counts only its own, and the client is to see one server.
		own := fields.Next().Int()
		out.Push(3)
		out.Raw(kind)
		out.Raw(channel)
		out.Int(s.sharded.Add(own - f.sharded.Swap(own)))
		return out.Buf
	}
	if message[0] == '$' && catalog.Is(message.Text(), "mark") {
		return nil
	}
	return message
}

func (c *client) endIdleSubscriptions() {
	if c.closing || !c.subscribed() {
		c.endSubscriptions()
	}
}

func (c *client) endSubscriptions() {
	if c.subs == nil {
		return
	}
	c.subs.ending.Store(true)
	for _, f := range c.subs.feeds {
		f.stream.Close()
	}
	c.subs.pumps.Wait()
	c.subs = nil
}

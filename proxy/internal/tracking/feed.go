package tracking

import (
	"sync/atomic"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/conn"
)

var flushPush = []byte(">2\r\n$10\r\ninvalidate\r\n_\r\n")

// feed passes invalidations on to one client. Any goroutine may call it.
type feed struct {
	conn    *conn.Conn
	mailbox *conn.Mailbox
	// broadcast feeds hear of keys that their client has not read, and so may not be allowed to know of.
	broadcast bool
	// user is who the last push was filtered for.
	user      atomic.Pointer[access.User]
	abandoned atomic.Bool
}

func newFeed(c *conn.Conn, broadcast bool) *feed {
	f := &feed{conn: c, mailbox: c.Out.OpenMailbox(), broadcast: broadcast}
	f.user.Store(c.User)
	return f
}

// Invalidate passes on a push of Redis, which is valid during the call.
func (f *feed) Invalidate(push resp.Raw) {
	users := f.conn.Services.Current().Users
	user := users.Of(f.conn.Shown().Login)
	if f.user.Swap(user) != user && f.broadcast { // The cache may hold keys of which nothing more will be said.
		f.Flush()
	}
	switch {
	case user == nil && len(users) > 0:
		f.Abandon()
	case user == nil || !user.Limited:
		f.mailbox.Post(push)
	default:
		f.filter(push, user)
	}
}

// filter passes on only the user's own keys. Another's is left out of a broadcast, and is otherwise in the cache, so that is flushed.
func (f *feed) filter(push resp.Raw, user *access.User) {
	_, fields := push.Open()
	fields.Next()
	keys := fields.Next()
	named := keys.List()
	var own [][]byte
	for _, key := range named {
		if user.Owns(key.Text()) {
			own = append(own, key.Text())
		}
	}
	if keys.IsNil() || (len(own) < len(named) && !f.broadcast) {
		f.Flush()
		return
	}
	f.invalidate(own)
}

func (f *feed) invalidate(keys [][]byte) {
	if len(keys) == 0 {
		return
	}
	w := resp.Writer{RESP3: true}
	w.Push(2)
	w.String("invalidate")
	w.Array(len(keys))
	for _, key := range keys {
		w.Bulk(key)
	}
	f.mailbox.Post(w.Buf)
}

// Flush says that anything may have changed.
func (f *feed) Flush() { f.mailbox.Post(flushPush) }

// Abandon says that nothing more will be said. The flush is for a client that is blocked, and so is closed only later.
func (f *feed) Abandon() {
	if f.abandoned.Swap(true) {
		return
	}
	f.Flush()
	f.conn.CountDrop("tracking")
	f.conn.Wire.Stop()
}

package tracking

import (
	"sync/atomic"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/conn"
)

const dropReason = "tracking"

var flushPush = []byte(">2\r\n$10\r\ninvalidate\r\n_\r\n")

// feed is the upstream.Cache of one client. Any goroutine may call it.
type feed struct {
	conn    *conn.Conn
	mailbox *conn.Mailbox
	// broadcast feeds hear of keys that their client has not read, and so may not be allowed to know of.
	broadcast bool
	// user is who the last push was filtered for.
	user atomic.Pointer[access.User]
}

func newFeed(c *conn.Conn, broadcast bool) *feed {
	f := &feed{conn: c, mailbox: c.OpenMailbox(), broadcast: broadcast}
	f.user.Store(c.Account)
	return f
}

// Invalidate implements upstream.Cache.
func (f *feed) Invalidate(push []byte) {
	users := f.conn.Current().Users
	user := users.Of(f.conn.Shown().Login)
	_, fields := resp.Raw(push).Open()
	fields.Next()
	switch keys := fields.Next(); {
	case user == nil && len(users) > 0:
		f.Abandon()
	case !f.broadcast || user == nil || !user.Limited || keys.IsNil():
		f.mailbox.Post(push)
	case f.user.Swap(user) != user: // The cache may hold keys that are no longer this user's.
		f.Flush()
	default:
		f.invalidate(ownKeys(user, keys))
	}
}

func ownKeys(user *access.User, keys resp.Raw) (own [][]byte) {
	for _, key := range keys.List() {
		if user.Owns(key.Text()) {
			own = append(own, key.Text())
		}
	}
	return own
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

// Flush implements upstream.Cache.
func (f *feed) Flush() { f.mailbox.Post(flushPush) }

// Abandon implements upstream.Cache. The flush is for a client that is blocked, and so is closed only later.
func (f *feed) Abandon() {
	f.Flush()
	f.conn.CountDrop(dropReason)
	f.conn.Guard.Stop()
}

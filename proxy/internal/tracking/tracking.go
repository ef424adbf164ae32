// Package tracking is CLIENT TRACKING. Redis does the tracking, on connections that are the
// client's own, and whenever that may have missed a change the client is flushed or closed.
package tracking

import (
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// maxPrefixBytes bounds the prefixes of one client, with about 32 bytes extra for each.
const maxPrefixBytes = 1 << 20

var pingFrame = resp.Command("PING")

// Tracker is the tracking side of one client. Only the client's goroutine calls it.
type Tracker struct {
	Conn *conn.Conn
	// links is nil while tracking is off.
	links *links
	options
	// caching is set from a CLIENT CACHING until the command or transaction that it is for.
	caching bool
}

// On reports whether the client has tracking on.
func (t *Tracker) On() bool { return t.links != nil }

// Track runs CLIENT TRACKING.
func (t *Tracker) Track(args [][]byte) error {
	asked, err := readOptions(args[3:])
	switch {
	case err != nil:
	case catalog.Is(args[2], "ON"):
		err = t.enable(asked)
	case catalog.Is(args[2], "OFF"):
		t.End()
	default:
		err = errs.ErrSyntax
	}
	if err == nil {
		t.Conn.Out.Raw(resp.OK)
	}
	return err
}

func (t *Tracker) enable(asked options) error {
	c := t.Conn
	next := asked.after(t.options)
	switch {
	case c.Snapshot.Embedded():
		return errs.Unsupported("the embedded store has no CLIENT TRACKING; use --upstream for a real Redis", "use --upstream with a real Redis")
	case !c.Identity.Mode.RESP3:
		return errs.Unsupported("CLIENT TRACKING needs RESP3 through atomgate; send HELLO 3 first", "send HELLO 3 first")
	case next.prefixBytes() > maxPrefixBytes:
		return errs.Unsupported("the prefixes of one connection may take at most 1 MiB", "track fewer prefixes")
	}
	wasOn := t.On()
	if !wasOn {
		t.start(asked.broadcast)
	}
	c.Out.HoldPushes()
	if err := t.links.enable(asked, next); err != nil {
		if !wasOn {
			t.End()
		}
		return err
	}
	t.options = next
	return nil
}

func (t *Tracker) start(broadcast bool) {
	c := t.Conn
	t.links = newLinks(c.Services.Upstream, newFeed(c, broadcast))
	c.Sender.Tracker = t.links
	c.Activity.Tracking.Store(true)
}

// End turns tracking off.
func (t *Tracker) End() {
	if !t.On() {
		return
	}
	c := t.Conn
	t.links.close()
	c.Sender.Tracker = nil
	c.Activity.Tracking.Store(false)
	c.Out.CloseMailbox()
	*t = Tracker{Conn: c}
}

// Close is End for a connection that is about to close. Its last word is a flush, since some clients keep their cache across connections.
func (t *Tracker) Close() {
	if t.On() {
		t.links.Flush()
	}
	t.End()
}

// Caching runs CLIENT CACHING, which goes to Redis with the command that it is for.
func (t *Tracker) Caching(word []byte) error {
	yes := catalog.Is(word, "YES")
	switch {
	case !t.On():
		return errs.Bad("CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case !yes && !catalog.Is(word, "NO"):
		return errs.ErrSyntax
	case yes && !t.optIn:
		return errs.Bad("CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case !yes && !t.optOut:
		return errs.Bad("CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	}
	t.caching = true
	t.Conn.Out.Raw(resp.OK)
	return nil
}

// Mark passes a CLIENT CACHING on to the request that follows it.
func (t *Tracker) Mark(r *gate.Request) {
	if t.caching {
		r.Plan.Call.Caching = true
		t.caching = r.Route == gate.Queued || r.Entry.Has(registry.OpensMulti|registry.KeepsCaching)
	}
}

// Disown follows the reply of a read that blocked. That ran on an untracked connection, so it must not stay cached.
func (t *Tracker) Disown(r *gate.Request) {
	if t.On() && r.Plan.Call.ReadOnly && !t.broadcast {
		t.Conn.Out.HoldPushes()
		t.links.invalidate(r.Plan.Keys)
	}
}

// CatchUp lets a PING mean what it does in Redis: tracking is alive, and earlier
// invalidations have arrived. It reports whether that is so, and closes the client if not.
func (t *Tracker) CatchUp() bool {
	c := t.Conn
	if !t.On() {
		return true
	}
	c.Out.Send()
	t.links.forgetRetired()
	for m := range t.links.byMaster {
		ping := call.Call{Frame: pingFrame, Addr: m.Addr, ReadOnly: true, Ordinary: true}
		c.Do(&ping, nil)
		if ping.Outcome != call.Answered && !isRetired(m) {
			t.links.Abandon()
			c.HangUp()
			return false
		}
	}
	return true
}

// Describe answers CLIENT TRACKINGINFO.
func (t *Tracker) Describe() {
	w := &t.Conn.Out.Writer
	flags := []string{"off"}
	if t.On() {
		flags = append([]string{"on"}, t.words(t.caching)...)
	}
	w.Map(3)
	w.String("flags")
	w.Set(len(flags))
	for _, flag := range flags {
		w.String(flag)
	}
	w.String("redirect")
	w.Int(t.Redirect())
	w.String("prefixes")
	w.Array(len(t.prefixes))
	for _, prefix := range t.prefixes {
		w.String(prefix)
	}
}

// Redirect is the reply of CLIENT GETREDIR.
func (t *Tracker) Redirect() int64 {
	if t.On() {
		return 0
	}
	return -1
}

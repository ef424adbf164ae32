// Package conn is a client's connection as handlers see it: who it is, its working memory,
// and its one ordered output for replies and pushes.
package conn

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/cursors"
	"github.com/atomgate/atomgate/proxy/internal/fleet"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/usage"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// A client that has not authenticated can make the sidecar hold only this much.
const (
	AnonymousRequest = 4 << 10
	anonymousOutput  = 256 << 10
)

// Services are what all connections of a sidecar share.
type Services struct {
	Log      *slog.Logger
	Metrics  *metrics.Metrics
	Budget   *budget.Budget
	Report   *policy.Report
	Upstream *upstream.Upstream
	Cursors  *cursors.Table
	Fleet    *fleet.Fleet
	Keys     *keys.Watch
	Users    *usage.Users
	Load     Load
	// Current returns the snapshot that is in force.
	Current func() *Snapshot
	// Draining ends when a shutdown begins, and Expired when its time is up.
	Draining, Expired context.Context
}

// Snapshot is the settings joined with what the upstream says of itself. It never changes.
type Snapshot struct {
	gate.Snapshot
	// Facts is nil until the upstream has been reached.
	Facts *upstream.Facts
	// DB is the database that clients start in.
	DB int
	// MaxClients is limits.max_clients, fitted to the file descriptors.
	MaxClients int
	TLS        *tls.Config
	// Hash is that of the Table.
	Hash string
}

// Embedded reports whether the upstream is the in-memory store.
func (s *Snapshot) Embedded() bool { return s.Config.Upstream.URL == config.Embedded }

// Identity is what a client has said of itself.
type Identity struct {
	// Login is zero before AUTH, and when there are no users.
	access.Login
	Name, LibName, LibVersion string
	Mode                      link.Mode
}

// who names a client in findings, where a name that is new for each connection would say nothing.
func (id Identity) who() string {
	name := finding.Stem(id.Name)
	if name == "*" && id.LibName != "" {
		name = ""
	}
	library, _, _ := strings.Cut(id.LibName, "(")
	return cmp.Or(id.User, name, finding.Stem(library))
}

// Conn is one client. Only its own goroutine touches it, except where said.
type Conn struct {
	Services  *Services
	Wire      *wire.Conn
	ID        int64
	Connected time.Time

	// Identity is changed by Become, and Snapshot and User by Adopt.
	Identity Identity
	Snapshot *Snapshot
	User     *access.User
	shown    atomic.Pointer[Identity]
	history  policy.History
	// client and rules are the identity's and the snapshot's, as the policy needs them.
	client policy.Client
	rules  *policy.Rules
	// label names it in samples, from the first on.
	label        string
	Usage        usage.Client
	failedLogins int
	// Sender is what the upstream keeps of the client between batches.
	Sender   upstream.Caller
	Activity Activity

	// Scratch is nil while there are no commands to answer, which keeps an idle connection small.
	Scratch *Scratch
	Out     Output
	// closing is set when no more commands are taken.
	closing bool
}

// New returns the connection of a new client.
func New(services *Services, snapshot *Snapshot, client *wire.Conn, id int64) *Conn {
	c := &Conn{Services: services, Snapshot: snapshot, Wire: client, ID: id, Connected: time.Now()}
	c.Out.conn = c
	c.Sender.Memory = client.Memory
	c.Sender.Stays = func() bool { return !client.Left() }
	c.Sender.Active = c.Activity.active
	c.Become(Identity{Mode: link.Mode{DB: snapshot.DB}})
	return c
}

// Become replaces the identity, and with it the user's rights and limits.
func (c *Conn) Become(id Identity) {
	c.Identity = id
	c.shown.Store(&id)
	c.label = ""
	c.client = policy.Client{User: id.User, Who: id.who()}
	c.history.BelongTo(c.client.Who)
	c.Out.RESP3 = id.Mode.RESP3
	c.Adopt(c.Snapshot)
}

// Shown returns the identity to any goroutine.
func (c *Conn) Shown() *Identity { return c.shown.Load() }

// Adopt applies a snapshot, under which the client's user may have changed or gone.
func (c *Conn) Adopt(s *Snapshot) {
	c.Snapshot = s
	c.User = s.Users.Of(c.Identity.Login)
	c.rules = s.Rules
	if c.User == nil {
		c.Usage.End()
	} else {
		c.rules = s.Rules.For(c.User.Index)
	}
	if c.Scratch != nil {
		c.describeCaller()
	}
	c.Sender.DropIn = s.Config.DropIn
	c.Sender.MaxReply = int(s.Config.Limits.MaxClientOutput)
	if c.Anonymous() {
		c.Wire.SetLimits(AnonymousRequest, anonymousOutput)
	} else {
		c.Wire.SetLimits(int(s.Config.Limits.MaxRequest), int(s.Config.Limits.MaxClientOutput))
	}
}

// Masters lists those that the client's port stands for. Any goroutine may call it.
func (c *Conn) Masters() []*master.Master {
	return c.Services.Upstream.Topology.Map().In(c.Sender.View)
}

// Home names the master for the client's commands that have no key. It is "" if there is none yet.
func (c *Conn) Home() string {
	if m := c.Services.Upstream.Topology.Map().Home(c.Sender.View); m != nil {
		return m.Addr
	}
	return ""
}

// Anonymous reports whether the client has yet to authenticate.
func (c *Conn) Anonymous() bool { return c.User == nil && len(c.Snapshot.Users) > 0 }

// Closing reports whether the connection takes no more commands.
func (c *Conn) Closing() bool { return c.closing }

// HangUp ends the connection after the replies so far, and ignores the commands behind them.
func (c *Conn) HangUp() {
	c.closing = true
	c.Wire.Stop()
}

// Drop is HangUp for a reason that operators should know of.
func (c *Conn) Drop(reason string) {
	if !c.closing {
		c.CountDrop(reason)
	}
	c.HangUp()
}

// CountDrop may be called from any goroutine.
func (c *Conn) CountDrop(reason string) {
	c.Services.Metrics.ClientsDropped.WithLabelValues(reason).Inc()
	c.Services.Log.Warn("client dropped", "client", c.Wire.RemoteAddr(), "reason", reason, "held_bytes", c.Wire.Held())
}

// Block prepares for a wait of unknown length. The context ends if the client leaves or a shutdown's time
// is up. Nothing may be sent to the client before awake, and done ends the context.
func (c *Conn) Block() (ctx context.Context, awake, done func()) {
	c.Out.Send()
	ctx, cancel := context.WithCancel(c.Services.Expired)
	return ctx, c.Wire.Watch(cancel), cancel
}

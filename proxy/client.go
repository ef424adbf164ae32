package proxy

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/redcon"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

const (
	// A pipeline goes upstream in pieces of at most this many commands or bytes.
	maxPending      = 512
	maxPendingBytes = 1 << 20
	// keptOutput is the most that a reply buffer may have grown to and still be reused.
	keptOutput = 1 << 20

	// A client that has not authenticated can make the sidecar hold only this much.
	strangerRequest = 4 << 10
	strangerOutput  = 256 << 10
)

// identity is what CLIENT LIST shows. It is replaced whole, because other clients read it.
type identity struct {
	user, name, libName, libVersion string
	mode                            upstream.Mode
}

// client is the state of one connection. Only its own goroutine touches it, except where said.
type client struct {
	server    *Server
	guard     *wire.Guard
	id        int64
	connected time.Time
	identity
	shown atomic.Pointer[identity]

	view *view
	// account is nil when there are no users, or before AUTH.
	account *access.User
	trail   policy.Trail

	// desk is held only while there are commands to answer, which keeps an idle connection small.
	*desk
	tx      transaction
	subs    *subscriptions
	closing bool
}

// desk is the working memory of one run of commands.
type desk struct {
	began    time.Time
	arena    wire.Arena
	pending  []request
	received int
	keys     catalog.Keys
	use      policy.Use
	planner  commands.Planner
	batch    upstream.Batch
	out      resp.Writer
	tally    tally
	// sentEarly is set when out was emptied during a command.
	sentEarly bool
}

var desks = sync.Pool{New: func() any { return new(desk) }}

// request is one admitted or refused command that waits for its turn to be answered.
type request struct {
	entry *entry
	args  [][]byte
	// plan.Call is also the call of a relayed command.
	plan commands.Plan
	// parts replace plan.Call for a command that is spread over a cluster.
	parts []call.Call
	// script is the account that the call's time goes to.
	script  *budget.Script
	refusal error
}

func newClient(server *Server, view *view, guard *wire.Guard, id int64) *client {
	c := &client{server: server, guard: guard, id: id, connected: time.Now()}
	guard.Peer = c
	c.become(identity{mode: upstream.Mode{DB: view.target.DB()}})
	c.adopt(view)
	return c
}

func (c *client) become(id identity) {
	c.identity = id
	c.shown.Store(&id)
	if c.desk != nil {
		c.out.RESP3 = id.mode.RESP3
	}
}

// adopt applies a view, under which the client's user may have changed or gone.
func (c *client) adopt(v *view) {
	c.view, c.account = v, v.users.Find(c.user)
	if limits := v.cfg.Limits; c.stranger() {
		c.guard.SetLimits(strangerRequest, strangerOutput)
	} else {
		c.guard.SetLimits(int(limits.MaxRequest), int(limits.MaxClientOutput))
	}
}

func (c *client) stranger() bool { return c.account == nil && len(c.view.users) > 0 }

// who names the client in the policy report.
func (c *client) who() string { return cmp.Or(c.user, c.name) }

func (c *client) takeDesk() {
	if c.desk == nil {
		c.desk = desks.Get().(*desk)
		c.out.RESP3 = c.mode.RESP3
	}
}

// HandleFrame implements wire.Peer.
func (c *client) HandleFrame(frame []byte) {
	if !c.closing {
		c.takeDesk()
		c.Handle(c.arena.Keep(frame))
	}
}

// Handle is redcon's handler. The command's memory may be reused after the next send.
func (c *client) Handle(command redcon.Command) {
	if c.closing {
		return
	}
	defer c.survive()
	c.takeDesk()
	if len(c.pending) == 0 {
		if c.began = time.Now(); c.view != c.server.currentView() {
			c.adopt(c.server.currentView())
		}
	}
	c.pending = append(c.pending, request{args: command.Args})
	r := &c.pending[len(c.pending)-1]
	r.plan.Call.Frame = command.Raw
	c.received += len(command.Raw)
	c.route(r)
	if len(c.pending) >= maxPending || c.received >= maxPendingBytes || len(c.out.Buf) >= maxPendingBytes {
		c.send()
	}
}

// Flush implements wire.Peer.
func (c *client) Flush() {
	if c.desk == nil {
		return
	}
	defer c.survive()
	c.send()
	desks.Put(c.desk)
	c.desk = nil
}

// send answers all commands so far.
func (c *client) send() {
	c.settle()
	c.tally.flush(c.server.metrics)
	c.write(c.out.Buf)
	if c.out.Buf = c.out.Buf[:0]; cap(c.out.Buf) > keptOutput {
		c.out.Buf = nil
	}
	c.arena.Reset()
	c.planner.Reset()
	c.keys.Reset()
	c.use, c.received = policy.Use{}, 0
}

func (c *client) write(replies []byte) {
	if _, err := c.guard.Write(replies); errors.Is(err, wire.ErrBacklog) {
		c.drop("max_client_output")
	} else if err != nil {
		c.hangUp()
	}
	c.releaseMessages()
}

// hangUp ends the connection after the replies so far, and ignores the commands behind them.
func (c *client) hangUp() {
	c.closing = true
	c.guard.Stop()
}

func (c *client) drop(reason string) {
	if !c.closing {
		c.countDrop(reason)
	}
	c.hangUp()
}

// countDrop may be called from any goroutine.
func (c *client) countDrop(reason string) {
	c.server.metrics.ClientsDropped.WithLabelValues(reason).Inc()
	c.server.log.Warn("client dropped", "client", c.guard.RemoteAddr(), "reason", reason)
}

// survive keeps a bug that one client finds from ending the process for all.
func (c *client) survive() {
	if cause := recover(); cause != nil {
		c.server.log.Error("panic while serving a client", "cause", cause, "stack", string(debug.Stack()))
		c.desk = nil
		c.drop("panic")
	}
}

// Finish implements wire.Peer.
func (c *client) Finish(cause error) {
	c.endSubscriptions()
	c.tx.end()
	if bad, ok := errors.AsType[wire.ProtocolError](cause); ok && !c.closing {
		if c.stranger() {
			bad += wire.ProtocolError("; before AUTH, a command has at most 4096 bytes")
		}
		c.server.metrics.ClientsDropped.WithLabelValues("protocol").Inc()
		c.write(resp.Error(bad.Error()))
	}
}

// block prepares for a wait of unknown length. The context ends if the client leaves or a shutdown's time is up.
func (c *client) block() (ctx context.Context, done func()) {
	c.sendEarly()
	ctx, cancel := context.WithCancel(c.server.expired)
	stop := c.guard.Watch(cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Package session is all that the sidecar keeps of one client.
package session

import (
	"time"

	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/pubsub"
	"github.com/atomgate/atomgate/proxy/internal/replicas"
	"github.com/atomgate/atomgate/proxy/internal/stats"
	"github.com/atomgate/atomgate/proxy/internal/tracking"
	"github.com/atomgate/atomgate/proxy/internal/tx"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
	"github.com/atomgate/atomgate/proxy/internal/waiters"
)

// Sidecar is what the sessions of all clients share.
type Sidecar struct {
	Started time.Time
	Room    *waiters.Room
	Info    *stats.Source
	// Clients lists the connections in the order they came, and Count counts those of a view.
	Clients func() []*conn.Conn
	Count   func(topology.View) int
	// RunLocal answers a command that has a handler: it writes the reply, or returns the error that is the reply.
	RunLocal func(*Session, *gate.Request) error
}

// Session is a connection with the state that its commands have left.
type Session struct {
	*conn.Conn
	Sidecar *Sidecar
	Tx      tx.Transaction
	Subs    pubsub.Subscriber
	Cache   tracking.Tracker
	Waits   *waiters.Waits
	Writes  replicas.Writes
}

// New returns the session of a new connection.
func New(c *conn.Conn, sidecar *Sidecar) *Session {
	s := &Session{Conn: c, Sidecar: sidecar, Subs: pubsub.Subscriber{Conn: c}, Cache: tracking.Tracker{Conn: c}, Waits: waiters.NewWaits(sidecar.Room)}
	s.Tx = tx.Transaction{Conn: c, Subs: &s.Subs, RunLocal: s.RunLocal}
	c.Sender.Wrote = s.Writes.Note
	return s
}

// RunLocal answers a request whose route is gate.Local.
func (s *Session) RunLocal(r *gate.Request) error { return s.Sidecar.RunLocal(s, r) }

// HasPushes reports whether Redis may send the client something unasked.
func (s *Session) HasPushes() bool { return s.Subs.Connected() || s.Cache.On() }

// End lets go of all that the client holds in Redis.
func (s *Session) End() {
	s.Waits.End()
	s.Usage.End()
	s.Subs.End()
	s.Tx.End()
	s.Cache.Close()
	s.Activity.Ended.Store(true)
}

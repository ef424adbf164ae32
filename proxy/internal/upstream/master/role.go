package master

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

// replicaRecheck is how long a dial that led to a replica stands for the next. After it, the address may lead to a master.
const replicaRecheck = 500 * time.Millisecond

var errReplica = errors.New("it is a replica")

// role says whether a master's address leads to a replica.
type role struct {
	// replica has an outage while the probes find one.
	replica Health
	// dialledReplica is when the latest dial was, in nanoseconds since 1970, or 0 if it led to a master.
	dialledReplica atomic.Int64
}

func isReplica(hello resp.Raw) bool { return string(hello.Field("role").Text()) == "replica" }

// IsReplica reports what the last probe found.
func (r *role) IsReplica() bool { return r.replica.Err() != nil }

// staysReplica reports whether a new link would only be refused a write again.
func (r *role) staysReplica() bool {
	return time.Since(time.Unix(0, r.dialledReplica.Load())) < replicaRecheck
}

// LongReplica reports a replica that has been one for too long to be failing over.
func (m *Master) LongReplica() bool { return m.replica.DownFor(m.common.Target.Timeout) }

// RefusesWrites reports whether it is of no use to send a write again.
func (m *Master) RefusesWrites() bool { return m.staysReplica() && m.LongReplica() }

// NoteReadOnly takes note of a link that was refused a write. New ones may find the master behind the same address.
func (m *Master) NoteReadOnly(l *link.Link) {
	if !m.staysReplica() && l.Spend() {
		m.Pool.Renew()
		m.resolveNow.Raise()
	}
}

// noteDialledRole takes note of a new link's handshake.
func (m *Master) noteDialledRole(hello resp.Raw) {
	var at int64
	if isReplica(hello) {
		at = time.Now().UnixNano()
	}
	m.dialledReplica.Store(at)
	// The probe's own link may still lead to the server that had the address before.
	if isReplica(hello) != m.IsReplica() {
		m.restartProbe()
	}
}

func (m *Master) noteRole(hello resp.Raw) {
	if hello.IsError() {
		return
	}
	gauge := m.common.Metrics.UpstreamReplica.WithLabelValues(m.Addr)
	// In a cluster this is a moment of each failover.
	worthLogging := string(hello.Field("mode").Text()) != "cluster"
	if !isReplica(hello) {
		gauge.Set(0)
		if m.replica.Recover() && worthLogging {
			m.common.Log.Info("the upstream is a master again", "node", m.Addr)
		}
		return
	}
	gauge.Set(1)
	if m.replica.Fail(errReplica) && worthLogging {
		m.common.Log.Warn("the upstream is a replica, so writes fail; name its master, or its sentinels", "node", m.Addr)
	}
}

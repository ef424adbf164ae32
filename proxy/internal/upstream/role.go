package upstream

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
)

// replicaRecheck is how long a dial that led to a replica stands for the next. After it, the name may lead to a master.
const replicaRecheck = 500 * time.Millisecond

var errReplica = errors.New("it is a replica")

// role says whether a node's address leads to a replica.
type role struct {
	// replica is set while the probes find one.
	replica health
	// dialledReplica is when the latest dial was, in nanoseconds since 1970, or 0 if it led to a master.
	dialledReplica atomic.Int64
}

func isReplica(hello resp.Raw) bool { return string(hello.Field("role").Text()) == "replica" }

// staysReplica reports whether a new link would only be refused a write again.
func (r *role) staysReplica() bool {
	return time.Since(time.Unix(0, r.dialledReplica.Load())) < replicaRecheck
}

// longReplica reports a replica that has been one for too long to be failing over.
func (n *node) longReplica() bool { return n.replica.hopeless(n.up.target.timeout) }

// refusesWrites reports whether it is of no use to send a write again.
func (n *node) refusesWrites() bool { return n.staysReplica() && n.longReplica() }

// noteDialledRole takes note of a new link's handshake.
func (n *node) noteDialledRole(hello resp.Raw) {
	var at int64
	if isReplica(hello) {
		at = time.Now().UnixNano()
	}
	n.dialledReplica.Store(at)
	// The probe's own link may still lead to the server that had the name before.
	if n.known.Err() != nil && isReplica(hello) != (n.replica.Load() != nil) {
		n.interruptProbe()
		n.kick.raise()
	}
}

func (p *prober) noteRole(hello resp.Raw) {
	if hello.IsError() {
		return
	}
	gauge := p.up.metrics.UpstreamReplica.WithLabelValues(p.addr)
	if !isReplica(hello) {
		gauge.Set(0)
		if p.replica.Swap(nil) != nil && !p.up.Cluster() {
			p.up.log.Info("the upstream is a master again", "node", p.addr)
		}
		return
	}
	gauge.Set(1)
	// In a cluster this is a moment of each failover.
	if p.replica.fail(errReplica) && !p.up.Cluster() {
		p.up.log.Warn("the upstream is a replica, so writes fail; name its master, or its sentinels", "node", p.addr)
	}
}

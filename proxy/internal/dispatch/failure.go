package dispatch

import (
	"errors"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// conclude ends the reply of p, which is err if that is set. The requests behind it are those of its batch.
func (d *Dispatcher) conclude(p *pending, err error, took time.Duration, behind []pending) {
	c := d.client
	if err != nil {
		c.Fail(&p.Request, err)
	}
	c.Scratch.Meter.Command(p.Entry, c.Out.Replied(), took)
	if outage := d.foreignOutage(p, err); outage != nil {
		d.failLikeRedis(outage, behind)
	}
	c.Out.FlushIfFull()
}

// foreignOutage returns err if it has words that a client which does not know of the sidecar could not handle.
func (d *Dispatcher) foreignOutage(p *pending, err error) *errs.Outage {
	if err == nil || !d.client.Snapshot.Config.DropIn || p.Entry.Kind == registry.Own {
		return nil
	}
	outage, _ := errors.AsType[*errs.Outage](err)
	return outage
}

// failLikeRedis closes the connection in place of the reply. But a client resends what it has no reply
// for, so once a later write has run, the commands of the batch that surely did not get CLUSTERDOWN.
func (d *Dispatcher) failLikeRedis(outage *errs.Outage, behind []pending) {
	c := d.client
	c.Out.Retract()
	if !outage.MayHaveRun && !d.overtaken {
		d.overtaken = reachesWrite(behind)
	}
	if d.overtaken && !outage.MayHaveRun {
		c.Out.Error(errs.ErrClusterDown)
		return
	}
	c.Services.Metrics.ClientsDropped.WithLabelValues("upstream").Inc()
	c.HangUp()
}

// reachesWrite reports whether a write has run whose reply can be delivered, as no command before it must close the connection.
func reachesWrite(requests []pending) bool {
	for i := range requests {
		ran, closes := requests[i].fate()
		if closes || ran {
			return !closes
		}
	}
	return false
}

// fate reports whether p has written, and whether it is an ordinary command of which that cannot be said.
func (p *pending) fate() (wrote, closes bool) {
	var unsent bool
	for c := range p.calls {
		wrote = wrote || (!c.ReadOnly && c.Outcome == call.Answered)
		unsent = unsent || c.Outcome == call.NotRun
		closes = closes || (c.Outcome == call.Unknown && c.OnlyOrdinary())
	}
	return wrote, closes || (wrote && unsent)
}

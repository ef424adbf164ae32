package main

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"
	"time"
)

const idleCount = 10_000

// idleConnections measures the sidecar's memory with many connections open.
func idleConnections(ctx context.Context, b *bench) (outcome, error) {
	v := reading{what: "memory with 10,000 idle connections", unit: " MB", got: math.NaN()}
	if b.Sidecar == "" {
		return outcome{readings: []reading{v}}, nil
	}
	r, err := newRig(false)
	if err != nil {
		return outcome{}, err
	}
	defer r.close()
	p, err := r.startProxy(ctx, b, sidecar)
	if err != nil {
		return outcome{}, err
	}

	before := p.peakMemory()
	for i := range idleCount {
		if err := r.openAndUse(ctx, p.addr); err != nil {
			return outcome{}, fmt.Errorf("connection %d: %w", i+1, err)
		}
	}
	v.got = p.peakMemory()
	if err := sumIsRequests("*:spins")(r.store, trial{requests: idleCount}); err != nil {
		return outcome{}, err
	}
	return outcome{
		about: fmt.Sprintf("The sidecar's memory in MB: %s at start, and %s with 10,000 connections that have each sent one TRYSPIN. That is %s KB a connection",
			figure("%.0f", before), figure("%.0f", v.got), figure("%.1f", (v.got-before)*1000/idleCount)),
		readings: []reading{v},
	}, nil
}

// openAndUse sends one command, as a pool's connection has: one that never
// spoke has no buffers yet, and would look cheaper than it is.
func (r *rig) openAndUse(ctx context.Context, addr string) error {
	dialer := net.Dialer{Timeout: replyTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	r.onClose(func() { _ = conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}
	if _, err := conn.Write(encode("TRYSPIN", "idle", neverReached, "86400")); err != nil {
		return err
	}
	_, err = readInteger(bufio.NewReader(conn))
	return err
}

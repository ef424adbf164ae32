package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

const handoffsPerRun = 100

// lockHandoff times a lock's way from a holder on one sidecar to a waiter on another.
func lockHandoff(ctx context.Context, b *bench) (outcome, error) {
	v := reading{what: "p50 from release to the waiter's reply", unit: " ms", got: math.NaN()}
	if b.Sidecar == "" {
		return outcome{readings: []reading{v}}, nil
	}
	times, err := timeHandoffs(ctx, b, b.Runs*max(1, int(handoffsPerRun*b.Scale)))
	if err != nil {
		return outcome{}, err
	}
	v.got = quantile(times, 0.5)
	return outcome{
		about: fmt.Sprintf("From sending LOCK.RELEASE to one sidecar until a LOCK.ACQUIRE with WAIT on another has its reply, %d times: p50 %.3f ms, p99 %.3f ms, worst %.3f ms",
			len(times), v.got, quantile(times, 0.99), quantile(times, 1)),
		readings: []reading{v},
	}, nil
}

func timeHandoffs(ctx context.Context, b *bench, count int) ([]float64, error) {
	r, err := newRig(false)
	if err != nil {
		return nil, err
	}
	defer r.close()
	var clients [2]*client
	for i := range clients {
		p, err := r.startProxy(ctx, b, sidecar)
		if err != nil {
			return nil, err
		}
		if clients[i], err = dialBlocking(p.addr); err != nil {
			return nil, err
		}
		r.onClose(clients[i].close)
	}

	times := make([]float64, count)
	for i := range times {
		took, err := handOff(clients[0], clients[1])
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
		times[i] = milliseconds(took)
	}
	return times, nil
}

func handOff(holder, waiter *client) (time.Duration, error) {
	first, err := holder.call(encode("LOCK.ACQUIRE", "job", "holder", "1m"))
	if err != nil {
		return 0, fmt.Errorf("the holder's acquire: %w", err)
	}
	if err := waiter.send(encode("LOCK.ACQUIRE", "job", "waiter", "1m", "WAIT", "5s")); err != nil {
		return 0, err
	}
	// Long enough for the waiter to be refused and parked, and uneven so that
	// it cannot fall in step with a poll.
	time.Sleep(10*time.Millisecond + rand.N(10*time.Millisecond))

	release := encode("LOCK.RELEASE", "job", "holder")
	began := time.Now()
	if err := holder.send(release); err != nil {
		return 0, err
	}
	second, err := readInteger(waiter.in)
	took := time.Since(began)
	if err != nil {
		return 0, fmt.Errorf("the waiter's acquire: %w", err)
	}
	if second <= first {
		return 0, fmt.Errorf("the waiter's fence %d is not above the holder's %d", second, first)
	}

	byHolder, holderErr := readInteger(holder.in)
	byWaiter, waiterErr := waiter.call(encode("LOCK.RELEASE", "job", "waiter"))
	return took, cmp.Or(holderErr, waiterErr, exactly("the number of releases", int(byHolder+byWaiter), 2))
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	contendersEach = 4
	idleWaiters    = 5000
	renewedTTL     = 300 * time.Millisecond
)

// gauge is one reading of an experiment that has only a sidecar side.
type gauge struct {
	reading
	measure func(context.Context, *bench, *rig) (float64, error)
}

var waitingFigures = []gauge{
	{reading{what: "wins of the sidecar that has fewer, of two that are 1 ms apart", unit: "%"}, shareOfWins},
	{reading{what: "delay by two killed sidecars whose waiters were first", unit: " ms"}, delayByTheDead},
	{reading{what: "a renewed 300 ms lock, held for 3 s, is free after its client's end", unit: " ms"}, freeAfterRenewal},
	{reading{what: "5,000 idle waiters: CPU of the sidecar and Redis together, of one core", unit: "%"}, idleWaitersCPU},
}

// lockWaiting measures the queue and renewals. Each figure is the median of at most three runs.
func lockWaiting(ctx context.Context, b *bench) (outcome, error) {
	o := outcome{about: "Waiters and renewals, each on new servers"}
	for _, f := range waitingFigures {
		var runs []float64
		for i := 0; i < min(b.Runs, 3) && b.Sidecar != ""; i++ {
			got, err := f.runOnce(ctx, b)
			if err != nil {
				return outcome{}, fmt.Errorf("%s: %w", f.what, err)
			}
			runs = append(runs, got)
		}
		f.got = math.NaN()
		if runs != nil {
			f.got = quantile(runs, 0.5)
		}
		o.readings = append(o.readings, f.reading)
	}
	return o, nil
}

func (f gauge) runOnce(ctx context.Context, b *bench) (float64, error) {
	ctx, cancel := b.withinRunTimeout(ctx)
	defer cancel()
	r, err := newRig(false)
	if err != nil {
		return 0, err
	}
	defer r.close()
	return f.measure(ctx, b, r)
}

// clientsOf starts a sidecar in front of an address, and connects to it.
func clientsOf(b *bench, r *rig, upstream string, n int) (*proxy, []*client, error) {
	p, err := r.startSidecar(b.Sidecar, "--upstream", "redis://"+upstream)
	clients := make([]*client, n)
	for i := 0; i < n && err == nil; i++ {
		if clients[i], err = dialBlocking(p.addr); err == nil {
			r.onClose(clients[i].close)
		}
	}
	return p, clients, err
}

func shareOfWins(ctx context.Context, b *bench, r *rig) (float64, error) {
	network, err := r.addNetwork(time.Millisecond)
	if err != nil {
		return 0, err
	}
	_, near, nearErr := clientsOf(b, r, r.store[0].Addr(), contendersEach)
	_, far, farErr := clientsOf(b, r, network.Addr(), contendersEach)
	if err := errors.Join(nearErr, farErr); err != nil {
		return 0, err
	}
	all := append(near, far...)
	var wins [2]atomic.Int64
	until := time.Now().Add(time.Second)
	err = together(ctx, len(all), func(_ context.Context, i int) (err error) {
		token := strconv.Itoa(i)
		for err == nil && time.Now().Before(until) {
			if _, err = all[i].call(encode("LOCK.ACQUIRE", "job", token, "1m", "WAIT", "5s")); err == nil {
				wins[i/contendersEach].Add(1)
				_, err = all[i].call(encode("LOCK.RELEASE", "job", token))
			}
		}
		return err
	})
	return 100 * float64(min(wins[0].Load(), wins[1].Load())) / float64(wins[0].Load()+wins[1].Load()), err
}

func awaitQueue(ctx context.Context, r *rig, lock string, waiters int) error {
	for ctx.Err() == nil {
		reply, err := r.store[0].Do("ZCARD", "{"+lock+"}:lock#queue")
		if err != nil || reply[0] == strconv.Itoa(waiters) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

func delayByTheDead(ctx context.Context, b *bench, r *rig) (float64, error) {
	_, live, err := clientsOf(b, r, r.store[0].Addr(), 2)
	if err != nil {
		return 0, err
	}
	holder, last := live[0], live[1]
	if _, err := holder.call(encode("LOCK.ACQUIRE", "job", "holder", "1m")); err != nil {
		return 0, err
	}
	wait := func(c *client, place int) error {
		return errors.Join(c.send(encode("LOCK.ACQUIRE", "job", strconv.Itoa(place), "1m", "WAIT", "5s")), awaitQueue(ctx, r, "job", place))
	}
	for place := 1; place <= 2; place++ {
		doomed, clients, err := clientsOf(b, r, r.store[0].Addr(), 1)
		if err != nil {
			return 0, err
		}
		if err := wait(clients[0], place); err != nil {
			return 0, err
		}
		doomed.process.Kill()
	}
	if err := wait(last, 3); err != nil {
		return 0, err
	}
	began := time.Now()
	_, releaseErr := holder.call(encode("LOCK.RELEASE", "job", "holder"))
	_, err = readInteger(last.in)
	return milliseconds(time.Since(began)), errors.Join(releaseErr, err)
}

func freeAfterRenewal(_ context.Context, b *bench, r *rig) (float64, error) {
	p, clients, err := clientsOf(b, r, r.store[0].Addr(), 1)
	if err != nil {
		return 0, err
	}
	holder, err := dialBlocking(p.addr)
	if err != nil {
		return 0, err
	}
	_, err = holder.call(encode("LOCK.ACQUIRE", "job", "holder", renewedTTL.String(), "RENEW", "1m"))
	time.Sleep(10*renewedTTL + renewedTTL/6)
	held, heldErr := clients[0].call(encode("EXISTS", "{job}:lock"))
	holder.close()
	if err := errors.Join(err, heldErr, exactly("the number of locks held after 3 s", int(held), 1)); err != nil {
		return 0, err
	}
	began := time.Now()
	_, err = clients[0].call(encode("LOCK.ACQUIRE", "job", "next", "1m", "WAIT", "5s"))
	return milliseconds(time.Since(began)), err
}

func idleWaitersCPU(ctx context.Context, b *bench, r *rig) (float64, error) {
	p, clients, err := clientsOf(b, r, r.store[0].Addr(), max(1, int(idleWaiters*min(b.Scale, 1))))
	for i := 0; i < len(clients) && err == nil; i++ {
		lock := strconv.Itoa(i)
		_, err = clients[i].call(encode("LOCK.ACQUIRE", lock, "holder", "1h"))
		err = errors.Join(err, clients[i].send(encode("LOCK.ACQUIRE", lock, "waiter", "1h", "WAIT", "1h")))
	}
	if err != nil {
		return 0, err
	}
	if err := awaitQueue(ctx, r, strconv.Itoa(len(clients)-1), 1); err != nil {
		return 0, err
	}
	spent := func() (float64, error) {
		redis, err := r.store.cpuSeconds()
		return redis + p.cpuSeconds(), err
	}
	const settle, watch = time.Second, 3 * time.Second
	time.Sleep(settle)
	before, beforeErr := spent()
	time.Sleep(watch)
	after, afterErr := spent()
	return 100 * (after - before) / watch.Seconds(), errors.Join(beforeErr, afterErr)
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	racers = 20
	// spinLimit is TRYSPIN's default.
	spinLimit = 5
	// shortLock is the lock that the slow job outlives.
	shortLock = 50 * time.Millisecond
)

// demo runs the races. Every key that it touches contains id.
type demo struct {
	ctx   context.Context
	redis *redis.Client
	id    string
}

// outcome is what one side of a race ended with.
type outcome struct {
	right bool
	what  string
}

func (o outcome) String() string {
	if o.right {
		return "right: " + o.what
	}
	return "WRONG: " + o.what
}

// overlap returns the application's work between its read and its write. It lasts until
// every racer has read, so that the requests overlap on a slow or busy machine too.
func overlap() (think func()) {
	var reading sync.WaitGroup
	reading.Add(racers)
	return func() {
		reading.Done()
		reading.Wait()
	}
}

func together(racer func(n int) error) error {
	failures := make([]error, racers)
	var running sync.WaitGroup
	for n := range racers {
		running.Go(func() { failures[n] = racer(n) })
	}
	running.Wait()
	for _, err := range failures {
		if err != nil {
			return err
		}
	}
	return nil
}

func unlessNil(err error) error {
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

func spins(spin func() (bool, error)) (outcome, error) {
	var allowed atomic.Int64
	err := together(func(int) error {
		ok, err := spin()
		if ok {
			allowed.Add(1)
		}
		return err
	})
	return outcome{allowed.Load() == spinLimit, fmt.Sprintf("%d allowed", allowed.Load())}, err
}

func (d *demo) racySpins() (outcome, error) {
	think := overlap()
	return spins(func() (bool, error) {
		used, err := d.redis.Get(d.ctx, "spins:"+d.id).Int()
		think()
		if unlessNil(err) != nil || used >= spinLimit {
			return false, unlessNil(err)
		}
		return true, d.redis.Set(d.ctx, "spins:"+d.id, used+1, 24*time.Hour).Err()
	})
}

func (d *demo) safeSpins() (outcome, error) {
	return spins(func() (bool, error) { return d.redis.Do(d.ctx, "TRYSPIN", d.id).Bool() })
}

func kept(scores int) outcome {
	return outcome{scores == racers, fmt.Sprintf("%d of %d scores kept", scores, racers)}
}

func (d *demo) readBlob() (map[string]int, error) {
	board := map[string]int{}
	blob, err := d.redis.Get(d.ctx, "board:"+d.id).Bytes()
	if err != nil {
		return board, unlessNil(err)
	}
	return board, json.Unmarshal(blob, &board)
}

func (d *demo) racyBoard() (outcome, error) {
	think := overlap()
	err := together(func(n int) error {
		board, err := d.readBlob()
		think()
		if err != nil {
			return err
		}
		board[fmt.Sprint("player", n)] = 100 + n
		blob, _ := json.Marshal(board)
		return d.redis.Set(d.ctx, "board:"+d.id, blob, time.Hour).Err()
	})
	board, readErr := d.readBlob()
	return kept(len(board)), errors.Join(err, readErr)
}

func (d *demo) safeBoard() (outcome, error) {
	err := together(func(n int) error { return d.redis.Do(d.ctx, "BOARD.ADD", d.id, fmt.Sprint("player", n), 100+n).Err() })
	size, readErr := d.redis.Do(d.ctx, "BOARD.SIZE", d.id).Int()
	return kept(size), errors.Join(err, readErr)
}

func lockOutcome(stillHeld bool) outcome {
	if stillHeld {
		return outcome{true, "the next job keeps its lock"}
	}
	return outcome{false, "the next job loses its lock"}
}

func (d *demo) racyLock() (outcome, error) {
	key := "lock:" + d.id
	err := d.redis.Do(d.ctx, "SET", key, "slow-job", "NX", "PX", shortLock.Milliseconds()).Err()
	for taken := false; err == nil && !taken; {
		time.Sleep(shortLock)
		err = d.redis.Do(d.ctx, "SET", key, "next-job", "NX", "PX", 30000).Err()
		taken = err == nil
		err = unlessNil(err)
	}
	err = errors.Join(err, d.redis.Del(d.ctx, key).Err())
	held, readErr := d.redis.Exists(d.ctx, key).Result()
	return lockOutcome(held == 1), errors.Join(err, readErr)
}

func (d *demo) safeLock() (outcome, error) {
	err := errors.Join(
		d.redis.Do(d.ctx, "LOCK.ACQUIRE", d.id, "slow-job", shortLock.String()).Err(),
		d.redis.Do(d.ctx, "LOCK.ACQUIRE", d.id, "next-job", "30s", "WAIT", "2s").Err(),
		d.redis.Do(d.ctx, "LOCK.RELEASE", d.id, "slow-job").Err())
	readErr := d.redis.Do(d.ctx, "LOCK.INFO", d.id).Err()
	return lockOutcome(readErr == nil), errors.Join(err, unlessNil(readErr))
}

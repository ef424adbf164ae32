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
	// think is the application's work between its read and its write.
	think = 5 * time.Millisecond
	// shortLock is the lock that the slow job outlives.
	shortLock = 50 * time.Millisecond
)

// demo runs the races. Every key that it touches contains id.
type demo struct {
	ctx   context.Context
	redis *redis.Client
	id    string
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

func spins(spin func() (bool, error)) (string, error) {
	var allowed atomic.Int64
	err := together(func(int) error {
		ok, err := spin()
		if ok {
			allowed.Add(1)
		}
		return err
	})
	return fmt.Sprintf("%d allowed", allowed.Load()), err
}

func (d *demo) racySpins() (string, error) {
	return spins(func() (bool, error) {
		used, err := d.redis.Get(d.ctx, "spins:"+d.id).Int()
		if unlessNil(err) != nil || used >= 5 {
			return false, unlessNil(err)
		}
		time.Sleep(think)
		return true, d.redis.Set(d.ctx, "spins:"+d.id, used+1, 24*time.Hour).Err()
	})
}

func (d *demo) safeSpins() (string, error) {
	return spins(func() (bool, error) { return d.redis.Do(d.ctx, "TRYSPIN", d.id).Bool() })
}

func kept(scores int) string { return fmt.Sprintf("%d of %d scores kept", scores, racers) }

func (d *demo) readBlob() (map[string]int, error) {
	board := map[string]int{}
	blob, err := d.redis.Get(d.ctx, "board:"+d.id).Bytes()
	if err != nil {
		return board, unlessNil(err)
	}
	return board, json.Unmarshal(blob, &board)
}

func (d *demo) racyBoard() (string, error) {
	err := together(func(n int) error {
		board, err := d.readBlob()
		if err != nil {
			return err
		}
		time.Sleep(think)
		board[fmt.Sprint("player", n)] = 100 + n
		blob, _ := json.Marshal(board)
		return d.redis.Set(d.ctx, "board:"+d.id, blob, time.Hour).Err()
	})
	board, readErr := d.readBlob()
	return kept(len(board)), errors.Join(err, readErr)
}

func (d *demo) safeBoard() (string, error) {
	err := together(func(n int) error { return d.redis.Do(d.ctx, "BOARD.ADD", d.id, fmt.Sprint("player", n), 100+n).Err() })
	size, readErr := d.redis.Do(d.ctx, "BOARD.SIZE", d.id).Int()
	return kept(size), errors.Join(err, readErr)
}

func lockOutcome(stillHeld bool) string {
	if stillHeld {
		return "the next holder keeps its lock"
	}
	return "the next holder's lock is deleted"
}

func (d *demo) racyLock() (string, error) {
	key := "lock:" + d.id
	err := d.redis.Do(d.ctx, "SET", key, "slow-job", "NX", "PX", shortLock.Milliseconds()).Err()
	for taken := false; err == nil && !taken; {
		time.Sleep(shortLock)
		err = d.redis.Do(d.ctx, "SET", key, "next-job", "NX", "PX", 30000).Err()
		taken, err = err == nil, unlessNil(err)
	}
	err = errors.Join(err, d.redis.Del(d.ctx, key).Err())
	held, readErr := d.redis.Exists(d.ctx, key).Result()
	return lockOutcome(held == 1), errors.Join(err, readErr)
}

func (d *demo) safeLock() (string, error) {
	err := errors.Join(
		d.redis.Do(d.ctx, "LOCK.ACQUIRE", d.id, "slow-job", shortLock.String()).Err(),
		d.redis.Do(d.ctx, "LOCK.ACQUIRE", d.id, "next-job", "30s", "WAIT", "2s").Err(),
		d.redis.Do(d.ctx, "LOCK.RELEASE", d.id, "slow-job").Err())
	readErr := d.redis.Do(d.ctx, "LOCK.INFO", d.id).Err()
	return lockOutcome(readErr == nil), errors.Join(err, unlessNil(readErr))
}

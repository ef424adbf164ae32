package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// check returns an error unless the stored data is what the run should leave.
type check func(store, trial) error

func sumIsRequests(pattern string) check {
	return func(st store, t trial) error {
		got, err := st.tally(pattern)
		return cmp.Or(err, exactly("the sum of "+pattern, got.sum, t.requests))
	}
}

func cappedAt(limit int, pattern string) check {
	return func(st store, t trial) error {
		got, err := st.tally(pattern)
		if err != nil {
			return err
		}
		if got.most > limit || got.sum > t.requests {
			return fmt.Errorf("%s reach %d and sum to %d, under a limit of %d", pattern, got.most, got.sum, limit)
		}
		return asDrawn("the sum of "+pattern, got.sum, t, limit)
	}
}

func drawnKeysExist(pattern string) check {
	return func(st store, t trial) error {
		got, err := st.tally(pattern)
		return cmp.Or(err, asDrawn("the number of "+pattern, got.keys, t, 1))
	}
}

func drawnKeysAreGone(pattern string) check {
	return func(st store, t trial) error {
		got, err := st.tally(pattern)
		return cmp.Or(err, asDrawn("the number of "+pattern+" removed", t.keys-got.keys, t, 1))
	}
}

// everyReadHit also shows that no read was answered from a cache on the way.
func everyReadHit(st store, t trial) error {
	hits, err := st.infoSum("stats", "keyspace_hits")
	return cmp.Or(err, exactly("the number of reads that found their key", int(hits), t.requests))
}

// noReadMissed is everyReadHit beside a fleet, which has reads of its own.
func noReadMissed(st store, t trial) error {
	hits, err := st.infoSum("stats", "keyspace_hits")
	return cmp.Or(err, exactly("the number of reads that found their key", min(int(hits), t.requests), t.requests))
}

func boardWasRead(st store, t trial) error {
	hits, err := st.infoSum("stats", "keyspace_hits")
	if err == nil && hits == 0 {
		return errors.New("no read found the board")
	}
	return cmp.Or(err, boardKeptItsSize(st, t))
}

func drawnScoresRose(st store, t trial) error {
	risen, err := st.integer("ZCOUNT", boardKey(t.keys), fmt.Sprintf("%d%012d", t.serial, 0), "+inf")
	return cmp.Or(err, asDrawn("the number of scores that rose", risen, t, 1), boardKeptItsSize(st, t))
}

func boardKeptItsSize(st store, t trial) error {
	size, err := st.integer("ZCARD", boardKey(t.keys))
	return cmp.Or(err, exactly("the board's size", size, t.keys))
}

func exactly(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s is %d, want %d", what, got, want)
	}
	return nil
}

// asDrawn checks how many of a run's uniform draws count, when each key counts
// for at most limit. One key's draws are close to Poisson.
func asDrawn(what string, got int, t trial, limit int) error {
	rate := float64(t.requests) / float64(t.keys)
	var mean, meanSquare float64
	chance, tail := math.Exp(-rate), 1.0
	for n := 1.0; n <= float64(limit); n++ {
		tail -= chance // now the chance of n draws or more
		mean += tail
		meanSquare += (2*n - 1) * tail
		chance *= rate / n
	}
	want := mean * float64(t.keys)
	slack := 6*math.Sqrt(max(0, meanSquare-mean*mean)*float64(t.keys)) + 3
	if math.Abs(float64(got)-want) > slack {
		return fmt.Errorf("%s is %d, want %.0f ± %.0f", what, got, want, slack)
	}
	return nil
}

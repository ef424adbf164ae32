package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// timeout is the sidecar's upstream.timeout.
	timeout    = time.Second
	briefStall = timeout / 5
	longStall  = 3 * timeout
	longPause  = timeout * 3 / 2

	roundsPerMix = 6
	// By this round the sidecar has its links, and later ones show what the stall leaves behind.
	longStallRound = 2
	// In this round a slow reader leaves its replies unread for longer than the timeout.
	napRound = 4
	// These are for a mix that has write pauses, or a lull.
	longPauseRound = 1
	lullRound      = 5
)

// mix is all that a seed decides, apart from the commands of each client.
type mix struct {
	seed uint64
	// limited says whether Redis drops clients for their output, or the size of a request.
	limited bool
	settings
	rounds []weather
	cast   []role
}

// weather is what one round is played under.
type weather struct {
	roundTrip time.Duration
	// Redis is frozen for stall, once the clients have had their head start.
	headStart, stall time.Duration
	// onlyWrites makes the stall a CLIENT PAUSE WRITE.
	onlyWrites bool
	// lull puts a quiet time before the round.
	lull bool
}

// role is a client, and what it does in each round.
type role struct {
	name string
	play func(*client) error
	// An offender breaks one of Redis's limits, and fails for it.
	offender bool
	// onlyReads marks a client that no write pause may hold up.
	onlyReads bool
}

func newMix(seed uint64) mix {
	random := rand.New(rand.NewPCG(seed, 0))
	m := mix{seed: seed, limited: seed%2 == 1, settings: settings{databases: 1}}
	for range roundsPerMix {
		m.rounds = append(m.rounds, weather{
			roundTrip: pick[time.Duration](random, 0, 1, 2, 5) * time.Millisecond,
			headStart: time.Duration(random.Int64N(int64(20 * time.Millisecond))),
			stall:     pick(random, 0, 0, briefStall),
		})
	}
	m.rounds[longStallRound].stall = longStall

	add := func(least, most int, r role) {
		name := r.name
		for i := range least + random.IntN(most-least+1) {
			r.name = fmt.Sprint(name, " ", i+1)
			m.cast = append(m.cast, r)
		}
	}
	add(4, 8, role{name: "counter", play: countOneByOne})
	add(1, 3, role{name: "deep pipeline", play: alternate})
	add(3, 6, role{name: "mixed pipeline", play: mixedPipelines})
	add(2, 4, role{name: "transaction", play: transactions})
	add(12, 20, role{name: "reader", play: readLarge, onlyReads: true})
	add(1, 2, role{name: "slow reader", play: readSlowly})
	// Redis counts its blocked clients but does not name them, so only one role waits for that count.
	add(1, 1, role{name: "blocked workers", play: blockedWorkers})
	add(1, 3, role{name: "late worker", play: lateWorker})
	add(2, 3, role{name: "subscriber", play: subscribe})
	add(1, 2, role{name: "lock waiter", play: awaitLock})
	if m.limited {
		add(1, 2, role{name: "oversized read", play: readTooMuch, offender: true})
		add(1, 1, role{name: "oversized write", play: writeTooMuch, offender: true})
		add(1, 1, role{name: "oversized script", play: returnTooMuch, offender: true})
	}
	add(1, 2, role{name: "small reader", play: readSmall, onlyReads: true})
	return m
}

func (m mix) isOffender(name string) bool {
	return slices.ContainsFunc(m.cast, func(r role) bool { return r.name == name && r.offender })
}

func (m mix) pausesWrites() bool {
	return slices.ContainsFunc(m.rounds, func(w weather) bool { return w.onlyWrites })
}

func (m mix) String() string {
	limits := "no buffer limits"
	if m.limited {
		limits = "buffer limits"
	}
	return fmt.Sprintf("seed %d (%d clients, %s, %+v, write pauses: %t, a lull: %t)", m.seed, len(m.cast), limits, m.settings,
		m.pausesWrites(),
		slices.ContainsFunc(m.rounds, func(w weather) bool { return w.lull }))
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

package compat

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// pair is two versions in front of one Redis, as in a rolling upgrade.
type pair struct {
	redis    *launch.Server
	sidecars [2]*launch.Sidecar
}

func (v versions) newPair(t *testing.T, first, second launch.Build) pair {
	t.Helper()
	redis := testredis.Server(t)
	config := configFile(t, v.config().yaml())
	return pair{redis, [2]*launch.Sidecar{serve(t, first, redis.URL(), config), serve(t, second, redis.URL(), config)}}
}

// dial connects to the two sidecars in turn as i rises.
func (p pair) dial(t *testing.T, i int) *testredis.Client {
	t.Helper()
	return testredis.Dial(t, p.sidecars[i%len(p.sidecars)].Addr())
}

const racerCount = 8

// race runs racerCount clients at once, half of them on each sidecar.
func (p pair) race(t *testing.T, racer func(i int, conn *testredis.Conn) error) {
	t.Helper()
	var racers sync.WaitGroup
	var conns [racerCount]*testredis.Conn
	for i := range conns {
		conns[i] = p.dial(t, i).Conn
	}
	for i, conn := range conns {
		racers.Go(func() {
			if err := racer(i, conn); err != nil {
				t.Errorf("racer %d: %v", i, err)
			}
		})
	}
	racers.Wait()
}

// resend is a write that has run once, whose second run with an ID loses its reply.
type resend struct {
	command, want string
	// countedOnce is a dialogue that shows two runs, and not three.
	countedOnce string
}

// resends loses the reply of a write through one version, and resends it through the other.
func (v versions) resends(t *testing.T) {
	v.bothWays(t, func(t *testing.T, first, second launch.Build) {
		redis := testredis.Server(t)
		config := configFile(t, v.config().yaml())
		relay := testredis.NewRelay(t, redis.Addr())
		lossy := testredis.Dial(t, serve(t, first, relay.URL(), config).Addr())
		other := testredis.Dial(t, serve(t, second, redis.URL(), config).Addr())
		for i, tc := range v.resent {
			// This first write loads the script, so that the lost reply is not a NOSCRIPT.
			lossy.Do(strings.Fields(fmt.Sprint(tc.command, " ID loads-", i))...)
			id := fmt.Sprint("lost-", i)
			write := tc.command + " ID " + id
			relay.CutReply(id)
			lossy.Play(write + " => -UNCERTAIN ...")
			other.Play(tc.countedOnce)
			other.Play(write + " => " + tc.want)
			other.Play(tc.countedOnce)
		}
	})
}

// race is a command that limit callers may have, and its reply to the others.
type race struct {
	command, denied string
	limit           int64
}

// racers asks both versions at once for more than a limit allows.
func (v versions) racers(t *testing.T) {
	const tries = 25
	p := v.newPair(t, v.released, v.present)
	for _, tc := range v.raced {
		var allowed atomic.Int64
		p.race(t, func(i int, conn *testredis.Conn) error {
			// One write for all, so that each sidecar merges calls.
			var pipeline strings.Builder
			for try := range tries {
				command := strings.ReplaceAll(inMiddayZone(tc.command), "<unique>", fmt.Sprint(i, "-", try))
				pipeline.WriteString(testredis.Encode(strings.Fields(command)...))
			}
			if err := conn.Write(pipeline.String()); err != nil {
				return err
			}
			for range tries {
				reply, err := conn.Read()
				switch {
				case err != nil:
					return err
				case reply.Err() != nil:
					return reply.Err()
				case !reply.Matches(tc.denied):
					allowed.Add(1)
				}
			}
			return nil
		})
		if allowed.Load() != tc.limit {
			t.Errorf("%s: %d allowed, want %d", tc.command, allowed.Load(), tc.limit)
		}
	}
}

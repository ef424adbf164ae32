package differential

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	// Redis's limits in a mix that has them. The second is the least that it allows.
	outputLimit  = 2 << 20
	requestLimit = 1 << 20

	// patience is generous because it is spent only when a test fails.
	patience = 30 * time.Second
)

// side is one Redis behind a network, and the clients' way to it.
type side struct {
	t       *testing.T
	mix     mix
	server  *launch.Server
	network *launch.Delay
	watcher *testredis.Conn
	addr    string
	sidecar bool

	failures   []failure
	longStalls int
}

// turn is one client's part in one round, which is the same on both sides.
type turn struct {
	round  int
	client string
}

type failure struct {
	turn
	err         error
	inLongStall bool
}

func (f failure) String() string {
	stall := ""
	if f.inLongStall {
		stall = ", in a long stall"
	}
	return fmt.Sprintf("round %d%s, %s: %v", f.round, stall, f.client, f.err)
}

func newSide(t *testing.T, m mix) *side {
	server := testredis.Server(t)
	admin := testredis.Dial(t, server.Addr())
	for _, command := range stockCommands() {
		testredis.Must(t, admin.Do(command...).Err())
	}
	if m.limited {
		limits := fmt.Sprintf("normal %[1]d 0 0 pubsub %[1]d 0 0", outputLimit)
		admin.Expect("OK", "CONFIG", "SET", "client-output-buffer-limit", limits)
		admin.Expect("OK", "CONFIG", "SET", "proto-max-bulk-len", strconv.Itoa(requestLimit))
	}
	network := testredis.Delay(t, server.Addr(), 0)
	watcher := testredis.Dial(t, network.Addr()).Conn
	return &side{t: t, mix: m, server: server, network: network, watcher: watcher, addr: network.Addr()}
}

// play runs the rounds. Clients keep their connections from one to the next,
// since a sidecar treats a connection by what it has done before.
func (s *side) play() {
	clients := make([]*client, len(s.mix.cast))
	for i := range clients {
		clients[i] = &client{side: s, number: i}
		defer clients[i].hangUp()
	}
	for number, w := range s.mix.rounds {
		s.network.SetRoundTrip(w.roundTrip)
		longestSilence := s.watch()
		errs := s.playRound(number, w, clients)
		// Measured, because a loaded machine can stall Redis too. Half leaves
		// room for the round trip, and for the sidecar's wait for a core.
		long := longestSilence() >= timeout/2
		for i, err := range errs {
			if err != nil {
				s.failures = append(s.failures, failure{turn{number, s.mix.cast[i].name}, err, long})
			}
		}
		if long {
			s.longStalls++
			s.awaitService()
		}
	}
}

// round is how the clients of one round keep in step.
type round struct {
	number int
	// started is closed once all clients are ready, and stalled once Redis is frozen, if it will be.
	started, stalled chan struct{}
}

func (s *side) playRound(number int, w weather, clients []*client) []error {
	r := round{number: number, started: make(chan struct{}), stalled: make(chan struct{})}
	errs := make([]error, len(clients))
	var preparing, playing sync.WaitGroup
	for i, c := range clients {
		c.round = r
		c.random = rand.New(rand.NewPCG(s.mix.seed, uint64(number+1)<<32|uint64(i)))
		preparing.Add(1)
		c.prepared = sync.OnceFunc(preparing.Done)
		playing.Go(func() {
			defer c.prepared()
			errs[i] = s.mix.cast[i].play(c)
			if errs[i] != nil {
				c.hangUp()
			}
		})
	}
	preparing.Wait()
	close(r.started)

	time.Sleep(w.headStart)
	if w.stall > 0 {
		s.report(s.server.Pause())
	}
	close(r.stalled)
	if w.stall > 0 {
		time.Sleep(w.stall)
		s.report(s.server.Resume())
	}
	playing.Wait()
	return errs
}

// watch pings Redis over the network until its result is called, which returns
// the longest time between two replies.
func (s *side) watch() func() time.Duration {
	stop := make(chan struct{})
	result := make(chan time.Duration)
	heard := time.Now()
	go func() {
		var longest time.Duration
		for stopped := false; !stopped; {
			select {
			case <-stop:
				stopped = true
			case <-time.After(timeout / 50):
			}
			_, err := s.watcher.Do("PING")
			s.report(err)
			longest = max(longest, time.Since(heard))
			heard = time.Now()
		}
		result <- longest
	}()
	return func() time.Duration {
		close(stop)
		return <-result
	}
}

// awaitService ends an outage, during which a sidecar may refuse at once.
func (s *side) awaitService() {
	s.report(await("service to resume", func() bool {
		conn, err := testredis.Connect(s.addr)
		if err != nil {
			return false
		}
		defer conn.Close()
		count, err := conn.Do("INCR", "probes")
		return err == nil && count.Err() == nil
	}))
}

// report fails the test for a fault of the rig. Any goroutine may call it.
func (s *side) report(err error) {
	if err != nil {
		s.t.Error(err)
	}
}

// await is testredis.Eventually for goroutines that may not end the test.
func await(what string, done func() bool) error {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s", patience, what)
		}
	}
	return nil
}

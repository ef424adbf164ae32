package differential

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// patience is generous because it is spent only when a test fails.
const patience = 30 * time.Second

// side is one Redis behind a network, and the clients' way to it.
type side struct {
	t       *testing.T
	mix     mix
	server  *launch.Server
	network *launch.Delay
	// watcher measures stalls, admin may do anything, and idle shows when a lull is over.
	watcher, admin, idle *testredis.Conn
	clients              []*client
	addr                 string
	sidecar              bool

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
	if m.pausesWrites() && isValkey(t, server) {
		t.Skip("Valkey 9 hangs direct clients that pipeline through a write pause, which leaves nothing to compare with")
	}
	network := testredis.Delay(t, server.Addr(), 0)
	watcher := testredis.Dial(t, network.Addr()).Conn
	s := &side{t: t, mix: m, server: server, network: network, watcher: watcher, addr: network.Addr()}
	s.configure()
	return s
}

func isValkey(t *testing.T, server *launch.Server) bool {
	c := testredis.Dial(t, server.Addr())
	defer c.Close()
	return c.Do("HELLO").Field("server").Text == "valkey"
}

// play runs the rounds. Clients keep their connections from one to the next.
func (s *side) play() {
	for _, c := range s.clients {
		defer c.hangUp()
	}
	for number, w := range s.mix.rounds {
		s.network.SetRoundTrip(w.roundTrip)
		if w.lull {
			if err := s.lull(); err != nil {
				s.failures = append(s.failures, failure{turn{number, "watcher in the lull"}, err, false})
			}
		}
		longestSilence := s.watch()
		errs := s.playRound(number, w)
		// Measured, because a loaded machine can stall Redis too. Half leaves
		// room for the round trip, and for the sidecar's wait for a core.
		silence := longestSilence()
		long := silence >= timeout/2
		longForWrites := w.onlyWrites && w.stall+silence >= timeout/2
		for i, err := range errs {
			if r := s.mix.cast[i]; err != nil {
				s.failures = append(s.failures, failure{turn{number, r.name}, err, long || longForWrites && !r.onlyReads})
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

func (s *side) playRound(number int, w weather) []error {
	r := round{number: number, started: make(chan struct{}), stalled: make(chan struct{})}
	errs := make([]error, len(s.clients))
	var preparing, playing sync.WaitGroup
	for i, c := range s.clients {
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
	resume := s.stall(w)
	close(r.stalled)
	time.Sleep(w.stall)
	resume()
	playing.Wait()
	return errs
}

func (s *side) stall(w weather) (resume func()) {
	switch {
	case w.stall == 0:
		return func() {}
	case w.onlyWrites:
		s.administer("CLIENT", "PAUSE", "600000", "WRITE")
		return func() { s.administer("CLIENT", "UNPAUSE") }
	default:
		s.report(s.server.Pause())
		return func() { s.report(s.server.Resume()) }
	}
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

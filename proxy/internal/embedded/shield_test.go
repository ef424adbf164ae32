package embedded

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	panicsInWork    = "KEYS [b-a]"
	panicsInParsing = "HEXPIRE hash 0 FIELDS 9223372036854775807 a"
	failed          = "-ERR the embedded store failed on ..."
)

// start leaves a failed test's store open, since Close might wait for its lock.
func start(t *testing.T) *Store {
	s := Start()
	t.Cleanup(func() {
		if !t.Failed() {
			s.Close()
		}
	})
	return s
}

func dial(t *testing.T, s *Store) *testredis.Client {
	conn, err := s.Dial(t.Context(), "", "")
	testredis.Must(t, err)
	c := testredis.Wrap(t, conn)
	c.Conn.Timeout = 10 * time.Second
	c.Expect("PONG", "PING")
	return c
}

// Never to unlock would hang here, and always to unlock would end the process.
func TestTheStoreGoesOnAfterAPanic(t *testing.T) {
	s := start(t)
	c, subscriber := dial(t, s), dial(t, s)
	c.Play(`
		` + panicsInWork + ` => ` + failed + `
		INCR n => 1
		` + panicsInParsing + ` => ` + failed + `
		INCR n => 2
		MULTI => OK
		` + panicsInWork + ` => QUEUED
		EXEC => ` + failed + `
		INCR n => 3`)
	subscriber.Send("PSUBSCRIBE", "[b-a]")
	subscriber.ExpectClosed()
	c.Expect("4", "INCR", "n")
}

// To unlock whenever the lock is found taken would fail here.
func TestAPanicLeavesAnotherGoroutinesLockAlone(t *testing.T) {
	s := start(t)
	running, locked := make(chan struct{}), make(chan struct{})
	testredis.Must(t, s.server.Register("FAIL", func(*server.Peer, string, []string) {
		close(running)
		<-locked
		panic("without the lock")
	}))
	peer := server.NewPeer(bufio.NewWriter(io.Discard))
	s.server.SetPreHook(nil)
	survived := make(chan bool)
	go func() { survived <- s.survives(peer, []string{"FAIL"}) }()

	<-running
	s.redis.Lock()
	close(locked)
	if <-survived {
		t.Error("the panic went unnoticed")
	}
	if s.redis.TryLock() {
		t.Error("the lock was taken from its holder")
	}
	s.redis.Unlock()
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("in the reply") }

// A writer that panics makes any command fail in its work, and on a store that nothing
// else uses the lock tells the truth. So this also fails if a later miniredis locks in another way.
func TestRehearsalAgreesWithTheLock(t *testing.T) {
	for _, command := range []string{
		panicsInWork, panicsInParsing, "GET string", "EVAL return(1) 0", "SELECT 1", "WATCH string", "EXEC",
		"BLPOP list 0", "BRPOP list 0", "BRPOPLPUSH list other 0", "BLMOVE list other LEFT LEFT 0",
		"BZPOPMIN zset 0", "BZPOPMAX zset 0", "BZMPOP 0 1 zset MIN",
		"XREAD STREAMS block 0", "XREAD BLOCK 0 STREAMS block 0",
		"XREADGROUP GROUP g a STREAMS block >", "XREADGROUP GROUP g a BLOCK 0 STREAMS block >",
		"XREADGROUP GROUP g a BLOCK 0 STREAMS block 0",
	} {
		t.Run(command, func(t *testing.T) {
			store := miniredis.NewMiniRedis()
			conn, err := store.Dial()
			testredis.Must(t, err)
			defer store.Close()
			c := testredis.Wrap(t, conn)
			defer c.Close()
			c.Play(`
				RPUSH list a => 1
				ZADD zset 1 a => 1
				XADD block 1-1 a b => "1-1"
				XGROUP CREATE block g 0 => OK`)

			words := strings.Fields(command)
			peer := server.NewPeer(bufio.NewWriterSize(panickingWriter{}, 1))
			if completes(store.Server(), peer, words) {
				t.Fatal("it did not panic")
			}
			kept := !store.TryLock()
			store.Unlock()
			if got := panicKeepsLock(words); got != kept {
				t.Errorf("the rehearsal says %v, and the lock says %v", got, kept)
			}
		})
	}
}

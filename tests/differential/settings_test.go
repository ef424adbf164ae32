package differential

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"

	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	// Redis's limits in a mix that has them. The second is the least that it allows.
	outputLimit  = 2 << 20
	requestLimit = 1 << 20
	// clientMemory is more than all clients but the offenders can ask for at once.
	clientMemory = 32 << 20

	// spareClients is the places beyond one for each role: for roles with several connections, and for closes on their way.
	spareClients = 18
	// idleTimeout is Redis's timeout during a lull, in seconds.
	idleTimeout = "2"
)

// settings is how the Redis of a mix differs from a fresh one, apart from its limits.
type settings struct {
	// evicts has a limited Redis limit all clients' memory together, and not each one's output.
	evicts bool
	// hidden refuses CONFIG, as hosted services do.
	hidden bool
	// crowded leaves few more places than the clients need directly.
	crowded bool
	// databases is how many the clients are spread over.
	databases int
}

// harden draws the settings of Redis, its write pauses, and a lull in which it closes idle connections.
func (m *mix) harden() {
	// With this stream, the first two seeds draw everything between them.
	random := rand.New(rand.NewPCG(m.seed, 332))
	maybe := func() bool { return random.IntN(2) == 0 }
	m.settings = settings{evicts: m.limited && maybe(), hidden: maybe(), crowded: maybe(), databases: pick(random, 1, 7)}
	m.rounds[lullRound].lull = maybe()
	if maybe() {
		for i := range m.rounds {
			m.rounds[i].onlyWrites = i != longStallRound && maybe()
		}
		m.rounds[longPauseRound].onlyWrites = true
		m.rounds[longPauseRound].stall = longPause
	}
}

// configure gives Redis its data and settings, and opens all connections that bypass the sidecar, since Redis may have no room later.
func (s *side) configure() {
	admin := testredis.Dial(s.t, s.server.Addr())
	admin.Expect("OK", "ACL", "SETUSER", "admin", "on", "nopass", "+@all", "~*")
	admin.Expect("OK", "AUTH", "admin", "any")
	s.admin = admin.Conn
	s.idle = testredis.Dial(s.t, s.server.Addr()).Conn
	for _, command := range stockCommands() {
		testredis.Must(s.t, admin.Do(command...).Err())
		for db := 1; db < s.mix.databases; db++ {
			admin.Expect("1", "COPY", command[1], command[1], "DB", strconv.Itoa(db))
		}
	}
	for number := range s.mix.cast {
		direct := testredis.Dial(s.t, s.server.Addr())
		c := &client{side: s, number: number, direct: direct.Conn}
		direct.Expect("OK", "SELECT", strconv.Itoa(c.database()))
		s.clients = append(s.clients, c)
	}

	if s.mix.limited {
		admin.Expect("OK", "CONFIG", "SET", "proto-max-bulk-len", strconv.Itoa(requestLimit))
		// A server before Redis 7 cannot evict, and limits output instead.
		if !s.mix.evicts || admin.Do("CONFIG", "SET", "maxmemory-clients", strconv.Itoa(clientMemory)).Err() != nil {
			limits := fmt.Sprintf("normal %[1]d 0 0 pubsub %[1]d 0 0", outputLimit)
			admin.Expect("OK", "CONFIG", "SET", "client-output-buffer-limit", limits)
		}
	}
	if s.mix.crowded {
		places := len(s.bypasses()) + len(s.mix.cast) + spareClients
		admin.Expect("OK", "CONFIG", "SET", "maxclients", strconv.Itoa(places))
	}
	if s.mix.hidden {
		admin.Expect("OK", "ACL", "SETUSER", "default", "-config")
	}
}

// bypasses returns the connections that lead to Redis directly on both sides.
func (s *side) bypasses() []*testredis.Conn {
	conns := []*testredis.Conn{s.admin, s.watcher}
	for _, c := range s.clients {
		conns = append(conns, c.direct)
	}
	return conns
}

// ask is for a command that must not fail.
func ask(conn *testredis.Conn, args ...string) (testredis.Reply, error) {
	result, err := conn.Do(args...)
	return result, errors.Join(err, result.Err())
}

func (s *side) administer(args ...string) {
	_, err := ask(s.admin, args...)
	s.report(err)
}

func (s *side) keepAlive(conns ...*testredis.Conn) {
	for _, conn := range conns {
		s.report(conn.Send("PING"))
	}
	for _, conn := range conns {
		_, err := conn.Read()
		s.report(err)
	}
}

// lull has the clients leave, and lasts until Redis has closed what is idle. One client
// watches a key and only pings meanwhile, and the error is that client's.
//
// Redis has its timeout only here: after a long stall it would also close direct clients.
func (s *side) lull() error {
	for _, c := range s.clients {
		c.hangUp()
	}
	active := &client{side: s}
	defer active.hangUp()
	err := active.exchange(step{[]string{"WATCH", "lull"}, ok})

	s.keepAlive(s.idle)
	s.keepAlive(s.bypasses()...)
	s.administer("CONFIG", "SET", "timeout", idleTimeout)
	s.report(await("Redis to close an idle connection", func() bool {
		s.keepAlive(s.bypasses()...)
		if err == nil {
			err = active.exchange(step{[]string{"PING"}, status("PONG")})
		}
		_, closed := s.idle.ReadWithin(timeout / 4)
		return !errors.Is(closed, os.ErrDeadlineExceeded)
	}))
	s.administer("CONFIG", "SET", "timeout", "0")

	if err != nil {
		return err
	}
	return active.exchange(step{[]string{"MULTI"}, ok}, step{[]string{"INCR", "lull"}, status("QUEUED")}, step{[]string{"EXEC"}, array(integer(1))})
}

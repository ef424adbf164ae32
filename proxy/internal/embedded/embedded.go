// Package embedded is the in-memory store: miniredis, reachable only from this process.
package embedded

import (
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// Store is one in-memory Redis.
type Store struct {
	redis  *miniredis.Miniredis
	server *server.Server
	tasks  sync.WaitGroup
	// connections maps a *server.Peer to its *connection.
	connections sync.Map

	ticking  sync.Mutex
	lastTick time.Time
	pause    time.Duration
}

// Start returns an empty store.
func Start() *Store {
	s := &Store{redis: miniredis.NewMiniRedis(), lastTick: time.Now()}
	// The first connection starts the store, without a listener.
	first, _ := s.redis.Dial()
	_ = first.Close()
	s.server = s.redis.Server()
	s.server.SetPreHook(s.runSafely)
	return s
}

// clockedConn is a connection to the store that brings its ttls, which stand still by themselves, up to date before each write.
type clockedConn struct {
	net.Conn
	store *Store
}

func (t clockedConn) Write(commands []byte) (int, error) {
	t.store.catchUp()
	return t.Conn.Write(commands)
}

// catchUp sorts every key, so it is put off for longer as it gets slower.
func (s *Store) catchUp() {
	s.ticking.Lock()
	defer s.ticking.Unlock()
	now := time.Now()
	if elapsed := now.Sub(s.lastTick); elapsed >= s.pause {
		s.redis.FastForward(elapsed)
		s.lastTick = now
		s.pause = 10 * time.Since(now)
	}
}

// Dial connects to the store.
func (s *Store) Dial(context.Context, string, string) (net.Conn, error) {
	conn, err := s.redis.Dial()
	if err != nil {
		return nil, err
	}
	// The store's pipe has no buffer: without one here, a pipeline's writer and the store would wait on each other.
	near, far := net.Pipe()
	replies := wire.NewSpool(far)
	s.tasks.Go(func() {
		_, _ = io.Copy(clockedConn{conn, s}, far)
		_ = conn.Close()
	})
	s.tasks.Go(func() {
		_, _ = io.Copy(replies, conn)
		_ = replies.Close()
	})
	return near, nil
}

// Close drops all data.
func (s *Store) Close() {
	// miniredis would forget its server under a running INFO, so the commands are ended first.
	s.redis.Lock()
	s.redis.CtxCancel()
	s.redis.Unlock()
	s.server.Close()
	s.redis.Close()
	s.tasks.Wait()
}

// newer describes what the store runs but its COMMAND table, which is that of
// Redis 5, lacks: name, arity, flag, and the first and last key.
const newer = `blmove 6 write 1 2,copy -3 write 1 2,expiretime 2 readonly 1 1,geosearch -7 readonly 1 1,
getdel 2 write 1 1,getex -2 write 1 1,hrandfield -2 readonly 1 1,lmove 5 write 1 2,lpos -3 readonly 1 1,
pexpiretime 2 readonly 1 1,smismember -3 readonly 1 1,xautoclaim -6 write 1 1,zmscore -3 readonly 1 1,zrandmember -2 readonly 1 1,
hexpire -6 write 1 1,hpersist -5 write 1 1,httl -5 readonly 1 1,hpttl -5 readonly 1 1,hsetex -6 write 1 1,delex -2 write 1 1,
lmpop -4 write 0 0,zmpop -4 write 0 0,bzmpop -5 write 0 0,sintercard -3 readonly 0 0,zinter -3 readonly 0 0,zunion -3 readonly 0 0`

var blocking = []string{"blpop", "brpop", "brpoplpush", "blmove", "bzpopmin", "bzpopmax", "bzmpop", "xread", "xreadgroup"}

// Complete brings the store's command table up to what the store can do.
func Complete(commands []*catalog.Command) []*catalog.Command {
	var table resp.Writer
	rows := strings.Split(newer, ",")
	table.Array(len(rows))
	for _, row := range rows {
		fields := strings.Fields(row)
		number := func(i int) {
			n, _ := strconv.ParseInt(fields[i], 10, 64)
			table.Int(n)
		}
		table.Array(6)
		table.String(fields[0])
		number(1)
		table.Strings(fields[2])
		number(3)
		number(4)
		table.Int(1)
	}
	commands = append(commands, catalog.Parse(table.Buf)...)
	for _, c := range commands {
		c.Blocks = slices.Contains(blocking, c.Name)
	}
	return commands
}

// Package names tests an upstream that is given by a host name: whatever the
// name does, all links of a sidecar lead to one server.
package names

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const moved = "leads to another server"

// site is a writable server at a loopback address of its own.
type site struct {
	addr   netip.Addr
	server *launch.Server
	direct *testredis.Client
}

// twoSites returns servers that differ in their address, and have the same port.
func twoSites(t *testing.T) (one, other site, port uint16) {
	port = netip.MustParseAddrPort(testredis.FreeAddr(t)).Port()
	return newSite(t, "127.0.0.2", port), newSite(t, "127.0.0.3", port), port
}

func newSite(t *testing.T, ip string, port uint16) site {
	server := testredis.Server(t)
	s := site{addr: netip.MustParseAddr(ip), server: server, direct: testredis.Dial(t, server.Addr())}
	listener, err := net.Listen("tcp4", netip.AddrPortFrom(s.addr, port).String())
	if err != nil {
		t.Skipf("this test needs %s on the loopback interface: %v", ip, err)
	}
	var links sync.WaitGroup
	links.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			links.Go(func() { forward(client, server.Addr()) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		links.Wait()
	})
	return s
}

func forward(client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp4", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// links returns how many connections the sidecar has to the site.
func (s site) links() int { return strings.Count(s.direct.Do("CLIENT", "LIST").Text, "\n") - 1 }

func start(t *testing.T, h *host, port uint16) *testgate.Gate {
	gate := testgate.Start(t, testgate.Options{Upstream: fmt.Sprintf("redis://%s:%d", h.name, port), YAML: "upstream: {timeout: 10s}"})
	gate.Dial(t).Await(t, "OK", "SET", "k", "v")
	return gate
}

// expectOneServer has clients that need different links meet at a lock, and at a list.
func expectOneServer(t *testing.T, gate *testgate.Gate, name string) {
	t.Helper()
	producer := gate.Dial(t)
	producer.Int("LOCK.ACQUIRE", name, "holder", "1h")
	rival := gate.Dial(t)
	rival.Expect("{...}", "HELLO", "3")
	rival.Expect("nil", "LOCK.ACQUIRE", name, "rival", "1h")

	var workers []*testredis.Client
	for range 4 {
		worker := gate.Dial(t)
		// A watch keeps its link, so that the next worker needs another.
		worker.Expect("OK", "WATCH", "k")
		worker.Send("BLPOP", name, "0")
		workers = append(workers, worker)
	}
	for range workers {
		producer.Int("RPUSH", name, "job")
	}
	for _, worker := range workers {
		worker.ExpectNext(`[... "job"]`)
	}
}

func awaitLookUps(t *testing.T, h *host, count int) {
	t.Helper()
	want := h.asked() + count
	testredis.Eventually(t, "the name to be looked up again", func() bool { return h.asked() >= want })
}

func TestAllLinksFollowTheName(t *testing.T) {
	t.Parallel()
	old, heir, port := twoSites(t)
	h := newHost(t, old.addr)
	gate := start(t, h, port)
	worker, subscriber := gate.Dial(t), gate.Dial(t)
	worker.Send("BLPOP", "jobs", "0")
	testredis.AwaitBlocked(t, old.server, 1)
	subscriber.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")

	h.moveTo(heir.addr)
	// This needs a new link, which must not get ahead of the open ones.
	early := gate.Dial(t)
	early.Expect("OK", "SELECT", "1")
	early.Await(t, "OK", "SET", "early", "v")
	if heir.direct.Do("INFO", "keyspace").Matches("...db1:...") {
		gate.Dial(t).Do("SET", "late", "v")
		old.direct.Expect("0", "EXISTS", "late")
	}

	testredis.Eventually(t, "the log to tell of the move", func() bool { return strings.Contains(gate.Log(), moved) })
	worker.ExpectNext("-UNCERTAIN ...")
	subscriber.ExpectClosed()
	testredis.Eventually(t, "the links to leave the old server", func() bool { return old.links() == 0 })
	gate.Dial(t).Await(t, "OK", "SET", "k", "moved")
	heir.direct.Expect(`"moved"`, "GET", "k")
	expectOneServer(t, gate, "after")
}

func TestSeveralAddressesCauseNoMove(t *testing.T) {
	t.Parallel()
	one, other, port := twoSites(t)
	h := newHost(t, one.addr, other.addr)
	gate := start(t, h, port)
	expectOneServer(t, gate, "before")
	subscriber := gate.Dial(t)
	subscriber.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")

	awaitLookUps(t, h, 3)
	expectOneServer(t, gate, "after")
	gate.Dial(t).Expect("1", "PUBLISH", "news", "hello")
	subscriber.ExpectNext(`["message" "news" "hello"]`)
	if one.links() > 0 && other.links() > 0 || strings.Contains(gate.Log(), moved) {
		t.Errorf("the servers have %d and %d links, or the log tells of a move", one.links(), other.links())
	}
}

func TestFailedLookUpsCauseNoMove(t *testing.T) {
	t.Parallel()
	only, _, port := twoSites(t)
	h := newHost(t, only.addr)
	gate := start(t, h, port)
	worker := gate.Dial(t)
	worker.Send("BLPOP", "jobs", "0")
	testredis.AwaitBlocked(t, only.server, 1)

	h.moveTo()
	expectOneServer(t, gate, "at once")
	// The resolver repeats a query that fails.
	awaitLookUps(t, h, 5)
	expectOneServer(t, gate, "later")
	gate.Dial(t).Expect("1", "RPUSH", "jobs", "job")
	worker.ExpectNext(`["jobs" "job"]`)
}

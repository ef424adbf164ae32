package testredis

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"
)

// maxMarker is how much of a link's requests is remembered, so that a marker is
// found even when it arrives in two reads.
const maxMarker = 256

// Relay forwards TCP connections to a server, and breaks them on demand. It
// knows bytes, not commands.
type Relay struct {
	t            testing.TB
	addr, target string
	goroutines   sync.WaitGroup

	mu       sync.Mutex
	listener net.Listener // nil while refusing
	links    map[*link]struct{}
	accepted int
	traps    []*Trap
	flowing  chan struct{} // closed unless stalled
}

type link struct {
	client, server *net.TCPConn
	alive          context.Context
	end            context.CancelFunc
	traps          []*Trap // set off by a request, awaiting its reply; under Relay.mu
}

// Trap is a fault that waits for one request.
type Trap struct {
	t       testing.TB
	marker  []byte
	cut     bool
	sprung  chan struct{}
	held    context.Context
	release context.CancelFunc
}

// NewRelay forwards to target, a loopback host:port, until the test ends.
func NewRelay(t testing.TB, target string) *Relay {
	t.Helper()
	r := &Relay{t: t, addr: FreeAddr(t), target: target, links: make(map[*link]struct{}), flowing: make(chan struct{})}
	close(r.flowing)
	r.Admit()
	t.Cleanup(func() {
		r.Refuse()
		r.CutAll()
		r.goroutines.Wait()
	})
	return r
}

// Addr returns the host:port to dial in place of the target.
func (r *Relay) Addr() string { return r.addr }

// URL returns redis://host:port.
func (r *Relay) URL() string { return "redis://" + r.addr }

// CutReply lets the next request that contains marker run, then closes its link
// without the reply. Earlier replies still due on that link are lost too.
func (r *Relay) CutReply(marker string) *Trap {
	r.t.Helper()
	return r.arm(marker, true)
}

// HoldReply lets the next request that contains marker run, and holds back all
// replies on its link until Release.
func (r *Relay) HoldReply(marker string) *Trap {
	r.t.Helper()
	return r.arm(marker, false)
}

func (r *Relay) arm(marker string, cut bool) *Trap {
	r.t.Helper()
	if marker == "" || len(marker) > maxMarker {
		r.t.Fatalf("a marker has 1 to %d bytes, not %d", maxMarker, len(marker))
	}
	trap := &Trap{t: r.t, marker: []byte(marker), cut: cut, sprung: make(chan struct{})}
	trap.held, trap.release = context.WithCancel(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.traps = append(r.traps, trap)
	return trap
}

// Sprung is closed once the trap has caught a reply.
func (t *Trap) Sprung() <-chan struct{} { return t.sprung }

// Wait waits until the trap has caught a reply, and ends the test if it never does.
func (t *Trap) Wait() {
	t.t.Helper()
	select {
	case <-t.sprung:
	case <-time.After(patience):
		t.t.Fatalf("waited %v for the reply to a request with %q", patience, t.marker)
	}
}

// Release delivers what HoldReply held back, if the link is still open.
func (t *Trap) Release() { t.release() }

// CutAll closes every link. New ones are still accepted.
func (r *Relay) CutAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		l.close()
	}
}

// Stall stops bytes in both directions, on new links too, and loses none.
func (r *Relay) Stall() {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.flowing:
		r.flowing = make(chan struct{})
	default:
	}
}

// Resume undoes Stall.
func (r *Relay) Resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.flowing:
	default:
		close(r.flowing)
	}
}

// Refuse makes dials fail. Open links go on.
func (r *Relay) Refuse() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listener != nil {
		_ = r.listener.Close()
		r.listener = nil
	}
}

// Admit undoes Refuse.
func (r *Relay) Admit() {
	r.t.Helper()
	// A child between fork and exec holds a copy of a socket just closed.
	Eventually(r.t, "the relay to listen on "+r.addr, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.listener == nil {
			listener, err := net.Listen("tcp4", r.addr)
			if err != nil {
				return false
			}
			r.listener = listener
			r.goroutines.Go(func() { r.accept(listener) })
		}
		return true
	})
}

// Accepted returns how many links there have been.
func (r *Relay) Accepted() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted
}

// Open returns how many links there are.
func (r *Relay) Open() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.links)
}

func (r *Relay) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.DialTimeout("tcp", r.target, patience)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{client: client.(*net.TCPConn), server: server.(*net.TCPConn)}
		l.alive, l.end = context.WithCancel(context.Background())

		r.mu.Lock()
		if r.listener == listener {
			r.accepted++
			r.links[l] = struct{}{}
			r.goroutines.Go(func() { r.serve(l) })
		} else {
			l.close()
		}
		r.mu.Unlock()
	}
}

func (r *Relay) serve(l *link) {
	var requests sync.WaitGroup
	requests.Go(func() { r.forwardRequests(l) })
	r.forwardReplies(l)
	l.close()
	requests.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, l)
}

func (l *link) close() {
	l.end()
	_ = l.client.Close()
	_ = l.server.Close()
}

func (r *Relay) forwardRequests(l *link) {
	buf := make([]byte, maxMarker+64<<10)
	kept := 0
	for {
		n, err := l.client.Read(buf[kept:])
		if err != nil || !r.awaitFlow(l) {
			l.close()
			return
		}
		seen := buf[:kept+n]
		// Before the write, or the reply could slip past.
		r.match(l, seen, kept)
		if _, err := l.server.Write(seen[kept:]); err != nil {
			return // forwardReplies has the server's last words to deliver
		}
		kept = copy(buf, seen[max(0, len(seen)-maxMarker):])
	}
}

// match gives l the first trap whose marker ends in seen[fresh:].
func (r *Relay) match(l *link, seen []byte, fresh int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, trap := range r.traps {
		if bytes.Contains(seen[max(0, fresh-len(trap.marker)+1):], trap.marker) {
			l.traps = append(l.traps, trap)
			r.traps = slices.Delete(r.traps, i, i+1)
			return
		}
	}
}

func (r *Relay) forwardReplies(l *link) {
	buf := make([]byte, 64<<10)
	for {
		n, err := l.server.Read(buf)
		if err != nil {
			r.awaitFlow(l) // a stalled link does not carry the close either
			return
		}
		if !r.spring(l) || !r.awaitFlow(l) {
			return
		}
		if _, err := l.client.Write(buf[:n]); err != nil {
			return
		}
	}
}

// spring applies the traps that l has set off, and reports whether l goes on.
func (r *Relay) spring(l *link) bool {
	r.mu.Lock()
	traps := l.traps
	l.traps = nil
	r.mu.Unlock()
	for _, trap := range traps {
		if trap.cut {
			// The bytes in hand may answer an earlier request. Redis runs all
			// it was sent before it closes, so then the marked one has run.
			_ = l.server.CloseWrite()
			_, _ = io.Copy(io.Discard, l.server)
			close(trap.sprung)
			return false
		}
		close(trap.sprung)
		if !l.await(trap.held.Done()) {
			return false
		}
	}
	return true
}

func (r *Relay) awaitFlow(l *link) bool {
	r.mu.Lock()
	flowing := r.flowing
	r.mu.Unlock()
	return l.await(flowing)
}

// await waits for event, and reports whether l lived to see it.
func (l *link) await(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-l.alive.Done():
		return false
	}
}

package testredis

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// throttledWindow keeps the kernel from accepting megabytes on behalf of a slow
// link, which would hide the link's pace from the sender.
const throttledWindow = 128 << 10

// Relay forwards TCP connections to a server, and breaks them on demand. It
// knows bytes, not commands.
type Relay struct {
	t          testing.TB
	addr       string
	goroutines sync.WaitGroup
	rate       atomic.Int64 // bytes a second, or 0 for no limit
	closeDelay atomic.Int64
	requested  atomic.Int64

	mu       sync.Mutex
	target   string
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
	traps          []countdown // set off by a request, awaiting its reply; under Relay.mu
	silent         atomic.Bool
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

// CutAll closes every link. New ones are still accepted.
func (r *Relay) CutAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		l.close()
	}
}

// CutSilently closes the server's end of every link and tells the client
// nothing, as a firewall that forgot them would. New links are still served.
func (r *Relay) CutSilently() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		l.silent.Store(true)
		_ = l.server.Close()
	}
}

// Retarget leads new links to another loopback host:port. Open links go on.
func (r *Relay) Retarget(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
}

// Throttle limits each direction of each link to a number of bytes a second.
// Call it before any link is opened.
func (r *Relay) Throttle(rate int) { r.rate.Store(int64(rate)) }

// DelayCloses makes a server's close reach the client this long after its last reply.
func (r *Relay) DelayCloses(delay time.Duration) { r.closeDelay.Store(int64(delay)) }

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

// Requested returns how many bytes have gone towards the server.
func (r *Relay) Requested() int { return int(r.requested.Load()) }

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
		r.mu.Lock()
		target := r.target
		r.mu.Unlock()
		server, err := net.DialTimeout("tcp", target, patience)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{client: client.(*net.TCPConn), server: server.(*net.TCPConn)}
		l.alive, l.end = context.WithCancel(context.Background())
		if r.rate.Load() > 0 {
			_ = l.client.SetReadBuffer(throttledWindow)
		}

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
	if l.silent.Load() {
		<-l.alive.Done()
	}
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
		hold := r.match(l, seen, kept)
		r.pace(n)
		r.requested.Add(int64(n))
		_, err = l.server.Write(seen[kept:])
		if err != nil && !l.silent.Load() {
			return // forwardReplies has the server's last words to deliver
		}
		if hold != nil && !hold.hold(l) {
			return
		}
		kept = copy(buf, seen[max(0, len(seen)-maxMarker):])
	}
}

// pace takes as long as size bytes need on a throttled link.
func (r *Relay) pace(size int) {
	if rate := r.rate.Load(); rate > 0 {
		time.Sleep(time.Duration(size) * time.Second / time.Duration(rate))
	}
}

func (r *Relay) forwardReplies(l *link) {
	buf := make([]byte, 64<<10)
	for {
		n, err := l.server.Read(buf)
		if err != nil {
			time.Sleep(time.Duration(r.closeDelay.Load()))
			r.awaitFlow(l) // a stalled link does not carry the close either
			return
		}
		if !r.spring(l, n) || !r.awaitFlow(l) {
			return
		}
		r.pace(n)
		if _, err := l.client.Write(buf[:n]); err != nil {
			return
		}
	}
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

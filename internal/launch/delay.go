package launch

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// delayWindow is how many bytes of one link's replies are in flight, as a
	// TCP window would bound them. At 5 ms it allows 800 MB a second.
	delayWindow = 4 << 20
	// socketBuffer is fixed, or the kernel would grow it to hide a slow peer for tens of MB.
	socketBuffer = 256 << 10
	readSize     = 64 << 10
)

// Delay forwards TCP connections to a server as a network would: it adds to each
// round trip, but not to each read, and a peer that stops reading stops the other.
//
// The whole delay is on the replies. The two ends cannot tell that from half
// each way, and it takes half the wake-ups, with half their error.
type Delay struct {
	port     *Port
	target   string
	listener *net.TCPListener

	roundTrip      atomic.Int64 // a time.Duration
	sent, received atomic.Int64

	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

// NewDelay forwards to target, a loopback host:port.
func NewDelay(target string, roundTrip time.Duration) (*Delay, error) {
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}
	var listener net.Listener
	// A child between fork and exec holds a copy of the socket that probed the port.
	err = await("the port to be free", func() (err error) {
		listener, err = net.Listen("tcp4", port.Addr())
		return err
	})
	if err != nil {
		port.Release()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	d := &Delay{port: port, target: target, listener: listener.(*net.TCPListener), stop: stop}
	d.SetRoundTrip(roundTrip)
	d.goroutines.Go(func() { d.accept(ctx) })
	return d, nil
}

// Addr returns the host:port to dial in place of the target.
func (d *Delay) Addr() string { return d.port.Addr() }

// URL returns redis://host:port.
func (d *Delay) URL() string { return "redis://" + d.Addr() }

// SetRoundTrip changes the delay of the bytes that come from now on. They never
// overtake those in flight.
func (d *Delay) SetRoundTrip(roundTrip time.Duration) { d.roundTrip.Store(int64(roundTrip)) }

// Sent returns how many bytes clients have sent, over all links.
func (d *Delay) Sent() int64 { return d.sent.Load() }

// Received returns how many bytes the server has sent, over all links.
func (d *Delay) Received() int64 { return d.received.Load() }

// Close cuts every link, and gives up the port.
func (d *Delay) Close() {
	d.stop()
	_ = d.listener.Close()
	d.goroutines.Wait()
	d.port.Release()
}

func (d *Delay) accept(ctx context.Context) {
	for {
		client, err := d.listener.AcceptTCP()
		if err != nil {
			return
		}
		d.goroutines.Go(func() { d.serve(ctx, client) })
	}
}

func (d *Delay) serve(ctx context.Context, client *net.TCPConn) {
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	closeWith := func(c io.Closer) { context.AfterFunc(ctx, func() { _ = c.Close() }) }
	closeWith(client)

	dialer := net.Dialer{Timeout: patience}
	conn, err := dialer.DialContext(ctx, "tcp4", d.target)
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	closeWith(server)
	if errors.Join(client.SetReadBuffer(socketBuffer), server.SetReadBuffer(socketBuffer)) != nil {
		return
	}
	clock, err := newAlarm()
	if err != nil {
		return
	}
	closeWith(clock)
	line := newDelayLine()
	defer line.end()

	d.goroutines.Go(func() {
		if d.forwardRequests(client, server) != nil {
			cut()
		}
	})
	d.goroutines.Go(func() { d.collectReplies(server, line) })
	deliverReplies(line, clock, client)
}

// forwardRequests returns an error only if the client is gone. In any other
// case the server's last words are still to be delivered.
func (d *Delay) forwardRequests(client, server *net.TCPConn) error {
	buf := make([]byte, readSize)
	for {
		n, err := client.Read(buf)
		if errors.Is(err, io.EOF) {
			_ = server.CloseWrite()
			return nil
		}
		if err != nil {
			return err
		}
		d.sent.Add(int64(n))
		if _, err := server.Write(buf[:n]); err != nil {
			return nil
		}
	}
}

func (d *Delay) collectReplies(server *net.TCPConn, line *delayLine) {
	defer line.end()
	buf := make([]byte, readSize)
	for line.awaitRoom() {
		n, err := server.Read(buf)
		if err != nil {
			return
		}
		d.received.Add(int64(n))
		due := time.Now().Add(time.Duration(d.roundTrip.Load()))
		line.put(packet{data: slices.Clone(buf[:n]), due: due})
	}
}

func deliverReplies(line *delayLine, clock *alarm, client *net.TCPConn) {
	for {
		due, ok := line.awaitPacket()
		if !ok {
			return
		}
		if clock.sleepUntil(due) != nil {
			return
		}
		arrived := line.takeDue(time.Now())
		if _, err := arrived.WriteTo(client); err != nil {
			return
		}
	}
}

type packet struct {
	data []byte
	due  time.Time
}

// delayLine is the packets in flight from one goroutine to another.
type delayLine struct {
	mu      sync.Mutex
	changed sync.Cond
	packets []packet
	size    int
	ended   bool
}

func newDelayLine() *delayLine {
	l := &delayLine{}
	l.changed.L = &l.mu
	return l
}

// end admits no more packets. Those in flight can still be taken.
func (l *delayLine) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.changed.Broadcast()
}

// awaitRoom reports whether the line is still open.
func (l *delayLine) awaitRoom() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.size >= delayWindow && !l.ended {
		l.changed.Wait()
	}
	return !l.ended
}

func (l *delayLine) put(p packet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.packets = append(l.packets, p)
	l.size += len(p.data)
	l.changed.Broadcast()
}

// awaitPacket returns when the oldest packet is due, or false if there will be none.
func (l *delayLine) awaitPacket() (time.Time, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.packets) == 0 {
		if l.ended {
			return time.Time{}, false
		}
		l.changed.Wait()
	}
	return l.packets[0].due, true
}

func (l *delayLine) takeDue(now time.Time) net.Buffers {
	l.mu.Lock()
	defer l.mu.Unlock()
	var taken net.Buffers
	for _, p := range l.packets {
		if p.due.After(now) {
			break
		}
		taken = append(taken, p.data)
		l.size -= len(p.data)
	}
	l.packets = slices.Delete(l.packets, 0, len(taken))
	l.changed.Broadcast()
	return taken
}

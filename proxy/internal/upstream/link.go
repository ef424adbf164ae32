package upstream

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/socket"
	"github.com/atomgate/atomgate/scripts"
)

// writePiece is the most that is written as one step, so that a large value on a slow network is seen to make progress.
const writePiece = 256 << 10

// Mode is the connection state that changes what commands do.
type Mode struct {
	RESP3 bool
	DB    int
}

// refusal is an error reply of Redis to a step of the handshake.
type refusal struct {
	reply    resp.Raw
	selectDB bool
}

func (r *refusal) Error() string {
	switch word := string(r.reply.Word()); {
	case word == "ERR" && isFull(r.reply):
		return "Redis is at its maxclients"
	case word == "ERR" && !r.selectDB: // An "unknown command" error would repeat the password.
		return "the server refused HELLO; atomgate needs Redis 6.2 or later, and a free client slot"
	case word == "NOAUTH": // Redis's words would send the application to its own login.
		return "NOAUTH: atomgate needs its password; set ATOMGATE_UPSTREAM_PASSWORD or upstream.password_file"
	}
	return string(r.reply.Text())
}

// link is one connection to Redis. One goroutine may write while another reads.
type link struct {
	inbox
	up     *Upstream
	conn   net.Conn
	socket *socket.Conn
	// replies is conn, or what is left of it without the pushes that go to tracking.
	replies  net.Conn
	tracking *Tracking
	// runID is that of the process at the other end, or "" if it does not tell.
	runID string
	mode  Mode
	hello resp.Raw
	// known holds the scripts whose text this link has carried.
	known    map[*scripts.Script]bool
	watching bool
	lastUsed time.Time

	// written counts all bytes written. due is that count at the end of the oldest write that awaits replies, or 0.
	written, due atomic.Int64
	// expected is the size of the last write that found the link idle.
	expected atomic.Int64
	// spent is set when the link must take no more calls. If it leads to a replica, a new one may find the master behind the same name.
	spent, closed atomic.Bool
}

// dial returns a link that has answered a handshake, so a server that accepts and then hangs is found out here.
func (u *Upstream) dial(ctx context.Context, addr string, mode Mode) (*link, error) {
	t := u.target
	// The handshake has the link's own timeout, which leaves out the sidecar's wait for a core.
	connecting, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	conn, err := t.Dial(connecting, t.network, addr)
	if err != nil {
		return nil, err
	}
	l := u.newLink(conn)
	stop := context.AfterFunc(ctx, l.close)
	err = t.login.greet(l, mode)
	if !stop() {
		err = os.ErrDeadlineExceeded
	}
	if err != nil {
		l.discard()
		return nil, err
	}
	return l, nil
}

func (u *Upstream) newLink(conn net.Conn) *link {
	l := &link{up: u, conn: conn, known: map[*scripts.Script]bool{}}
	if secured, ok := conn.(*tls.Conn); ok {
		l.socket = socket.New(secured.NetConn())
	} else {
		l.socket = socket.New(conn)
		l.conn = l.socket
	}
	l.replies = l.conn
	l.inbox = inbox{source: &stallTimer{link: l}, account: u.memory, rest: firstBuffer}
	l.timer().start()
	u.descriptors.Add(1)
	return l
}

func (l *link) timer() *stallTimer { return l.source.(*stallTimer) }

// enter puts the link in a mode.
func (l *link) enter(mode Mode, helloArgs ...string) error {
	if mode.RESP3 != l.mode.RESP3 || helloArgs != nil {
		version := "2"
		if mode.RESP3 {
			version = "3"
		}
		reply, err := l.ask(resp.Command(append([]string{"HELLO", version}, helloArgs...)...))
		if err != nil {
			return err
		}
		l.hello = slices.Clone(reply)
		if reply.IsError() {
			return &refusal{reply: l.hello}
		}
	}
	if mode.DB != l.mode.DB {
		reply, err := l.ask(resp.Command("SELECT", strconv.Itoa(mode.DB)))
		if err != nil {
			return err
		}
		if reply.IsError() {
			return &refusal{reply: slices.Clone(reply), selectDB: true}
		}
	}
	l.mode = mode
	l.lastUsed = time.Now()
	return nil
}

// ask writes short commands, and returns the first reply.
func (l *link) ask(frames []byte) (resp.Raw, error) {
	l.expect(len(frames))
	if err := l.write(frames); err != nil {
		return nil, err
	}
	return l.read()
}

// identify asks which process is at the other end, so that WAIT can tell whether a write has survived. A link that fails here is discarded.
func (l *link) identify(ctx context.Context) error {
	stop := context.AfterFunc(ctx, l.close)
	info, err := l.ask(resp.Command("INFO", "server"))
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		l.discard()
		return err
	}
	l.runID = infoField(info, "run_id")
	return nil
}

// expect starts the timeout for a write of size bytes, on a link that awaits nothing else.
func (l *link) expect(size int) {
	l.expected.Store(int64(size))
	l.due.Store(l.written.Load() + int64(size))
}

// write has no timeout: the link's reader has one, and closes it.
func (l *link) write(frames []byte) error {
	for piece := range slices.Chunk(frames, writePiece) {
		n, err := l.conn.Write(piece)
		l.written.Add(int64(n))
		if err != nil {
			return err
		}
	}
	return nil
}

// stale reports whether Redis closed an idle link. A write sent on such a link
// would have to be answered UNCERTAIN although it could never have run.
func (l *link) stale(now time.Time) bool {
	if l.tracking != nil { // It is always being read.
		return l.closed.Load()
	}
	return now.Sub(l.lastUsed) >= 200*time.Microsecond && !l.socket.Quiet()
}

// close may be called from any goroutine. It resets the connection, so that
// bytes which the kernel still holds cannot reach Redis after their callers were answered.
func (l *link) close() {
	if l.closed.Swap(true) {
		return
	}
	if tcp, ok := l.socket.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = l.socket.Close()
	if l.tracking != nil {
		_ = l.replies.Close()
	}
	l.up.descriptors.Add(-1)
}

// discard is close for the goroutine that reads the link, which also owns its buffer.
func (l *link) discard() {
	l.close()
	l.release()
}

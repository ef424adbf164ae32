package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/socket"
)

const (
	linkBuffer = 16 << 10
	// keptBuffer is the most that a buffer may have grown to and still be kept.
	keptBuffer = 1 << 20
	// patience is how often a read that may block for ever asks whether it should go on.
	patience = 500 * time.Millisecond
)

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
	case word == "ERR" && !r.selectDB: // An "unknown command" error would repeat the password.
		return "the server refused HELLO; atomgate needs Redis 6.2 or later, and a free client slot"
	case word == "NOAUTH": // Redis's words would send the application to its own login.
		return "NOAUTH: atomgate needs its password; set ATOMGATE_UPSTREAM_PASSWORD or upstream.password_file"
	}
	return string(r.reply.Text())
}

// link is one connection to Redis. Replies are read as bytes, never decoded and encoded again.
type link struct {
	conn    net.Conn
	socket  *socket.Conn
	timeout time.Duration
	mode    Mode
	hello   resp.Raw
	// keepWaiting, if set, replaces the timeout of reads.
	keepWaiting func() bool
	watching    bool
	lastUsed    time.Time

	buf        []byte
	start, end int
	scanner    resp.Scanner
}

// dial returns a link that has answered a handshake, so a server that accepts and then hangs is found out here.
func (t *Target) dial(ctx context.Context, addr string, mode Mode) (*link, error) {
	password, err := t.password()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	conn, err := t.Dial(ctx, t.options.Network, addr)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, timeout: t.timeout, buf: make([]byte, linkBuffer)}
	if secured, ok := conn.(*tls.Conn); ok {
		l.socket = socket.New(secured.NetConn())
	} else {
		l.socket = socket.New(conn)
		l.conn = l.socket
	}
	hello := []string{"SETNAME", "atomgate"}
	if password != "" || t.options.Username != "" {
		hello = append(hello, "AUTH", cmp.Or(t.options.Username, "default"), password)
	}
	stop := context.AfterFunc(ctx, l.close)
	err = l.enter(mode, hello...)
	if !stop() {
		err = os.ErrDeadlineExceeded
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// enter puts the link in a mode.
func (l *link) enter(mode Mode, helloArgs ...string) error {
	if mode.RESP3 != l.mode.RESP3 || helloArgs != nil {
		version := "2"
		if mode.RESP3 {
			version = "3"
		}
		reply, err := l.ask(resp.Command(append([]string{"HELLO", version}, helloArgs...)...))
		l.hello = append(resp.Raw(nil), reply...)
		if err != nil {
			return err
		} else if reply.IsError() {
			return &refusal{reply: l.hello}
		}
	}
	if mode.DB != l.mode.DB {
		reply, err := l.ask(resp.Command("SELECT", strconv.Itoa(mode.DB)))
		if err != nil {
			return err
		} else if reply.IsError() {
			return &refusal{reply: append(resp.Raw(nil), reply...), selectDB: true}
		}
	}
	l.mode, l.lastUsed = mode, time.Now()
	return nil
}

func (l *link) ask(frame []byte) (resp.Raw, error) {
	if _, err := l.write(frame); err != nil {
		return nil, err
	}
	return l.read()
}

func (l *link) write(frames []byte) (int, error) {
	sent := 0
	for sent < len(frames) { // The timeout is for each piece, so that a large value on a slow network gets through.
		_ = l.conn.SetWriteDeadline(time.Now().Add(l.timeout))
		n, err := l.conn.Write(frames[sent:min(len(frames), sent+keptBuffer)])
		sent += n
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}

// read returns the next reply, which is valid until the next read.
func (l *link) read() (resp.Raw, error) {
	for {
		size, err := l.scanner.Scan(l.buf[l.start:l.end])
		if err != nil {
			return nil, err
		}
		if size > 0 {
			reply := l.buf[l.start : l.start+size : l.start+size]
			l.start += size
			if l.start == l.end && len(l.buf) > keptBuffer {
				l.buf, l.start, l.end = make([]byte, linkBuffer), 0, 0
			}
			return reply, nil
		}
		if err := l.fill(); err != nil {
			return nil, err
		}
	}
}

// reply is read for a link with no subscriptions, where a push is nobody's reply.
func (l *link) reply() (resp.Raw, error) {
	for {
		if reply, err := l.read(); err != nil || reply[0] != '>' {
			return reply, err
		}
	}
}

func (l *link) fill() error {
	held := l.buf[l.start:l.end]
	if l.end == len(l.buf) && (l.start == 0 || len(l.buf) < keptBuffer/8) {
		l.buf = make([]byte, 2*len(l.buf))
		l.start, l.end = 0, copy(l.buf, held)
	} else if l.start > 0 {
		l.start, l.end = 0, copy(l.buf, held)
	}
	for {
		wait := l.timeout
		if l.keepWaiting != nil {
			wait = patience
		}
		_ = l.conn.SetReadDeadline(time.Now().Add(wait))
		n, err := l.conn.Read(l.buf[l.end:])
		l.end += n
		if n > 0 {
			return nil
		}
		if l.keepWaiting == nil || !errors.Is(err, os.ErrDeadlineExceeded) || !l.keepWaiting() {
			return err
		}
	}
}

// stale reports whether Redis closed an idle link. A write sent on such a link
// would have to be answered UNCERTAIN although it could never have run.
func (l *link) stale(now time.Time) bool {
	return now.Sub(l.lastUsed) >= 200*time.Microsecond && !l.socket.Quiet()
}

// close may be called from any goroutine. It resets the connection, so that
// bytes which the kernel still holds cannot reach Redis after their callers were answered.
func (l *link) close() {
	if tcp, ok := l.socket.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = l.socket.Close()
}

package link

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/socket"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/scripts"
)

var infoFrame = resp.Command("INFO", "server")

// Mode is the connection state that changes what commands do.
type Mode struct {
	RESP3 bool
	DB    int
}

// Dialer is what all links of a sidecar share.
type Dialer struct {
	Target *endpoint.Target
	Log    *slog.Logger
	// Memory is the account of the links' buffers.
	Memory      *memory.Account
	Descriptors *socket.Descriptors
	// Running ends when all waits for Redis are to end.
	Running context.Context
}

// Dial returns a link that has answered a handshake, so a server that accepts and then hangs is found out here.
// If at is set, it is the IP address and port to use for addr.
func (d *Dialer) Dial(ctx context.Context, addr, at string) (l *Link, err error) {
	// The handshake has the link's own timeout, which leaves out the sidecar's wait for a core.
	connecting, cancel := context.WithTimeout(ctx, d.Target.Timeout)
	defer cancel()
	var conn net.Conn
	if at == "" {
		conn, err = d.Target.Dial(connecting, "tcp", addr)
	} else {
		conn, err = d.Target.DialAt(connecting, addr, at)
	}
	if err != nil {
		return nil, err
	}
	l = d.wrap(conn)
	stop := context.AfterFunc(ctx, l.Close)
	err = l.greet()
	if !stop() {
		err = os.ErrDeadlineExceeded
	}
	if err != nil {
		l.Discard()
		return nil, err
	}
	return l, nil
}

func (d *Dialer) wrap(conn net.Conn) *Link {
	l := &Link{dialer: d, opened: time.Now(), conn: conn, Scripts: map[*scripts.Script]bool{}}
	if secured, ok := conn.(*tls.Conn); ok {
		l.socket = socket.New(secured.NetConn())
	} else {
		l.socket = socket.New(conn)
		l.conn = l.socket
	}
	l.replies = l.conn
	l.Inbox = Inbox{source: timedReader{l}, account: d.Memory, rest: firstBuffer}
	l.StartTimer()
	d.Descriptors.Add(1)
	return l
}

// RemoteAddr is where the link leads.
func (l *Link) RemoteAddr() net.Addr { return l.conn.RemoteAddr() }

// greet logs in, selects the database that clients start in and asks which process is there, all in one round trip.
func (l *Link) greet() (err error) {
	defer l.Recover(&err)
	target := l.dialer.Target
	options, err := target.Hello(l.Ask)
	if err != nil {
		return err
	}
	if err := l.change(Mode{DB: target.DB}, options, infoFrame); err != nil {
		return err
	}
	info, err := l.Read()
	l.RunID = info.InfoField("run_id")
	return err
}

// Enter puts the link in a mode. It is closed after any error but a refused SELECT.
func (l *Link) Enter(mode Mode) error {
	if mode == l.mode {
		return nil
	}
	return l.change(mode, nil, nil)
}

// change sends what it takes to reach a mode, and then a command whose reply it leaves unread.
func (l *Link) change(mode Mode, helloOptions []string, then []byte) error {
	var hello, selectDB []byte
	if mode.RESP3 != l.mode.RESP3 || helloOptions != nil {
		version := "2"
		if mode.RESP3 {
			version = "3"
		}
		hello = resp.Command(append([]string{"HELLO", version}, helloOptions...)...)
	}
	if mode.DB != l.mode.DB {
		selectDB = resp.Command("SELECT", strconv.Itoa(mode.DB))
	}
	frames := slices.Concat(hello, selectDB, then)
	l.Expect(len(frames))
	_ = l.Write(frames) // A failed write shows as a failed read, after any last words of Redis.
	if hello != nil {
		reply, err := l.readStep(false)
		if err != nil {
			l.Close()
			return err
		}
		l.Hello = reply
		l.mode.RESP3 = mode.RESP3
	}
	if selectDB != nil {
		if _, err := l.readStep(true); err != nil {
			return err
		}
		l.mode.DB = mode.DB
	}
	return nil
}

func (l *Link) readStep(isSelect bool) (resp.Raw, error) {
	reply, err := l.Read()
	reply = slices.Clone(reply)
	if err != nil {
		l.Close()
	} else if reply.IsError() {
		err = &endpoint.Refusal{Reply: reply, OfSelect: isSelect}
	}
	return reply, err
}

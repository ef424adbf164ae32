package testredis

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"time"
)

// Conn is a raw connection whose methods return errors, for goroutines that may
// not end the test. An error reply is a Reply, not an error. One goroutine may
// write while another reads.
type Conn struct {
	// Timeout bounds each read and write. It starts generous.
	Timeout time.Duration

	conn net.Conn
	in   *bufio.Reader
}

// Connect dials host:port, or unix:PATH. It sends nothing.
func Connect(addr string) (*Conn, error) {
	network := "tcp"
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, addr = "unix", path
	}
	conn, err := net.DialTimeout(network, addr, patience)
	if err != nil {
		return nil, err
	}
	return NewConn(conn), nil
}

// NewConn takes over an open connection, such as one with TLS.
func NewConn(conn net.Conn) *Conn {
	return &Conn{Timeout: patience, conn: conn, in: bufio.NewReader(conn)}
}

// Encode returns a command as it goes on the wire. Join several for a pipeline
// that arrives in one write.
func Encode(args ...string) string {
	frame := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		frame = fmt.Appendf(frame, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return string(frame)
}

// Write sends bytes as they are.
func (c *Conn) Write(raw string) error {
	if err := c.conn.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	_, err := c.conn.Write([]byte(raw))
	return err
}

// Send sends a command without reading its reply.
func (c *Conn) Send(args ...string) error { return c.Write(Encode(args...)) }

// Read returns the next reply or push.
func (c *Conn) Read() (Reply, error) { return c.ReadWithin(c.Timeout) }

// ReadWithin is Read with its own timeout. If no byte arrives in time, the error
// is os.ErrDeadlineExceeded and the connection can still be used.
func (c *Conn) ReadWithin(timeout time.Duration) (Reply, error) {
	// This fails only on a closed connection, which may have replies buffered.
	_ = c.conn.SetReadDeadline(time.Now().Add(timeout))
	return readReply(c.in)
}

// Do sends a command and returns the next reply.
func (c *Conn) Do(args ...string) (Reply, error) {
	if err := c.Send(args...); err != nil {
		return Reply{}, err
	}
	return c.Read()
}

// NetConn returns the connection underneath, for its address or a half-close.
func (c *Conn) NetConn() net.Conn { return c.conn }

// Close closes the connection. It may be called more than once.
func (c *Conn) Close() { _ = c.conn.Close() }

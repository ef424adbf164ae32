package testredis

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
)

// Client is a Conn that ends the test when the connection fails, so it belongs
// to the test's own goroutine. Other goroutines use its Conn.
type Client struct {
	Conn *Conn
	t    testing.TB
}

// Dial connects to host:port, or unix:PATH, until the test ends.
func Dial(t testing.TB, addr string) *Client {
	t.Helper()
	conn, err := Connect(addr)
	Must(t, err)
	t.Cleanup(conn.Close)
	return &Client{Conn: conn, t: t}
}

// Wrap takes over an open connection until the test ends.
func Wrap(t testing.TB, conn net.Conn) *Client {
	c := &Client{Conn: NewConn(conn), t: t}
	t.Cleanup(c.Close)
	return c
}

// Write sends bytes as they are.
func (c *Client) Write(raw string) {
	c.t.Helper()
	Must(c.t, c.Conn.Write(raw))
}

// Send sends a command without reading its reply.
func (c *Client) Send(args ...string) {
	c.t.Helper()
	Must(c.t, c.Conn.Send(args...))
}

// Read returns the next reply or push.
func (c *Client) Read() Reply {
	c.t.Helper()
	reply, err := c.Conn.Read()
	Must(c.t, err)
	return reply
}

// Do sends a command and returns the next reply, which may be an error reply.
func (c *Client) Do(args ...string) Reply {
	c.t.Helper()
	reply, err := c.Conn.Do(args...)
	if err != nil {
		c.t.Fatalf("%.80q: %v", args, err)
	}
	return reply
}

// Int is Do for a command that must reply with an integer.
func (c *Client) Int(args ...string) int64 {
	c.t.Helper()
	n, err := c.Do(args...).Int()
	if err != nil {
		c.t.Fatalf("%.80q: %v", args, err)
	}
	return n
}

// Expect is Do, and ends the test unless the reply Matches want.
func (c *Client) Expect(want string, args ...string) Reply {
	c.t.Helper()
	reply := c.Do(args...)
	if !reply.Matches(want) {
		c.t.Fatalf("%.80q:\n got %v\nwant %s", args, reply, want)
	}
	return reply
}

// ExpectNext is Read, and ends the test unless the reply Matches want.
func (c *Client) ExpectNext(want string) Reply {
	c.t.Helper()
	reply := c.Read()
	if !reply.Matches(want) {
		c.t.Fatalf("next reply:\n got %v\nwant %s", reply, want)
	}
	return reply
}

// ExpectClosed ends the test unless the peer closes with nothing more to say.
func (c *Client) ExpectClosed() {
	c.t.Helper()
	reply, err := c.Conn.Read()
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("got %v and error %v, want the connection closed", reply, err)
	}
}

// Close closes the connection before the test ends.
func (c *Client) Close() { c.Conn.Close() }

package soak

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"
)

// errReply marks an error reply, as opposed to the end of a connection.
var errReply = errors.New("got an error")

// command is a name and its arguments.
type command []string

// conn keeps no reply, so that large values cost the load little.
type conn struct {
	socket  *net.TCPConn
	in      *bufio.Reader
	out     *bufio.Writer
	replies int64
}

// dial connects until ctx ends, whatever the connection is doing then.
func dial(ctx context.Context, addr string) (*conn, error) {
	var dialer net.Dialer
	socket, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return &conn{socket: socket.(*net.TCPConn), in: bufio.NewReaderSize(socket, 32<<10), out: bufio.NewWriterSize(socket, 64<<10)}, nil
}

// leaveByReset makes the close abrupt. It fails only if the connection has been closed already.
func (c *conn) leaveByReset() { _ = c.socket.SetLinger(0) }

func (c *conn) send(commands ...command) error {
	// A writer keeps its first error for Flush.
	for _, words := range commands {
		_, _ = fmt.Fprintf(c.out, "*%d\r\n", len(words))
		for _, word := range words {
			_, _ = fmt.Fprintf(c.out, "$%d\r\n", len(word))
			_, _ = c.out.WriteString(word)
			_, _ = c.out.WriteString("\r\n")
		}
	}
	return c.out.Flush()
}

// exchange sends a whole pipeline, and then reads its replies and any pushes among them.
func (c *conn) exchange(commands ...command) error {
	err := c.send(commands...)
	for owed := len(commands); owed > 0 && err == nil; {
		var kind byte
		if kind, err = c.skip(); kind != '>' {
			owed--
		}
	}
	return err
}

func (c *conn) exchangeWithin(timeout time.Duration, words command) error {
	if err := c.socket.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	return c.exchange(words)
}

// skip reads one reply or push, and returns its first byte.
func (c *conn) skip() (kind byte, err error) {
	for owed := 1; owed > 0; owed-- {
		line, err := c.in.ReadSlice('\n')
		if err != nil {
			return 0, err
		}
		if kind == 0 {
			kind = line[0]
		}
		size, _ := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
		switch line[0] {
		case '+', ':', '_':
		case '*', '>':
			owed += max(size, 0)
		case '%':
			owed += 2 * size
		case '$':
			if size >= 0 {
				_, err = c.in.Discard(size + len("\r\n"))
			}
		default:
			err = fmt.Errorf("%w: %.200q", errReply, line)
		}
		if err != nil {
			return 0, err
		}
	}
	c.replies++
	return kind, nil
}

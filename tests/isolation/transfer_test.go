package isolation

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testredis"
)

// exchange is a pipeline, and the bytes that answer it.
type exchange struct{ request, reply string }

func (e exchange) run(t *testing.T, c *testredis.Client) {
	t.Helper()
	c.Write(e.request)
	e.expectReply(t, c)
}

func (e exchange) expectReply(t *testing.T, c *testredis.Client) {
	t.Helper()
	if err := receive(c, e.reply); err != nil {
		t.Fatalf("%.80q: %v", e.request, err)
	}
}

// receive compares a connection's next bytes with want.
// It bypasses the client's parser, which would be the slowest part of a large transfer.
func receive(c *testredis.Client, want string) error {
	socket := c.Conn.NetConn()
	buf := make([]byte, min(len(want), 256*kib))
	for done := 0; done < len(want); {
		_ = socket.SetReadDeadline(time.Now().Add(c.Conn.Timeout))
		n, err := socket.Read(buf[:min(len(buf), len(want)-done)])
		if string(buf[:n]) != want[done:done+n] {
			return fmt.Errorf("from byte %d on, got %.200q, want %.40q", done, string(buf[:n])+unread(socket), want[done:])
		}
		done += n
		if err != nil {
			return fmt.Errorf("after %d of %d bytes: %w", done, len(want), err)
		}
	}
	return nil
}

// unread returns the bytes that follow at once, such as the rest of an error.
func unread(socket net.Conn) string {
	_ = socket.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	buf := make([]byte, 200)
	n, _ := socket.Read(buf)
	return string(buf[:n])
}

func expectBytes(t *testing.T, c *testredis.Client, want string) {
	t.Helper()
	testredis.Must(t, receive(c, want))
}

// isClosed reports whether err comes from a connection that the peer has closed.
func isClosed(err error) bool {
	for _, closed := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, closed) {
			return true
		}
	}
	return false
}

// narrow keeps the kernel from reading megabytes on behalf of a client that does not.
func narrow(t *testing.T, c *testredis.Client) *testredis.Client {
	t.Helper()
	testredis.Must(t, c.Conn.NetConn().(*net.TCPConn).SetReadBuffer(128*kib))
	return c
}

// background is work beside the test's own goroutine, each piece on a client of its own.
type background struct {
	t     *testing.T
	tasks sync.WaitGroup
}

func newBackground(t *testing.T) *background { return &background{t: t} }

// run fails the test if work does. Should the test end first, closing c ends the work.
func (b *background) run(c *testredis.Client, work func() error) {
	done := make(chan struct{})
	b.t.Cleanup(func() {
		c.Close()
		<-done
	})
	b.tasks.Go(func() {
		defer close(done)
		if err := work(); err != nil {
			b.t.Error(err)
		}
	})
}

// exchange sends a request, and only then reads its reply.
func (b *background) exchange(c *testredis.Client, request, reply string) {
	b.run(c, func() error {
		if err := c.Conn.Write(request); err != nil {
			return err
		}
		return receive(c, reply)
	})
}

func (b *background) wait() { b.tasks.Wait() }

package differential

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/atomgate/atomgate/internal/testredis"
)

// errInterrupted marks the failures that a stall longer than upstream.timeout may cause.
var errInterrupted = errors.New("interrupted")

// reply is what a client expects, a line at a time.
type reply []token

// token is a line of the protocol and, if that opens a bulk string, the string.
type token struct{ line, body string }

func status(text string) reply { return reply{{line: "+" + text}} }

func integer(n int) reply { return reply{{line: ":" + strconv.Itoa(n)}} }

func bulk(text string) reply { return reply{{line: "$" + strconv.Itoa(len(text)), body: text}} }

func array(elements ...reply) reply { return aggregate("*", elements) }

func aggregate(kind string, elements []reply) reply {
	header := reply{{line: kind + strconv.Itoa(len(elements))}}
	return append(header, slices.Concat(elements...)...)
}

func (r reply) size() int {
	size := 0
	for _, t := range r {
		size += len(t.line) + len(t.body)
	}
	return size
}

// conn compares replies as they arrive. Under the race detector, copies of
// large values would take most of the test's time.
type conn struct {
	net.Conn
	in *bufio.Reader
}

func dial(addr string, greetings [][]string) (*conn, error) {
	first, err := testredis.Connect(addr)
	if err != nil {
		return nil, err
	}
	for _, args := range greetings {
		if _, err := ask(first, args...); err != nil {
			first.Close()
			return nil, err
		}
	}
	return &conn{Conn: first.NetConn(), in: bufio.NewReaderSize(first.NetConn(), 32<<10)}, nil
}

func (c *conn) close() { _ = c.Close() }

func (c *conn) send(commands ...[]string) error {
	if err := c.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	// A writer keeps its first error for Flush.
	out := bufio.NewWriterSize(c.Conn, 64<<10)
	for _, args := range commands {
		_, _ = fmt.Fprintf(out, "*%d\r\n", len(args))
		for _, arg := range args {
			_, _ = fmt.Fprintf(out, "$%d\r\n", len(arg))
			_, _ = out.WriteString(arg)
			_, _ = out.WriteString("\r\n")
		}
	}
	return classify(out.Flush())
}

func (c *conn) readLine() (string, error) {
	line, err := c.in.ReadString('\n')
	return strings.TrimSuffix(line, "\r\n"), classify(err)
}

func (c *conn) bePatient() error { return c.SetReadDeadline(time.Now().Add(patience)) }

// expect reads a reply up to its first difference from want.
func (c *conn) expect(want reply) error {
	if err := c.bePatient(); err != nil {
		return err
	}
	for _, t := range want {
		line, err := c.readLine()
		if err != nil {
			return err
		}
		if line != t.line {
			return mismatch(line, t.line)
		}
		if line[0] != '$' {
			continue
		}
		if err := c.expectBytes(t.body); err != nil {
			return err
		}
		if err := c.expectBytes("\r\n"); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) expectBytes(want string) error {
	for rest := want; rest != ""; {
		if _, err := c.in.Peek(1); err != nil {
			return classify(err)
		}
		// Neither call can fail on bytes that are buffered.
		got, _ := c.in.Peek(min(len(rest), c.in.Buffered()))
		if string(got) != rest[:len(got)] {
			return fmt.Errorf("a value of %d bytes differs within its last %d", len(want), len(rest))
		}
		_, _ = c.in.Discard(len(got))
		rest = rest[len(got):]
	}
	return nil
}

func mismatch(got, want string) error {
	isNil := got == "*-1" || got == "_"
	switch {
	case strings.HasPrefix(got, "-UNCERTAIN ") || strings.HasPrefix(got, "-UNAVAILABLE "):
		return fmt.Errorf("%w: %s", errInterrupted, got)
	case isNil && want[0] == '*':
		return fmt.Errorf("%w: nil, as from an EXEC whose WATCH lost its link", errInterrupted)
	default:
		return fmt.Errorf("got %.200q, want %q", got, want)
	}
}

// classify tells a closed connection, which is how a half-delivered reply ends, from a silent one.
func classify(err error) error {
	for _, closed := range []error{io.EOF, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, closed) {
			return fmt.Errorf("%w: %w", errInterrupted, err)
		}
	}
	return err
}

// inexcusable keeps the words of err, but not its claim to have been caused by a stall.
func inexcusable(what string, err error) error { return errors.New(what + ": " + err.Error()) }

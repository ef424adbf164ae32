package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/atomgate/atomgate/internal/resp"
)

// stream is a connection that measures replies and keeps none, so that a deep
// pipeline or a huge reply costs the load generator little.
type stream struct {
	conn net.Conn
	in   *bufio.Reader
}

// content is what replies held, however they were nested.
type content struct {
	integers int
	strings  int // bulk strings; a status such as OK is not counted
	bytes    int // of those strings
}

// dialStream connects until ctx ends.
func dialStream(ctx context.Context, addr string) (*stream, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &stream{conn: conn, in: bufio.NewReaderSize(conn, 64<<10)}, nil
}

func (s *stream) send(frames []byte) error {
	_, err := s.conn.Write(frames)
	return err
}

// exchange sends frames, and then is expect.
func (s *stream) exchange(frames []byte, replies int, want content) error {
	if err := s.send(frames); err != nil {
		return err
	}
	return s.expect(replies, want)
}

// expect reads replies, and fails on an error, a nil, or other content than want.
func (s *stream) expect(replies int, want content) error {
	var got content
	for owed := replies; owed > 0; owed-- {
		line, err := s.in.ReadSlice('\n')
		if err != nil {
			return fmt.Errorf("after %+v of %+v: %w", got, want, err)
		}
		size, isNumber := resp.ParseInt(bytes.TrimSpace(line[1:]))
		switch kind := line[0]; {
		case kind == '+':
		case !isNumber || size < 0 || kind == '-':
			return fmt.Errorf("after %+v of %+v, a reply is %.200q", got, want, line)
		case kind == ':':
			got.integers++
		case kind == '*':
			owed += int(size)
		default:
			if _, err := s.in.Discard(int(size) + len("\r\n")); err != nil {
				return fmt.Errorf("after %+v of %+v: %w", got, want, err)
			}
			got.strings++
			got.bytes += int(size)
		}
	}
	if got != want {
		return fmt.Errorf("the replies hold %+v, want %+v", got, want)
	}
	return nil
}

// expectOpening waits for as many bytes as want has, which must be those, and leaves them unread.
func (s *stream) expectOpening(want []byte) error {
	got, err := s.in.Peek(1)
	// An error may be shorter than want, and nothing follows it.
	if err == nil && got[0] == '-' {
		got, err = s.in.Peek(s.in.Buffered())
	} else if err == nil {
		got, err = s.in.Peek(len(want))
	}
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("a reply begins %.200q, want %.200q", got, want)
	}
	return err
}

// together runs work for each number below count at once, and returns the first
// error. That error ends the context of the others, which may be waiting for it.
func together(ctx context.Context, count int, work func(context.Context, int) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var workers sync.WaitGroup
	for i := range count {
		workers.Go(func() {
			if err := work(ctx, i); err != nil {
				cancel(err)
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

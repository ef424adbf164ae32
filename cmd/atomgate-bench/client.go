package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const replyTimeout = 10 * time.Second

// client runs commands that reply with an integer. Its socket blocks, because
// Go's poller would add a wake-up to every latency and so flatten the ratios.
type client struct {
	socket socket
	in     *bufio.Reader
}

type socket int

func dialBlocking(addr string) (*client, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	c := &client{socket: socket(fd), in: bufio.NewReader(socket(fd))}
	timeout := syscall.NsecToTimeval(replyTimeout.Nanoseconds())
	err = errors.Join(
		syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_NODELAY, 1),
		syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &timeout),
		syscall.Connect(fd, &syscall.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}))
	if err != nil {
		c.close()
		return nil, fmt.Errorf("connecting to %s: %w", addr, err)
	}
	return c, nil
}

func (s socket) Read(buf []byte) (int, error) {
	for {
		n, err := syscall.Read(int(s), buf)
		switch {
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EAGAIN):
			return 0, fmt.Errorf("no reply in %v", replyTimeout)
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func (c *client) send(frame []byte) error {
	n, err := syscall.Write(int(c.socket), frame)
	if err == nil && n < len(frame) {
		return io.ErrShortWrite
	}
	return err
}

func (c *client) call(frame []byte) (int64, error) {
	if err := c.send(frame); err != nil {
		return 0, err
	}
	return readInteger(c.in)
}

func (c *client) close() { _ = syscall.Close(int(c.socket)) }

func readInteger(in *bufio.Reader) (int64, error) {
	line, err := in.ReadString('\n')
	if err != nil {
		return 0, err
	}
	digits, ok := strings.CutPrefix(strings.TrimSpace(line), ":")
	if !ok {
		return 0, fmt.Errorf("got %q, want an integer", digits)
	}
	return strconv.ParseInt(digits, 10, 64)
}

func encode(args ...string) []byte {
	frame := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		frame = fmt.Appendf(frame, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return frame
}

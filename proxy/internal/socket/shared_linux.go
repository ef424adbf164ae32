package socket

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lastHandshakes is how long a listener that leaves waits for the handshakes that have begun.
const lastHandshakes = 5 * time.Millisecond

// dropSYN is a socket filter that passes every segment but one that asks for a connection.
var dropSYN = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 13},         // TCP's flags.
	{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: 2, Jf: 1}, // SYN.
	{Code: unix.BPF_RET | unix.BPF_K, K: 0},
	{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
}

// sharedListener has a port that other processes listen on too. Linux gives each a part of the
// connections, and resets those in the backlog of one that closes. So it empties that first.
type sharedListener struct {
	*net.TCPListener
	raw syscall.RawConn
}

func listenShared(addr string) (Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var err error
		failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		return errors.Join(failed, err)
	}}
	config.SetMultipathTCP(false) // Such a socket takes no filter.
	inner, err := config.Listen(context.Background(), "tcp", addr)
	if err != nil {
		return nil, err
	}
	l := &sharedListener{TCPListener: inner.(*net.TCPListener)}
	l.raw, err = l.SyscallConn()
	return l, err
}

// Leave keeps the backlog from growing. A client whose SYN is dropped sends it again, and reaches the successor.
func (l *sharedListener) Leave() {
	_ = l.raw.Control(func(fd uintptr) {
		filter := unix.SockFprog{Len: uint16(len(dropSYN)), Filter: &dropSYN[0]}
		// Without it, only a connection that comes in the instant of the close is lost.
		_ = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &filter)
	})
	_ = l.SetDeadline(time.Now().Add(lastHandshakes))
}

// Accept implements net.Listener.
func (l *sharedListener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.TCPListener.Accept()
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return accepted, err
		case l.hasBacklog():
			_ = l.SetDeadline(time.Now().Add(lastHandshakes))
		default:
			_ = l.Close()
		}
	}
}

func (l *sharedListener) hasBacklog() (has bool) {
	_ = l.raw.Control(func(fd uintptr) {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		has = ready > 0 || errors.Is(err, unix.EINTR)
	})
	return has
}

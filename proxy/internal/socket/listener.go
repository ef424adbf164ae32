package socket

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// Listener is a listening socket.
type Listener interface {
	net.Listener
	// Leave takes no more connections. Accept reports net.ErrClosed when it has given out the last.
	Leave()
}

// Listen listens at HOST:PORT or unix:PATH. With reusePort, a successor can listen on the same port meanwhile.
func Listen(addr string, reusePort bool) (Listener, error) {
	if reusePort {
		return listenShared(addr)
	}
	network := "tcp"
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, addr = "unix", path
		removeDeadSocket(path)
	}
	inner, err := net.Listen(network, addr)
	if err != nil {
		return nil, err
	}
	return soleListener{inner}, nil
}

type soleListener struct{ net.Listener }

func (l soleListener) Leave() { _ = l.Close() }

// removeDeadSocket clears what a killed sidecar left behind, and nothing else.
func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if live, err := net.Dial("unix", path); err == nil {
		_ = live.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

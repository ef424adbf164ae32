//go:build !linux || !(amd64 || arm64) || race

package socket

import (
	"errors"
	"syscall"
)

// Other systems have no stable raw calls, and the race detector does not see the memory that a raw call touches.

func receive(fd uintptr, p []byte, flags int) (int, syscall.Errno) {
	var n int
	var err error
	if flags == 0 {
		n, err = syscall.Read(int(fd), p)
	} else {
		n, _, err = syscall.Recvfrom(int(fd), p, flags)
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func send(fd uintptr, p []byte) (int, syscall.Errno) {
	n, err := syscall.Write(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

//go:build !linux || !(amd64 || arm64)

package socket

import (
	"errors"
	"syscall"
)

// These systems have no stable raw calls, so the ordinary ones do.

func receive(fd uintptr, p []byte, flags int) (int, syscall.Errno) {
	n, _, err := syscall.Recvfrom(int(fd), p, flags)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func send(fd uintptr, p []byte) (int, syscall.Errno) {
	n, err := syscall.Write(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

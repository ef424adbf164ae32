//go:build !linux

package socket

import "errors"

func listenShared(string) (Listener, error) { return nil, errors.New("reuse_port needs Linux") }

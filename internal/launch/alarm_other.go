//go:build !linux

package launch

import (
	"os"
	"time"
)

// alarm uses Go's timers, which are exact where the poller is kqueue.
type alarm struct{ closed chan struct{} }

func newAlarm() (*alarm, error) { return &alarm{make(chan struct{})}, nil }

// sleepUntil returns an error if Close cuts it short.
func (a *alarm) sleepUntil(due time.Time) error {
	select {
	case <-time.After(time.Until(due)):
		return nil
	case <-a.closed:
		return os.ErrClosed
	}
}

func (a *alarm) Close() error {
	close(a.closed)
	return nil
}

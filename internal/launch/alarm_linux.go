package launch

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm is a timerfd. Go's own timers sleep in epoll, which counts whole
// milliseconds, so they can double a delay of one.
type alarm struct{ file *os.File }

func newAlarm() (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return &alarm{os.NewFile(uintptr(fd), "alarm")}, nil
}

// sleepUntil returns an error if Close cuts it short.
func (a *alarm) sleepUntil(due time.Time) error {
	wait := time.Until(due)
	if wait <= 0 {
		return nil
	}
	raw, err := a.file.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) {
		setting := unix.ItimerSpec{Value: unix.NsecToTimespec(wait.Nanoseconds())}
		setErr = unix.TimerfdSettime(int(fd), 0, &setting, nil)
	})
	if err != nil {
		return err
	}
	if setErr != nil {
		return setErr
	}
	var expirations [8]byte
	_, err = a.file.Read(expirations[:])
	return err
}

func (a *alarm) Close() error { return a.file.Close() }

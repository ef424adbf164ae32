package link

import (
	"errors"
	"net"
	"os"
	"time"
)

const (
	// LongestTick bounds how long after upstream.timeout a silent link is noticed.
	LongestTick = 100 * time.Millisecond
	// A proxy on the way may take up to mostBuffered bytes at once, and pass them on unseen.
	// It is given one more upstream.timeout for each bytesPerTimeout of them.
	mostBuffered    = 16 << 20
	bytesPerTimeout = 1 << 20
)

// ErrResting is no failure: the link's Rests has ended the wait.
var ErrResting = errors.New("the link is at rest")

// Expect starts the timeout for a write of size bytes, on a link that awaits nothing else.
func (l *Link) Expect(size int) {
	l.expected.Store(int64(size))
	l.due.Store(l.written.Load() + int64(size))
}

// ExpectNext moves the timeout on to an earlier write, which ended when the link had written end bytes.
func (l *Link) ExpectNext(end int64) { l.due.Store(end) }

// Done notes that no reply is due.
func (l *Link) Done() {
	l.due.Store(0)
	l.lastUsed.Store(int64(time.Since(l.opened)))
}

// IdleFor returns the time since the last Done.
func (l *Link) IdleFor() time.Duration {
	return time.Since(l.opened) - time.Duration(l.lastUsed.Load())
}

// StartTimer makes reads time out, as they do on a new link.
func (l *Link) StartTimer() { _ = l.replies.SetReadDeadline(time.Now().Add(l.dialer.tick())) }

// StopTimer lets reads wait for ever, and at no cost.
func (l *Link) StopTimer() { _ = l.replies.SetReadDeadline(time.Time{}) }

// Tick has the link's reader ask Rests now. Any goroutine may call it while the timer runs.
func (l *Link) Tick() { _ = l.replies.SetReadDeadline(time.Unix(1, 0)) }

func (d *Dialer) tick() time.Duration { return min(d.Target.Timeout/8, LongestTick) }

// timedReader reads a link, and fails when that makes no progress for upstream.timeout. It counts
// ticks inside Read, so neither a long transfer nor time that the sidecar spends elsewhere counts.
type timedReader struct{ link *Link }

func (r timedReader) Read(p []byte) (int, error) {
	l := r.link
	var silence time.Duration
	var reached int64
	var lastTick time.Time
	for {
		n, err := l.replies.Read(p)
		if n > 0 {
			if l.pool != nil {
				l.pool.server.NoteReply()
			}
			return n, nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return 0, err
		}
		if l.dialer.Running.Err() != nil {
			l.Close()
			return 0, net.ErrClosed
		}
		l.StartTimer()
		silence += min(time.Since(lastTick), l.dialer.tick())
		lastTick = time.Now()
		due := l.due.Load()
		// Later writes are no progress: the kernel of a frozen Redis takes them too.
		if now := min(l.written.Load()-l.socket.Unsent(), due); due == 0 || now > reached {
			reached = now
			silence = 0
		}
		if due > 0 {
			l.nudge()
		}
		switch {
		case due == 0 && l.Rests != nil && l.Rests():
			return 0, ErrResting
		case silence >= l.timeout() && (l.Patient == nil || !l.Patient()):
			return 0, err
		}
	}
}

// nudge sends Valkey an empty line. After a write pause, version 9 leaves the rest of a long pipeline unread until more
// input comes, and on a shared link that would fail clients that never pipeline. The line is not counted as written.
func (l *Link) nudge() {
	if string(l.Hello.Field("server").Text()) != "valkey" || !l.takesEmptyLines() || !l.writing.TryLock() {
		return
	}
	defer l.writing.Unlock()
	if l.socket.Unsent() == 0 { // Otherwise the write might block.
		_, _ = l.conn.Write(emptyLine) // The next read finds the same error.
	}
}

// timeout is longer after a large request, for as long as the server answers its probes.
func (l *Link) timeout() time.Duration {
	timeout := l.dialer.Target.Timeout
	if l.pool == nil || l.pool.server.Usable() != nil {
		return timeout
	}
	return timeout * time.Duration(1+min(l.expected.Load(), mostBuffered)/bytesPerTimeout)
}

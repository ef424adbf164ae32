package memory

import (
	"sync/atomic"
	"time"
)

const (
	// A waiting account asks for room less and less often, so that a crowd of them leaves the CPU to the clients that can move.
	firstPause, longestPause = 20 * time.Millisecond, 500 * time.Millisecond
	// leftAfter is how long a wait lasts in any case: a client may close its side after its last command, and still expect it to run.
	leftAfter = 500 * time.Millisecond
)

// Account is what one client holds in one direction. A nil Account counts nothing and allows everything.
type Account struct {
	limiter *Limiter
	holder  Holder
	held    atomic.Int64
	blocked atomic.Int32
	closed  atomic.Bool

	// These are the limiter's notes, under its lock: what the account held and had moved when it last looked, and since when.
	size, progress int64
	stillSince     time.Time
}

// Held returns the bytes that are charged.
func (a *Account) Held() int64 { return a.held.Load() }

// Abandoned reports whether the account's client has left a wait that began at some time.
func (a *Account) Abandoned(began time.Time) bool {
	return a != nil && a.holder != nil && time.Since(began) >= leftAfter && a.holder.Left()
}

// Charge counts n bytes, whatever is left.
func (a *Account) Charge(n int) {
	if a != nil && n != 0 {
		a.held.Add(int64(n))
		a.limiter.used.Add(int64(n))
	}
}

// Release gives n bytes back.
func (a *Account) Release(n int) {
	if a == nil || n == 0 {
		return
	}
	a.Charge(-n)
	if a.limiter.overdraft.Load() == a && a.held.Load() <= Allowance {
		a.limiter.endOverdraft(a)
	}
}

// ReleaseAll releases all that is still held, once its owner has ended.
func (a *Account) ReleaseAll() {
	if a != nil {
		a.Release(int(a.held.Load()))
	}
}

// Ample reports whether there is memory to spend on what is only a convenience.
func (a *Account) Ample() bool { return a == nil || a.limiter.free(a) > a.limiter.room/2 }

// Fits reports whether the account may grow by n bytes now.
func (a *Account) Fits(n int) bool {
	return a == nil || int64(n)+(a.held.Load()+int64(n))/4 <= a.limiter.free(a)
}

// Demand is Fits for bytes that a client cannot do without. If they do not fit, stuck clients are dropped to make room.
func (a *Account) Demand(n int) bool {
	if a.Fits(n) {
		return true
	}
	a.limiter.relieve()
	return false
}

// Reserve waits for room or for the overdraft, and charges n bytes. It returns false if the client has left.
func (a *Account) Reserve(n int) bool {
	if a.Fits(n) {
		a.Charge(n)
		return true
	}
	return a.overdraw(n) || a.await(n)
}

// overdraw charges n bytes if the account has the overdraft.
func (a *Account) overdraw(n int) bool {
	l := a.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.overdraft.Load() != a {
		return false
	}
	a.Charge(n)
	return true
}

// await polls for room, since waiting is rare and a release must cost next to nothing.
func (a *Account) await(n int) bool {
	began := time.Now()
	for pause := firstPause; !a.closed.Load() && !a.Abandoned(began); pause = min(pause*3/2, longestPause) {
		select {
		case a.limiter.overdrawn <- struct{}{}:
			a.Charge(n)
			a.limiter.overdraft.Store(a)
			return true
		case <-time.After(pause):
		}
		if a.Demand(n) {
			a.Charge(n)
			return true
		}
	}
	return false
}

// Block marks a wait that only other clients can end, until Unblock. An account cannot keep the overdraft through one.
func (a *Account) Block() {
	if a != nil {
		a.blocked.Add(1)
	}
}

// Unblock undoes one Block.
func (a *Account) Unblock() {
	if a != nil {
		a.blocked.Add(-1)
	}
}

// Close ends every wait, and gives up the overdraft. What is held must still be released.
func (a *Account) Close() {
	if a == nil {
		return
	}
	a.closed.Store(true)
	l := a.limiter
	l.endOverdraft(a)
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.accounts, a)
}

func (a *Account) stuck(now time.Time) bool {
	if a.size <= Allowance {
		a.stillSince = time.Time{}
		return false
	}
	progress, waiting := a.holder.Progress()
	waiting = waiting || (a.blocked.Load() > 0 && a.limiter.overdraft.Load() == a)
	switch {
	case !waiting:
		a.stillSince = time.Time{}
		return false
	case progress != a.progress || a.stillSince.IsZero():
		a.progress = progress
		a.stillSince = now
	}
	return now.Sub(a.stillSince) >= StuckAfter
}

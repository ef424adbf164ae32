package memory

import (
	"sync/atomic"
	"time"
)

// longestPause bounds how late a waiting account notices free memory.
const longestPause = 32 * time.Millisecond

// Account is what one client holds in one direction. A nil Account counts nothing and allows everything.
type Account struct {
	limiter *Limiter
	holder  Holder
	held    atomic.Int64
	closed  atomic.Bool

	// These are the budget's notes, under its lock: what the account held and had moved when it last looked, and since when.
	size, progress int64
	stillSince     time.Time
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
	if overdraft := &a.limiter.overdraft; overdraft.Load() == a && a.held.Load() <= small {
		overdraft.CompareAndSwap(a, nil)
	}
}

// Ample reports whether there is memory to spend on what is only a convenience.
func (a *Account) Ample() bool { return a == nil || a.limiter.used.Load() < a.limiter.tight/2 }

// Tight reports whether large buffers have stopped growing.
func (a *Account) Tight() bool { return a != nil && a.limiter.used.Load() >= a.limiter.tight }

// Fits reports whether a large buffer may grow by n bytes now. If not, stuck clients are dropped to make room.
func (a *Account) Fits(n int) bool {
	if a.hasRoom(n) {
		return true
	}
	a.limiter.relieve()
	return false
}

func (a *Account) hasRoom(n int) bool {
	return a == nil || a.limiter.used.Load()+int64(n) <= a.limiter.tight
}

// Reserve waits until a large buffer may grow by n bytes, and charges them. It returns false after Close.
func (a *Account) Reserve(n int) bool {
	if !a.await(func() bool { return a.hasRoom(n) }, true) {
		return false
	}
	a.Charge(n)
	return true
}

// Admit waits until the budget allows more input, and charges n bytes for it. It returns false after Close.
func (a *Account) Admit(n int) bool {
	if a != nil && a.limiter.used.Load() >= a.limiter.full && !a.await(a.admissible, false) {
		return false
	}
	a.Charge(n)
	return true
}

func (a *Account) admissible() bool { return a.limiter.shared() < a.limiter.full }

// await polls, since waiting is rare and a release must cost next to nothing.
// A large buffer may take the overdraft from an account that is making little use of it.
func (a *Account) await(allowed func() bool, large bool) bool {
	for pause := time.Millisecond; !allowed(); pause = min(2*pause, longestPause) {
		if a.closed.Load() {
			return false
		}
		holder := a.limiter.overdraft.Load()
		available := holder == nil || holder == a || (large && holder.held.Load() < small)
		if available && a.limiter.overdraft.CompareAndSwap(holder, a) {
			break
		}
		a.limiter.relieve()
		time.Sleep(pause)
	}
	return true
}

// Close ends every wait, and gives up the overdraft. What is held must still be released.
func (a *Account) Close() {
	if a == nil {
		return
	}
	a.closed.Store(true)
	b := a.limiter
	b.overdraft.CompareAndSwap(a, nil)
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.accounts, a)
}

// ReleaseAll releases all that is still held, once its owner has ended.
func (a *Account) ReleaseAll() {
	if a != nil {
		a.Release(int(a.held.Load()))
	}
}

func (a *Account) stuck(now time.Time) bool {
	progress, waiting := a.holder.Progress()
	if !waiting || progress != a.progress || a.stillSince.IsZero() {
		a.progress = progress
		a.stillSince = now
	}
	return now.Sub(a.stillSince) >= StuckAfter
}

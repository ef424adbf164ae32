// Package memory is the one limit that every growing buffer charges.
//
// Buffers share five eighths of limits.memory; the rest is for connections and for garbage that awaits collection.
//
//   - A buffer of up to Allowance never waits, so a small request is always served.
//   - An account may grow only if a quarter of what it then holds stays free, so large holders leave room for smaller ones.
//   - One account at a time has the overdraft, and grows as it needs. What it holds is not counted against the others.
//   - While something lacks room, the clients that are stuck are dropped, the largest first.
//
// These rules cannot deadlock. Only a client's own goroutine waits, in Reserve, and each waiter can have the overdraft
// once its holder is done. That holder never waits for memory: Reserve grants it anything, and its replies go out in
// pieces that fit the allowance. So it waits for Redis, which ends as any call does; or for its client, a blocked command
// or a link that another client keeps, and then it is stuck and is dropped. Whatever else wants room does without, or gives up.
package memory

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Allowance is the size up to which a buffer is charged without asking. It has room for a request of 4 KiB, or its reply.
	Allowance = 16 << 10
	// StuckAfter is how long a client may make no progress before it can be dropped for what it holds.
	StuckAfter = 2 * time.Second
	// lookEvery spaces out the searches for stuck clients.
	lookEvery = 100 * time.Millisecond
)

// Holder is the client behind an Account. Its methods are called from any goroutine.
type Holder interface {
	// Progress returns a count that changes as the client moves bytes, and whether the memory waits for it to.
	Progress() (count int64, waiting bool)
	// Left reports whether the client has closed its connection.
	Left() bool
	// Evict closes the client.
	Evict()
}

// Limiter is the memory of one sidecar's buffers.
type Limiter struct {
	room int64
	used atomic.Int64
	// overdraft is the account that may pass the limit. overdrawn has an element while there is one.
	overdraft atomic.Pointer[Account]
	overdrawn chan struct{}

	mu       sync.Mutex
	accounts map[*Account]struct{}
	lastLook time.Time
}

// New returns the limiter of a process that may use limit bytes.
func New(limit int64) *Limiter {
	return &Limiter{room: limit / 8 * 5, overdrawn: make(chan struct{}, 1), accounts: map[*Account]struct{}{}}
}

// Used returns the bytes that buffers hold.
func (l *Limiter) Used() int64 { return l.used.Load() }

// Open returns a new account. One without a holder is never evicted, and must not Reserve.
func (l *Limiter) Open(holder Holder) *Account {
	a := &Account{limiter: l, holder: holder}
	if holder != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.accounts[a] = struct{}{}
	}
	return a
}

// free returns the room that is left for an account.
func (l *Limiter) free(a *Account) int64 {
	free := l.room - l.used.Load()
	if other := l.overdraft.Load(); other != nil && other != a {
		free += other.held.Load()
	}
	return free
}

func (l *Limiter) endOverdraft(a *Account) {
	if l.overdraft.CompareAndSwap(a, nil) {
		<-l.overdrawn
	}
}

// relieve frees the overdraft if its holder can do without, and drops clients that are stuck.
func (l *Limiter) relieve() {
	if !l.mu.TryLock() {
		return
	}
	var victims []*Account
	if now := time.Now(); now.Sub(l.lastLook) >= lookEvery {
		l.lastLook = now
		if holder := l.overdraft.Load(); holder != nil && holder.Fits(0) {
			l.endOverdraft(holder)
		}
		victims = l.chooseVictims(now)
	}
	l.mu.Unlock()
	for _, a := range victims {
		a.holder.Evict()
	}
}

// chooseVictims takes the largest stuck accounts until a sixteenth of the room is on its way back,
// and spares the smallest if they hold little even together. A stuck overdraft always goes.
func (l *Limiter) chooseVictims(now time.Time) (victims []*Account) {
	var stuck []*Account
	var spared, freed int64
	for a := range l.accounts {
		a.size = a.held.Load()
		if a.stuck(now) {
			stuck = append(stuck, a)
			spared += a.size
		}
	}
	slices.SortFunc(stuck, func(x, y *Account) int { return cmp.Compare(y.size, x.size) })
	for _, a := range stuck {
		helps := freed < l.room/16 && spared >= l.room/64
		if helps || a == l.overdraft.Load() {
			victims = append(victims, a)
			delete(l.accounts, a)
			freed += a.size
			spared -= a.size
		}
	}
	return victims
}

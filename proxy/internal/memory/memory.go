// Package memory is the one limit that every growing buffer charges.
//
// Buffers may take five eighths of the limit; the rest is for connections and for garbage that awaits
// collection. Large buffers stop growing before that, so that small requests are served meanwhile.
package memory

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// StuckAfter is how long a client may make no progress before it can be dropped for what it holds.
	StuckAfter = 2 * time.Second
	// lookEvery spaces out the searches for stuck clients.
	lookEvery = 100 * time.Millisecond
	// small is what an account may hold without keeping the overdraft.
	small = 128 << 10
)

// Holder is the client behind an Account. Its methods are called from any goroutine.
type Holder interface {
	// Progress returns a count that changes as the client moves bytes, and whether the memory waits for it to.
	Progress() (count int64, waiting bool)
	// Evict closes the client.
	Evict()
}

// Limiter is the memory of one sidecar's buffers.
type Limiter struct {
	// Past full, no more input is read. Past tight, no large buffer grows.
	full, tight int64
	used        atomic.Int64
	// overdraft is the one account that may pass the limits, so that one request can always finish.
	overdraft atomic.Pointer[Account]

	mu       sync.Mutex
	accounts map[*Account]struct{}
	lastLook time.Time
	// leaving have been dropped, and have yet to release what they hold.
	leaving []*Account
}

// New returns the limiter of a process that may use limit bytes.
func New(limit int64) *Limiter {
	full := limit / 8 * 5
	return &Limiter{full: full, tight: full / 4 * 3, accounts: map[*Account]struct{}{}}
}

// Used returns the bytes that buffers hold.
func (b *Limiter) Used() int64 { return b.used.Load() }

// shared is Used without the overdraft, which must not stop everyone else.
func (b *Limiter) shared() int64 {
	if a := b.overdraft.Load(); a != nil {
		return b.used.Load() - a.held.Load()
	}
	return b.used.Load()
}

// Open returns a new account. One without a holder is never evicted.
func (b *Limiter) Open(holder Holder) *Account {
	a := &Account{limiter: b, holder: holder}
	if holder != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.accounts[a] = struct{}{}
	}
	return a
}

// relieve drops stuck clients, the largest first, until a useful amount is on its way back.
func (b *Limiter) relieve() {
	if !b.mu.TryLock() {
		return
	}
	victims := b.chooseVictims(time.Now())
	b.mu.Unlock()
	for _, a := range victims {
		a.holder.Evict()
	}
}

func (b *Limiter) chooseVictims(now time.Time) (victims []*Account) {
	if now.Sub(b.lastLook) < lookEvery {
		return nil
	}
	b.lastLook = now
	victims = b.inTheWay(now)
	b.leaving = slices.DeleteFunc(b.leaving, func(a *Account) bool { return a.held.Load() == 0 })
	var freed int64
	for _, a := range b.leaving {
		freed += a.held.Load()
	}
	for i, a := range victims {
		if freed >= b.full/16 {
			return victims[:i]
		}
		freed += a.size
		delete(b.accounts, a)
		b.leaving = append(b.leaving, a)
	}
	return victims
}

// inTheWay returns the stuck accounts that are worth dropping, the largest first.
func (b *Limiter) inTheWay(now time.Time) (found []*Account) {
	var stuck []*Account
	var together int64
	for a := range b.accounts {
		a.size = a.held.Load()
		if a.size > 0 && a.stuck(now) {
			stuck = append(stuck, a)
			together += a.size
		}
	}
	slices.SortFunc(stuck, func(x, y *Account) int { return cmp.Compare(y.size, x.size) })
	// The smallest, which hold little even together, are dropped only when all input has stopped.
	least := b.full / 64
	if b.shared() >= b.full {
		least = 1
	}
	for _, a := range stuck {
		if together >= least || a == b.overdraft.Load() {
			found = append(found, a)
		}
		together -= a.size
	}
	return found
}

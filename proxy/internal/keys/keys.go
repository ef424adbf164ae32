// Package keys finds the hottest and the biggest keys among those that pass, in fixed memory.
package keys

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

const (
	// LeastBig is the size of a request or reply from which Big is worth calling.
	LeastBig = 8 << 10
	// A hot key's count halves in this time, and a big key is forgotten after that.
	halfLife, bigLife = time.Minute, time.Hour
	// Listed bounds a list.
	Listed      = 50
	maxKeyBytes = 256
)

// Key is one line of a list.
type Key struct {
	// Name is cut to 256 bytes. Command and Client are those of its latest sample, or of its biggest.
	Name, Command, Client string
	// Amount is a count of uses, or a size in bytes.
	Amount int64
}

// Sample is one use of a key.
type Sample struct {
	Key             []byte
	Command, Client string
	// Amount is how many uses it stands for, or its size.
	Amount int64
	At     time.Time
}

type slot struct {
	hash            uint64
	name            []byte
	command, client string
	amount          int64
	at              time.Time
}

func (s *slot) fill(hash uint64, from Sample) {
	name := append(s.name[:0], from.Key[:min(len(from.Key), maxKeyBytes)]...)
	*s = slot{hash, name, from.Command, from.Client, from.Amount, from.At}
}

// cool applies the half-lives that have passed.
func (s *slot) cool(now time.Time) {
	if halves := now.Sub(s.at) / halfLife; halves > 0 {
		s.amount >>= min(halves, 63)
		s.at = now
	}
}

// Watch holds both lists. The zero Watch is ready.
type Watch struct {
	mu  sync.Mutex
	hot [1024]slot
	big [Listed]slot
}

var seed = maphash.MakeSeed()

// Hot counts a use. The keys that share a slot cancel each other out, so one that has most of its uses keeps it, with a count that is never too high.
func (w *Watch) Hot(sample Sample) {
	hash := maphash.Bytes(seed, sample.Key)
	// A sample that would have to wait is not worth that.
	if !w.mu.TryLock() {
		return
	}
	defer w.mu.Unlock()
	s := &w.hot[hash%uint64(len(w.hot))]
	s.cool(sample.At)
	switch {
	case s.hash == hash:
		s.amount += sample.Amount
		s.command, s.client = sample.Command, sample.Client
	case s.amount >= sample.Amount:
		s.amount -= sample.Amount
	default:
		sample.Amount -= s.amount
		s.fill(hash, sample)
	}
}

// Big notes a size.
func (w *Watch) Big(sample Sample) {
	hash := maphash.Bytes(seed, sample.Key)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forgetOld(sample.At)
	least := &w.big[0]
	for i := range w.big {
		if s := &w.big[i]; s.hash == hash {
			least = s
			break
		} else if s.amount < least.amount {
			least = s
		}
	}
	if sample.Amount >= least.amount {
		least.fill(hash, sample)
	}
}

func (w *Watch) forgetOld(now time.Time) {
	oldest := now.Add(-bigLife)
	for i := range w.big {
		if w.big[i].at.Before(oldest) {
			w.big[i].amount = 0
		}
	}
}

// Hottest lists the keys that are used most.
func (w *Watch) Hottest(now time.Time) []Key {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.hot {
		w.hot[i].cool(now)
	}
	return list(w.hot[:])
}

// Biggest lists the keys of the largest requests and replies.
func (w *Watch) Biggest(now time.Time) []Key {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forgetOld(now)
	return list(w.big[:])
}

func list(slots []slot) (all []Key) {
	for _, s := range slots {
		if s.amount > 0 {
			all = append(all, Key{string(s.name), s.command, s.client, s.amount})
		}
	}
	slices.SortFunc(all, func(a, b Key) int { return cmp.Or(cmp.Compare(b.Amount, a.Amount), cmp.Compare(a.Name, b.Name)) })
	return all[:min(len(all), Listed)]
}

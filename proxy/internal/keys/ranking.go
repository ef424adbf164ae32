package keys

import (
	"strings"
	"sync"
	"time"
)

// halfLife is the time in which a count halves.
const halfLife = time.Minute

// Ranking finds what is counted most. The things that share a set cancel each other out once it
// is full, so one that has a large part of the set's uses stays, with a count that is never too high.
type Ranking struct{ sets [256]set }

type set struct {
	mu    sync.Mutex
	slots [4]slot
}

type slot struct {
	entry
	// client is the commonest name, so that a pool of connections counts as one, and use is the commonest under that name.
	client vote[string]
	use    vote[Use]
}

// vote finds the value that has more than half of the weight, if one has.
type vote[T comparable] struct {
	leader T
	lead   int64
}

// cast reports whether the value is now the leader.
func (v *vote[T]) cast(value T, weight int64) bool {
	switch {
	case v.leader == value:
		v.lead += weight
	case v.lead >= weight:
		v.lead -= weight
		return false
	default:
		*v = vote[T]{value, weight - v.lead}
	}
	return true
}

func (s *slot) credit(use Use, weight int64) {
	name, _, _ := strings.Cut(use.Client, " ")
	before := s.client.leader
	if !s.client.cast(name, weight) {
		return
	}
	if name != before {
		s.use = vote[Use]{}
	}
	s.use.cast(use, weight)
}

// cool applies the half-lives that have passed.
func (s *slot) cool(now time.Time) {
	if halves := now.Sub(s.at) / halfLife; halves > 0 {
		s.amount >>= halves
		s.client.lead >>= halves
		s.use.lead >>= halves
		s.at = now
	}
}

// Count adds a sample, unless it would have to wait: an estimate is not worth that.
func (r *Ranking) Count(sample Sample) {
	hash := sample.hash()
	if s := r.setOf(hash); s.mu.TryLock() {
		s.add(hash, &sample)
		s.mu.Unlock()
	}
}

func (r *Ranking) setOf(hash uint64) *set { return &r.sets[hash%uint64(len(r.sets))] }

func (s *set) add(hash uint64, sample *Sample) {
	least := &s.slots[0]
	for i := range s.slots {
		slot := &s.slots[i]
		slot.cool(sample.At)
		if slot.hash == hash {
			slot.amount += sample.Amount
			slot.credit(sample.Use, sample.Amount)
			return
		}
		if slot.amount < least.amount {
			least = slot
		}
	}
	cancelled := min(least.amount, sample.Amount)
	for i := range s.slots {
		s.slots[i].amount -= cancelled
	}
	if sample.Amount -= cancelled; sample.Amount > 0 {
		*least = slot{entry: least.entry}
		least.fill(hash, sample)
		least.credit(sample.Use, sample.Amount)
	}
}

// List has what is counted most, in order.
func (r *Ranking) List(now time.Time) []Key {
	var all []Key
	r.each(now, func(_ uint64, key Key) { all = append(all, key) })
	return top(all)
}

func (r *Ranking) each(now time.Time, visit func(hash uint64, key Key)) {
	for i := range r.sets {
		s := &r.sets[i]
		s.mu.Lock()
		for j := range s.slots {
			slot := &s.slots[j]
			if slot.cool(now); slot.amount > 0 {
				visit(slot.hash, slot.key(slot.use.leader))
			}
		}
		s.mu.Unlock()
	}
}

package keys

import (
	"sync"
	"time"
)

const (
	// LeastBig is the size of a request or reply from which Note is worth calling.
	LeastBig = 8 << 10
	bigLife  = time.Hour
)

// Sizes finds the keys of the largest requests and replies of the last hour.
type Sizes struct {
	mu    sync.Mutex
	sizes [Listed]size
}

type size struct {
	entry
	use Use
}

// Note adds a sample.
func (s *Sizes) Note(sample Sample) {
	hash := sample.hash()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetOld(sample.At)
	least := &s.sizes[0]
	for i := range s.sizes {
		if known := &s.sizes[i]; known.hash == hash {
			least = known
			break
		} else if known.amount < least.amount {
			least = known
		}
	}
	if sample.Amount >= least.amount {
		least.fill(hash, &sample)
		least.use = sample.Use
	}
}

func (s *Sizes) forgetOld(now time.Time) {
	oldest := now.Add(-bigLife)
	for i := range s.sizes {
		if s.sizes[i].at.Before(oldest) {
			s.sizes[i].amount = 0
		}
	}
}

// List has the biggest, in order.
func (s *Sizes) List(now time.Time) (all []Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetOld(now)
	for _, known := range s.sizes {
		if known.amount > 0 {
			all = append(all, known.key(known.use))
		}
	}
	return top(all)
}

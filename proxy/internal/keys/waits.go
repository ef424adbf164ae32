package keys

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Waits finds the holds that are waited for most. A wait starts to fade only once it is over, so a hold that is stuck stays listed.
type Waits struct {
	mu sync.Mutex
	// open has at most one hold for each connection.
	open  map[uint64]*Key
	ended Ranking
}

// Begin counts a wait. The sample's bytes must last until end is called.
func (w *Waits) Begin(sample Sample) (end func()) {
	hash := sample.hash()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == nil {
		w.open = map[uint64]*Key{}
	}
	if w.open[hash] == nil {
		var first entry
		first.fill(hash, &sample)
		w.open[hash] = new(first.key(sample.Use))
		w.open[hash].Since = sample.At
	}
	w.open[hash].Waiting++
	return func() { w.end(hash, sample) }
}

func (w *Waits) end(hash uint64, sample Sample) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sample.At = time.Now()
	w.ended.Count(sample)
	if w.open[hash].Waiting--; w.open[hash].Waiting == 0 {
		delete(w.open, hash)
	}
}

// List has first the holds that have most waiters now. Amount includes those.
func (w *Waits) List(now time.Time) []Key {
	w.mu.Lock()
	all := map[uint64]Key{}
	w.ended.each(now, func(hash uint64, key Key) { all[hash] = key })
	for hash, open := range w.open {
		key := *open
		key.Amount = all[hash].Amount + key.Waiting
		all[hash] = key
	}
	w.mu.Unlock()
	return top(slices.Collect(maps.Values(all)))
}

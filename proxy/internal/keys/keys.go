// Package keys finds, in fixed memory, the keys that are hottest and biggest, the subjects that are denied most, and the holds that are waited for most.
package keys

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"
)

const (
	// Listed bounds a list.
	Listed      = 50
	maxKeyBytes = 256
)

// Watch holds the lists. The zero Watch is ready.
type Watch struct {
	Hot, Denied Ranking
	Big         Sizes
	Waited      Waits
}

// Scope tells apart the things that have one name. It is zero for a key.
type Scope struct {
	// Of is a subject's quota, or the kind of a hold.
	Of string
	// Per is the word that the quota counts by, if any.
	Per    string
	Shadow bool
	// DB is the database of a hold.
	DB int
}

// Use is who sent what. Client is a name, if there is one, a space and an address.
type Use struct{ Command, Client string }

// Key is one line of a list.
type Key struct {
	// Name and Member, the value of Per, are cut to 256 bytes.
	Name, Member string
	Scope
	// Use is the commonest, or that of the biggest size.
	Use
	// Amount is a count, or a size in bytes.
	Amount int64
	// Waiting is how many wait for a hold now, and Since when there have been any.
	Waiting int64
	Since   time.Time
}

// Sample is one use of a key, a subject or a hold.
type Sample struct {
	Name, Member []byte
	Scope
	Use
	// Amount is how many uses it stands for, or its size.
	Amount int64
	At     time.Time
}

var seed = maphash.MakeSeed()

func (s *Sample) hash() uint64 {
	hash := maphash.Bytes(seed, s.Name)
	if s.Of != "" {
		hash += 3*maphash.Bytes(seed, s.Member) + 5*maphash.Comparable(seed, s.Scope)
	}
	return hash
}

// entry is what a list keeps of one thing. It reuses its buffers for the next.
type entry struct {
	hash         uint64
	name, member []byte
	scope        Scope
	amount       int64
	at           time.Time
}

func (e *entry) fill(hash uint64, from *Sample) {
	name := append(e.name[:0], from.Name[:min(len(from.Name), maxKeyBytes)]...)
	member := append(e.member[:0], from.Member[:min(len(from.Member), maxKeyBytes)]...)
	*e = entry{hash, name, member, from.Scope, from.Amount, from.At}
}

func (e *entry) key(by Use) Key {
	return Key{Name: string(e.name), Member: string(e.member), Scope: e.scope, Use: by, Amount: e.amount}
}

// top returns the head of a list, in order.
func top(all []Key) []Key {
	slices.SortFunc(all, func(a, b Key) int {
		return cmp.Or(cmp.Compare(b.Waiting, a.Waiting), cmp.Compare(b.Amount, a.Amount),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Of, b.Of), cmp.Compare(a.Member, b.Member))
	})
	return all[:min(len(all), Listed)]
}

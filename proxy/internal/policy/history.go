package policy

import (
	"hash/maphash"
	"sync/atomic"
	"time"
)

// A write counts as depending on a read this long after it: on the same connection, or on another of the same client.
const (
	soon       = 10 * time.Second
	soonInPool = time.Second
)

// found is what a read came to.
type found uint8

const (
	foundNothing found = iota
	foundNumber
	foundDocument
	foundText
	// foundAbsent is from EXISTS, and foundNew from an INCR that made its key.
	foundAbsent
	foundNew
	foundScore
	// foundToken is text in a key that may be a lock.
	foundToken
)

var seed = maphash.MakeSeed()

// hashOf is never 0.
func hashOf(key []byte) uint64 { return maphash.Bytes(seed, key) | 1<<63 }

func hashOfPart(key, part []byte) uint64 { return (hashOf(key)*31 + hashOf(part)) | 1<<63 }

// History is what the rules keep of one connection: its last few reads, and its transaction's span.
type History struct {
	reads [8]struct {
		hash  uint64
		at    int64
		found found
	}
	next uint8
	// pool is the same for the connections of one client.
	pool uint64
	span *span
}

// BelongTo says whose connection it is.
func (t *History) BelongTo(who string) { t.pool = maphash.String(seed, who) }

// sharedHistory is what all connections remember together, in fixed memory.
type sharedHistory struct {
	locks locks
	// reads each have a hash's upper half, a time in ticks, and what was found.
	reads [1 << 15]atomic.Uint64
}

const (
	tickShift, tickBits, foundBits = 24, 29, 3
	tickMask                       = 1<<tickBits - 1
)

func (s *sharedHistory) read(hash uint64) *atomic.Uint64 { return &s.reads[hash%uint64(len(s.reads))] }

func ticks(now time.Time) uint64 { return uint64(now.UnixNano()) >> tickShift & tickMask }

func (t *History) note(shared *sharedHistory, hash uint64, what found, now time.Time) {
	read := &t.reads[t.next%uint8(len(t.reads))]
	t.next++
	read.hash, read.at, read.found = hash, now.UnixNano(), what
	// Most text is a cache's, and its writers have not read it.
	if what != foundText {
		hash ^= t.pool
		shared.read(hash).Store(hash>>32<<32 | ticks(now)<<foundBits | uint64(what))
	}
}

// take returns what the latest read of a key found, and forgets the key unless that was nothing.
func (t *History) take(shared *sharedHistory, hash uint64, now time.Time) (what found, wasRead bool) {
	pooled := hash ^ t.pool
	slot := shared.read(pooled)
	if entry := slot.Load(); entry>>32 == pooled>>32 {
		wasRead = (ticks(now)-entry>>foundBits)&tickMask <= uint64(soonInPool)>>tickShift
		if wasRead {
			what = found(entry & (1<<foundBits - 1))
		}
		if what != foundNothing {
			slot.CompareAndSwap(entry, 0)
		}
	}
	for i := range t.reads {
		read := &t.reads[(int(t.next)+i)%len(t.reads)]
		if read.hash != hash || now.UnixNano()-read.at >= int64(soon) {
			continue
		}
		what, wasRead = read.found, true
		if what != foundNothing {
			read.hash = 0
		}
	}
	return what, wasRead
}

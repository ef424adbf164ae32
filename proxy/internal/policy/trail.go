package policy

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
)

// soon is how long after a GET a write of its key counts as depending on it.
const soon = 10 * time.Second

type found uint8

const (
	foundNothing found = iota
	foundNumber
	foundDocument
	foundText
)

// Trail is the last few GETs of one connection, for read_modify_write.
type Trail struct {
	reads [8]struct {
		key   uint64
		at    int64
		found found
	}
	next uint8
}

// handLocks remembers keys that were taken with SET NX and an expiry. A job may
// release its lock much later and on another connection, so all share it.
type handLocks struct {
	seed  maphash.Seed
	slots [4096]atomic.Uint64
}

func (h *handLocks) hash(key []byte) uint64 { return maphash.Bytes(h.seed, key) | 1<<63 }

func (h *handLocks) slot(hash uint64) *atomic.Uint64 { return &h.slots[hash%uint64(len(h.slots))] }

// Follows reports whether Saw wants the replies of such commands.
func (r *Rules) Follows(traits Traits) bool { return traits&(Gets|Sets) != 0 && r.readModifyWrite.on() }

// Saw notes the reply of a command that Follows accepts.
func (r *Rules) Saw(t *Trail, u *Use, reply resp.Raw, now time.Time) {
	if len(reply) == 0 || reply.IsError() {
		return
	}
	locks := &r.report.locks
	if u.Traits&Sets != 0 {
		if ifAbsent, expires := setOptions(u); ifAbsent && expires && !reply.IsNil() {
			// After a miss, it is a cache fill.
			hash := locks.hash(u.Args[1])
			if _, wasRead := t.take(hash, now); !wasRead {
				locks.slot(hash).Store(hash)
			}
		}
		return
	}
	read := &t.reads[t.next%uint8(len(t.reads))]
	t.next++
	read.key, read.at, read.found = locks.hash(u.Args[1]), now.UnixNano(), classify(reply)
}

func classify(reply resp.Raw) found {
	text := reply.Text()
	switch _, number := resp.ParseInt(text); {
	case reply.IsNil():
		return foundNothing
	case number:
		return foundNumber
	case len(text) > 0 && (text[0] == '{' || text[0] == '['):
		return foundDocument
	}
	return foundText
}

// take returns what the latest GET of a key found, and forgets the key unless that was nothing.
func (t *Trail) take(hash uint64, now time.Time) (what found, wasRead bool) {
	for i := range t.reads {
		read := &t.reads[(int(t.next)+i)%len(t.reads)]
		if read.key == hash && now.UnixNano()-read.at < int64(soon) {
			if what, wasRead = read.found, true; what != foundNothing {
				read.key = 0
			}
		}
	}
	return what, wasRead
}

// CheckTrail applies read_modify_write to a command that no WATCH protects.
func (r *Rules) CheckTrail(t *Trail, u *Use, now time.Time) {
	if u.Traits&(Sets|Deletes) == 0 || !r.readModifyWrite.on() {
		return
	}
	locks := &r.report.locks
	for _, key := range u.Keys.All {
		hash := locks.hash(key)
		what, _ := t.take(hash, now)
		var fix string
		switch {
		case u.Traits&Deletes != 0 && locks.slot(hash).CompareAndSwap(hash, 0):
			fix = "use LOCK.ACQUIRE " + idIn(key) + " token ttl and LOCK.RELEASE " + idIn(key) + " token"
		case what == foundNothing, u.Traits&Sets != 0 && conditional(u):
			continue
		case u.Traits&Deletes != 0:
			fix = "use LOCK.RELEASE " + idIn(key) + " token for a lock, or else GETDEL"
		case what == foundNumber:
			fix = "use TRYSPIN " + idIn(key) + " or QUOTA.TAKE for a limit, or COUNTER.INCR " + idIn(key) + " for a count"
		case what == foundDocument:
			fix = "use BOARD.ADD " + idIn(key) + " member score for a leaderboard, or else HSET, or WATCH and MULTI"
		default:
			fix = "use WATCH and MULTI, or a command that changes the value in place"
		}
		r.report.add(r.readModifyWrite, u, key, fix)
	}
}

// conditional reports whether a SET does nothing when another client got there first.
func conditional(u *Use) bool {
	ifAbsent, _ := setOptions(u)
	return ifAbsent || (u.Command == "SET" && slices.ContainsFunc(u.Args[3:], func(arg []byte) bool {
		return catalog.Is(arg, "IFEQ") || catalog.Is(arg, "IFDEQ")
	}))
}

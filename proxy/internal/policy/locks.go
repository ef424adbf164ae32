package policy

import (
	"bytes"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
)

// A key that lives longer, or holds more, is taken for data.
const (
	longestLock  = 6 * time.Hour
	longestToken = 128
)

// locks are the keys that SET NX made with an expiry, for as long as they are used like locks and not like data.
// A job may release its lock much later, and on another connection. A place has a key's hash, with its last bit for checked.
type locks [4096]atomic.Uint64

// checked marks a lock that has been read. Its holder does that once, just before it deletes it.
const checked = 1

func (l *locks) place(hash uint64) *atomic.Uint64 { return &l[hash>>1%uint64(len(l))] }

func (l *locks) take(hash uint64) { l.place(hash).Store(hash &^ checked) }

// forget returns what was known of a key, or 0.
func (l *locks) forget(hash uint64) (known uint64) {
	place := l.place(hash)
	known = place.Load()
	if known|checked == hash|checked && place.CompareAndSwap(known, 0) {
		return known
	}
	return 0
}

// read reports whether a key may still be a lock after a GET.
func (l *locks) read(hash uint64, value []byte) bool {
	known := l.forget(hash)
	if known == 0 || known&checked != 0 || !isToken(value) {
		return false
	}
	l.place(hash).Store(known | checked)
	return true
}

// release reports whether a DEL ends a lock. A read that the DEL does not follow was for the value.
func (l *locks) release(hash uint64, followsRead bool) bool {
	known := l.forget(hash)
	return known != 0 && (known&checked == 0 || followsRead)
}

// isToken tells a holder's name from a serialized value.
func isToken(text []byte) bool {
	serialized := func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '{' }
	return len(text) <= longestToken && !bytes.ContainsFunc(text, serialized)
}

// lifeOf returns the expiry among the options of a SET that Redis has accepted.
func lifeOf(options [][]byte, now time.Time) time.Duration {
	for i := 1; i < len(options); i++ {
		n, _ := resp.ParseInt(options[i])
		switch unit := options[i-1]; {
		case catalog.Is(unit, "EX"):
			return time.Unix(n, 0).Sub(time.Unix(0, 0))
		case catalog.Is(unit, "PX"):
			return time.UnixMilli(n).Sub(time.Unix(0, 0))
		case catalog.Is(unit, "EXAT"):
			return time.Unix(n, 0).Sub(now)
		case catalog.Is(unit, "PXAT"):
			return time.UnixMilli(n).Sub(now)
		}
	}
	return 0
}

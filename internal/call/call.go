// Package call describes one request to Redis as data, so that the package that
// decides what to ask needs no sockets and the package that asks needs no meanings.
package call

import (
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/scripts"
)

// Merge says how far a script call may be joined with others that wait beside it.
type Merge uint8

const (
	// Alone is for calls whose cost is large or unknown.
	Alone Merge = iota
	// Share lets the call run in one script call with others of its script.
	Share
	// Fold also lets identical calls be served by one step and one reply,
	// which each caller reads by its own Call.Nth.
	Fold
)

// Bulks is a run of encoded bulk strings.
type Bulks struct {
	Buf []byte
	N   int
}

// Add appends one string.
func (b *Bulks) Add(text []byte) { b.Buf, b.N = resp.AppendBulk(b.Buf, text), b.N+1 }

// AddString appends strings.
func (b *Bulks) AddString(texts ...string) {
	for _, text := range texts {
		b.Buf, b.N = resp.AppendBulk(b.Buf, text), b.N+1
	}
}

// AddInt appends numbers, as strings, which Lua can pass on without rounding.
func (b *Bulks) AddInt(numbers ...int64) {
	for _, n := range numbers {
		b.Buf, b.N = resp.AppendBulkInt(b.Buf, n), b.N+1
	}
}

// Join appends all of other.
func (b *Bulks) Join(other Bulks) { b.Buf, b.N = append(b.Buf, other.Buf...), b.N+other.N }

// Reset empties b and keeps its memory.
func (b *Bulks) Reset() { b.Buf, b.N = b.Buf[:0], 0 }

// Call is one request to Redis and, once it is done, its reply.
type Call struct {
	// Frame is an encoded command, or for a Transaction its Queued commands.
	// It is unused when Script is set.
	Frame       []byte
	Transaction bool
	Queued      int

	Script     *scripts.Script
	Keys, Args Bulks
	Merge      Merge

	// Key picks the node on a cluster. Without one, any node will do, or the one that Addr names.
	Key  []byte
	Addr string

	// ReadOnly calls may be sent again after a lost reply.
	ReadOnly bool
	// UserScript calls run a script that is not built in, whose errors prove nothing about what it did.
	UserScript bool
	// Timed calls are measured inside Redis.
	Timed bool

	// Reply is set if the Outcome is Answered, and Cause if it is not.
	Outcome Outcome
	Reply   resp.Raw
	Cause   string
	// Nth is this call's place among the identical calls that Reply answers.
	Nth int
	// Took is how long Redis spent on the Sharers calls that were sent as one,
	// of which the first Leads. Sharers is 0 if nothing was measured.
	Took    time.Duration
	Sharers int
	Leads   bool
}

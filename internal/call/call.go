// Package call describes one request to Redis as data, so that the package that
// decides what to ask needs no sockets and the package that asks needs no meanings.
package call

import (
	"bytes"
	"slices"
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
	// Frame is an encoded command, or the commands of a Transaction.
	// It is unused when Script is set.
	Frame []byte
	// Transaction is nil for any other call.
	Transaction *Transaction
	// Declared is the keys of a Frame that runs a client's script.
	Declared [][]byte

	Script     *scripts.Script
	Keys, Args Bulks
	// TailSize is the size of the last of Args, if the script takes "=" for it to mean that of the step before.
	TailSize int
	// Native, if set, may be sent in place of the Script.
	Native *Native

	// Key picks the node on a cluster. Without one, any node will do, or the one that Addr names.
	Key  []byte
	Addr string

	Merge Merge
	// ReadOnly calls may be sent again after a lost reply.
	ReadOnly bool
	// Repeatable reads get the same reply from the same data, so identical ones can share it.
	Repeatable bool
	// Pausable reads are held up by CLIENT PAUSE WRITE, as every Script is.
	Pausable bool
	// UserScript calls run a script that is not built in, whose errors prove nothing about what it did.
	UserScript     bool
	FlushesScripts bool
	// Ordinary calls are Redis's own commands, or transactions that have one.
	Ordinary bool
	// Caching calls come after a CLIENT CACHING.
	Caching bool
	// Timed calls are measured inside Redis.
	Timed bool
	// Unbounded calls may have a reply of any size.
	Unbounded bool
	// Verbatim calls have a reply that goes to the client as it is, so a large one need not be held whole.
	Verbatim bool

	// Reply is set if the Outcome is Answered, and Cause if it is not.
	Reply   resp.Raw
	Cause   string
	Outcome Outcome

	// Took is how long Redis spent on the Sharers calls that were sent as one, of which the first Leads.
	// Sharers is 0 if nothing was measured. A Doubtful time may include that of Redis's other clients.
	Leads, Doubtful bool
	Took            time.Duration
	Sharers         int
	// Ended is when Took ended, in microseconds since 1970 on the clock that measured it.
	Ended int64
	// Nth is this call's place among the identical calls that Reply answers.
	Nth int
}

// Transaction describes the commands of a call that runs between MULTI and EXEC.
type Transaction struct {
	Queued int
	// Carries lists the scripts whose text is among them.
	Carries []*scripts.Script
	// HasOwn is set if one is an own command.
	HasOwn bool
}

// OnlyOrdinary reports a call whose sender need not know of the sidecar.
func (c *Call) OnlyOrdinary() bool {
	return c.Ordinary && (c.Transaction == nil || !c.Transaction.HasOwn)
}

// Same reports whether two calls ask Redis the same.
func (c *Call) Same(other *Call) bool {
	return c.Script == other.Script && bytes.Equal(c.Frame, other.Frame) &&
		bytes.Equal(c.Keys.Buf, other.Keys.Buf) && bytes.Equal(c.Args.Buf, other.Args.Buf)
}

// CopyResult gives c the reply or the failure of another call, which stays the one that Leads.
func (c *Call) CopyResult(from *Call) {
	c.Reply, c.Cause, c.Outcome, c.Nth = from.Reply, from.Cause, from.Outcome, from.Nth
	c.Took, c.Sharers = from.Took, from.Sharers
}

// Clone returns a call of a Script that shares no bytes with c.
func (c *Call) Clone() *Call {
	clone := *c
	clone.Key = slices.Clone(c.Key)
	clone.Keys.Buf = slices.Clone(c.Keys.Buf)
	clone.Args.Buf = slices.Clone(c.Args.Buf)
	return &clone
}

package commands

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
)

// Wait is the rest of the plan of a command that waits for its turn or for replicas, or whose hold is to be renewed.
// It says how to try, look, give up and renew; Plan.Call is the try of a caller that does not queue.
type Wait struct {
	*Waiting
	Timeout  time.Duration
	Replicas int64
	// TTL is that of the hold, and Renewal how long it is to be kept fresh.
	TTL, Renewal time.Duration
	// Channel is where it is announced that another try is worth it.
	Channel string
	// Token is shared by a request and its resends.
	Token string
	// Lookout is set if there is a Timeout.
	Lookout Lookout
	// Reacquire is a try that succeeds only for a holder.
	Reacquire call.Call
	// Abandon gives up what Plan.Call won, if no resend has claimed it since.
	// It answers 1 if it did, 0 if the token holds nothing, and -1 if it still does.
	Abandon call.Call

	queue  []byte
	extend call.Call
	// idSuffix is what the script adds to a waiter's id.
	idSuffix string
}

// Waiting is what all waits of one command have in common.
type Waiting struct {
	// Noun names what is waited for, in errors.
	Noun string
	// Read reads the reply of a try.
	Read func(resp.Raw) Attempt
	// InMulti refuses the command inside a transaction.
	InMulti error
}

// Attempt is what one try came to.
type Attempt struct {
	// Won ends the wait. Wrote is set if that is for replicas to confirm.
	Won, Wrote bool
	// Partial is set if a waiter's reply has left out a long result, which Wait.Reacquire gives.
	Partial bool
	// Fence is 0 unless the try won a hold.
	Fence int64
	// Fresh is false when the token already had the hold.
	Fresh bool
	// Spare is how many more waiters could now win.
	Spare int64
	// Left is how long the other's hold lasts, negative if that is not known.
	Left time.Duration
	// Ticket is a waiter's place in Redis's queue. Dropped is set if it had lost that, and has it back.
	Ticket  int64
	Dropped bool
	// Due is how long the reply is to be held back, for units that have yet to refill.
	Due time.Duration
}

// ReadAttempt reads the reply of an acquiring call.
func ReadAttempt(reply resp.Raw) Attempt {
	_, fields := reply.Open()
	fence := fields.Next().Int()
	detail := fields.Next().Int()
	if fence > 0 {
		return Attempt{Won: true, Wrote: true, Fence: fence, Fresh: detail == 1, Spare: fields.Next().Int()}
	}
	return Attempt{Left: time.Duration(detail) * time.Millisecond, Ticket: fields.Next().Int(), Dropped: fields.Next().Int() == 1}
}

// Place is what lib/queue.lua is told of a waiter.
type Place struct {
	// ID is "<sidecar>:<number>". Of equal tickets, the lower is first.
	ID string
	// Ticket is 0 at the first try.
	Ticket int64
	// First is set if its sidecar has no earlier waiter.
	First bool
	Left  time.Duration
}

// From returns the try of a waiter that has or wants this place.
func (p Place) From(try call.Call) call.Call {
	var ticket, first string
	if p.Ticket != 0 {
		ticket = strconv.FormatInt(p.Ticket, 10)
	}
	if p.First {
		first = "1"
	}
	try.Args.Buf = slices.Clip(try.Args.Buf)
	try.Args.AddString(p.ID, ticket, first)
	try.Args.AddInt(units.Millis(max(p.Left, 0)))
	return try
}

// TryUnder returns the try of Plan.Call with the number of places that t declares, which a reload may have changed.
func (w *Wait) TryUnder(t *Table, try call.Call) call.Call {
	planned, present := w.Lookout.turns, w.Lookout.Under(t).turns
	if present != planned {
		// The number is the last argument.
		before := bytes.TrimSuffix(try.Args.Buf, resp.AppendBulkInt(nil, planned))
		try.Args.Buf = resp.AppendBulkInt(slices.Clip(before), present)
	}
	return try
}

// Leave returns the call that gives up a place. It outlives the plan.
func (w *Wait) Leave(id string) *call.Call {
	return &call.Call{Frame: resp.Command("ZREM", string(w.queue), id+w.idSuffix), Key: slices.Clone(w.queue)}
}

// Renew returns the call that keeps one hold fresh, and answers as lib/ending.lua does once that is over. It outlives the plan.
func (w *Wait) Renew(fence int64) *call.Call {
	renew := w.extend.Clone()
	renew.Args.AddInt(fence)
	return renew
}

// Lookout asks Redis, more cheaply than a try, whether a turn is free. It outlives its plan.
type Lookout struct {
	// Key picks the node.
	Key []byte
	// ByKey is set if no turn is free while Key exists. Otherwise Key has holders by their expiries.
	ByKey bool
	turns int64
	// semaphore is the name of one, or nil.
	semaphore []byte
}

// Under returns the lookout with the number of places that t declares, if it does.
func (l *Lookout) Under(t *Table) *Lookout {
	if l.semaphore == nil {
		return l
	}
	present := *l
	if declared := t.declaredMax(l.semaphore); declared >= 0 {
		present.turns = declared
	}
	return &present
}

// Ask returns the question, at this time of Redis's clock.
func (l *Lookout) Ask(now func(key []byte) time.Time) *call.Call {
	frame := resp.Command("EXISTS", string(l.Key))
	if !l.ByKey {
		frame = resp.Command("ZCOUNT", string(l.Key), "("+strconv.FormatInt(now(l.Key).UnixMilli(), 10), "+inf")
	}
	return &call.Call{Frame: frame, Key: l.Key, ReadOnly: true}
}

// Busy reports whether the answer says that no turn is free.
func (l *Lookout) Busy(asked *call.Call) bool { return !asked.Failed() && asked.Reply.Int() >= l.turns }

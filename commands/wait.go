package commands

import (
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

// Wait is the rest of the plan of a command that waits for its turn, for replicas, or both.
// It says how to try, try again and give up; Plan.Call is the try of the waiter whose turn it is.
type Wait struct {
	*Waiting
	Timeout  time.Duration
	Replicas int64
	// Channel is where it is announced that another try is worth it.
	Channel string
	// Token is shared by a request and its resends.
	Token string
	// Reacquire is the try of a waiter whose turn has not come: it succeeds only for a holder.
	Reacquire call.Call
	// Abandon gives up what Plan.Call won, if no resend has claimed it since.
	// It answers 1 if it did, 0 if the token holds nothing, and -1 if it still does.
	Abandon call.Call
}

// Waiting is what all waits of one family have in common.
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
	// Won ends the wait.
	Won bool
	// Fence is 0 unless the try won a hold.
	Fence int64
	// Fresh is false when the token already had the hold.
	Fresh bool
	// Left is how long the other's hold lasts, negative if that is not known.
	Left time.Duration
}

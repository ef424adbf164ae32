package call

import (
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

// Outcome is what became of a call.
type Outcome uint8

const (
	// Answered calls have Redis's Reply, which may be an error.
	Answered Outcome = iota
	// NotRun calls took no effect, and never will.
	NotRun
	// Unknown calls were sent, and may have run or may still run.
	Unknown
)

// Fail ends a call that has no reply.
func (c *Call) Fail(outcome Outcome, cause string) {
	c.Outcome = outcome
	c.Cause = cause
	c.Reply = nil
}

// Failed reports whether the caller is due an error, Redis's own included.
func (c *Call) Failed() bool { return c.Outcome != Answered || c.Reply.IsError() }

// Err words a failure for the client. It is nil unless the call Failed.
func (c *Call) Err() error {
	switch {
	case c.Outcome == NotRun:
		return errs.Unavailable(c.Cause)
	case c.Outcome == Unknown:
		return errs.Uncertain(c.Cause)
	case c.Reply.IsError():
		return errs.From(c.Reply)
	}
	return nil
}

// Outage is Err for a call that is OnlyOrdinary and has no reply, and nil for any other.
func (c *Call) Outage() error {
	if c.Outcome == Answered || !c.OnlyOrdinary() {
		return nil
	}
	return c.Err()
}

// Problem says why a call Failed, as a part of another error: without advice on resending.
func (c *Call) Problem() string {
	if c.Outcome == Answered {
		return string(c.Reply.Text())
	}
	return c.Cause
}

// WriteReply passes on Redis's reply, or the error that stands for it.
func (c *Call) WriteReply(w *resp.Writer) {
	if c.Outcome == Answered {
		w.Raw(c.Reply)
	} else {
		w.Error(c.Err())
	}
}

// Busy reports that Redis refused the call because a script has been running for long.
func (c *Call) Busy() bool { return string(c.Reply.Word()) == "BUSY" }

// ScriptMissing reports that Redis did not have the script.
func (c *Call) ScriptMissing() bool { return string(c.Reply.Word()) == "NOSCRIPT" }

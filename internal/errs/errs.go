// Package errs words the errors that clients get. Their first words are part
// of the public interface.
package errs

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
)

// Errors in Redis's own wording, which client libraries match on.
var (
	ErrNoAuth      = reply("NOAUTH Authentication required.")
	ErrNoAuthHello = reply("NOAUTH HELLO must be called with the client already authenticated, or as HELLO <proto> AUTH <user> <pass>")
	ErrWrongPass   = reply("WRONGPASS invalid username-password pair or user is disabled.")
	ErrNoProto     = reply("NOPROTO unsupported protocol version")
	ErrSyntax      = Bad("syntax error")
	ErrNotInt      = Bad("value is not an integer or out of range")
	ErrClusterDown = reply("CLUSTERDOWN The cluster is down")
	ErrUnblocked   = reply("UNBLOCKED client unblocked via CLIENT UNBLOCK")
	ErrExecAbort   = reply("EXECABORT Transaction discarded because of previous errors.")
)

func reply(text string) error { return errors.New(text) }

// From passes on an error reply of Redis.
func From(r resp.Raw) error { return reply(string(r.Text())) }

// Bad refuses input that is wrong.
func Bad(cause string) error { return reply("ERR " + cause) }

// Limitation is a refusal that Redis would not have made. An audit reports each.
type Limitation struct {
	error
	// Remedy is shared through Redis, so it holds nothing that the client sent.
	Remedy string
}

// Unwrap returns the refusal as the client gets it.
func (l *Limitation) Unwrap() error { return l.error }

// Limited marks a refusal as a Limitation.
func Limited(refusal error, remedy string) error { return &Limitation{refusal, remedy} }

// Unsupported refuses what Redis would have run.
func Unsupported(cause, remedy string) error { return Limited(Bad(cause), remedy) }

// Arity refuses a command with too few or too many arguments.
func Arity(command string) error {
	return Bad("wrong number of arguments for '" + strings.ToLower(command) + "' command")
}

// UnknownCommand follows Redis 7, with the arguments it is given.
func UnknownCommand(args [][]byte) error {
	var shown strings.Builder
	for _, arg := range args[1:] {
		if shown.Len() >= shownBytes {
			break
		}
		shown.WriteString("'" + cut(arg, shownBytes-shown.Len()) + "' ")
	}
	return Bad("unknown command '" + cut(args[0], shownBytes) + "', with args beginning with: " + shown.String())
}

// UnknownSubcommand follows Redis 7.
func UnknownSubcommand(command string, sub []byte) error {
	return Bad("unknown subcommand '" + cut(sub, shownBytes) + "'. Try " + strings.ToUpper(command) + " HELP.")
}

// ExecAbort reports a transaction that did not run, and why.
func ExecAbort(cause string) error {
	return reply("EXECABORT Transaction discarded because of: " + cause)
}

// NoPerm refuses what a user may not do.
func NoPerm(user, what string) error {
	return reply("NOPERM User " + user + " has no permissions to " + what)
}

// Policy refuses what a rule forbids.
func Policy(rule, cause, fix string) error {
	return reply("POLICY " + rule + ": " + cause + "; " + fix)
}

// CrossSlot names two keys that a cluster would keep apart, and says what to do.
func CrossSlot(a, b []byte, fix string) error {
	return fmt.Errorf("CROSSSLOT cross_slot: keys %s and %s are in different slots; %s", Quote(a), Quote(b), fix)
}

// CrossSlotFix shows two keys under one hash tag.
func CrossSlotFix(a, b []byte) string {
	bare := strings.NewReplacer("{", "", "}", "").Replace
	tag, fixedA := "{"+string(keyslot.Tag(a))+"}", string(a)
	if len(keyslot.Tag(a)) == len(a) {
		tag = "{" + cmp.Or(bare(fixedA), "tag") + "}"
		fixedA = tag
	}
	return "give them one hash tag, as in " + Quote(fixedA) + " and " + Quote(tag+":"+bare(string(b)))
}

// Budget refuses a quarantined script.
func Budget(script string, left time.Duration) error {
	return fmt.Errorf("BUDGET script %s overran its time budget too often and is quarantined for another %s",
		script, max(left.Round(time.Millisecond), time.Millisecond))
}

// Outage is the error of a command that Redis did not answer.
type Outage struct {
	MayHaveRun bool
	cause      string
}

func (o *Outage) Error() string {
	if o.MayHaveRun {
		return "UNCERTAIN " + o.cause + "; the command may have taken effect, so resend it only with the same ID or token"
	}
	return "UNAVAILABLE " + o.cause + "; the command did not take effect and is safe to resend"
}

// Cause is the error without its word and its advice.
func (o *Outage) Cause() string { return o.cause }

// Unavailable reports a call that surely took no effect.
func Unavailable(cause string) error { return &Outage{cause: cause} }

// Uncertain reports a write that may have taken effect.
func Uncertain(cause string) error { return &Outage{MayHaveRun: true, cause: cause} }

const shownBytes = 128

func cut[T resp.Bytes](text T, limit int) string { return string(text[:min(len(text), limit)]) }

// Quote shows a client's bytes as short, printable text in quotes.
func Quote[T resp.Bytes](text T) string {
	return "'" + Printable(text) + "'"
}

// Printable shows a client's bytes as short text, with control bytes escaped.
func Printable[T resp.Bytes](text T) string {
	shown := cut(text, shownBytes)
	if strings.ContainsFunc(shown, mayNeedEscape) {
		quoted := strconv.Quote(shown)
		shown = strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
	}
	if len(text) > shownBytes {
		shown += "..."
	}
	return shown
}

func mayNeedEscape(r rune) bool { return r < ' ' || r > '~' || r == '\\' }

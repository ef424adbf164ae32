package call

import (
	"bytes"
	"regexp"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/scripts"
)

// Step is one run of a script's operation: for Times identical calls, of which Call is the first.
type Step struct {
	Call  *Call
	Times int
}

// Encoder writes script calls in the form that scripts/lib/serve.lua reads. The zero Encoder is ready.
type Encoder struct{ args Bulks }

// ScriptOf returns the script that runs the steps.
func ScriptOf(steps []Step) *scripts.Script {
	if len(steps) == 1 && steps[0].Times == 1 {
		return steps[0].Call.ScriptAlone()
	}
	return steps[0].Call.Script
}

// ScriptAlone returns the script that runs c when it shares its command with no other, or nil for a Frame.
func (c *Call) ScriptAlone() *scripts.Script {
	if c.Script != nil && c.Script.Alone() != nil {
		return c.Script.Alone()
	}
	return c.Script
}

// Append encodes steps of one script as one command. With body it carries the
// script's text, and so cannot be answered NOSCRIPT.
func (e *Encoder) Append(dst []byte, steps []Step, body bool) []byte {
	script := ScriptOf(steps)
	args := steps[0].Call.Args
	if script == steps[0].Call.Script {
		args = e.runs(steps)
	}
	keys := 0
	for _, step := range steps {
		keys += step.Call.Keys.N
	}
	dst = resp.AppendHeader(dst, '*', int64(3+keys+args.N))
	if body {
		dst = resp.AppendBulk(resp.AppendBulk(dst, "EVAL"), script.Body())
	} else {
		dst = resp.AppendBulk(resp.AppendBulk(dst, "EVALSHA"), script.SHA())
	}
	dst = resp.AppendBulkInt(dst, int64(keys))
	for _, step := range steps {
		dst = append(dst, step.Call.Keys.Buf...)
	}
	return append(dst, args.Buf...)
}

// runs gives the arguments once for each run of steps that have the same, and else a header once for each run of one shape.
func (e *Encoder) runs(steps []Step) Bulks {
	e.args.Reset()
	for len(steps) > 0 {
		first := steps[0]
		run, count, carried := sharingRun(steps), first.Call.Args.N, 1
		if run == 1 && count > 0 {
			run = ownRun(steps)
			count, carried = -count, run
		}
		e.args.AddInt(int64(run), int64(first.Times), int64(first.Call.Keys.N), int64(count))
		e.args.Join(first.Call.Args)
		for i := 1; i < carried; i++ {
			e.addOwn(steps[i].Call, steps[i-1].Call)
		}
		steps = steps[run:]
	}
	return e.args
}

func (e *Encoder) addOwn(c, before *Call) {
	saved := c.Saves(before)
	if saved == 0 {
		e.args.Join(c.Args)
		return
	}
	e.args.Join(Bulks{Buf: c.Args.Buf[:len(c.Args.Buf)-saved], N: c.Args.N - 1})
	e.args.AddString("=")
}

// Saves returns c's TailSize if the call before it has the same tail, or else 0.
func (c *Call) Saves(before *Call) int {
	if c.TailSize == before.TailSize && bytes.HasSuffix(before.Args.Buf, c.Args.Buf[len(c.Args.Buf)-c.TailSize:]) {
		return c.TailSize
	}
	return 0
}

func sharingRun(steps []Step) (run int) {
	for run = 1; run < len(steps) && steps[run].repeats(steps[0]); {
		run++
	}
	return run
}

// ownRun ends before two steps that could share.
func ownRun(steps []Step) (run int) {
	for run = 1; run < len(steps) && steps[run].hasShapeOf(steps[0]); run++ {
		if run+1 < len(steps) && steps[run+1].repeats(steps[run]) {
			break
		}
	}
	return run
}

func (s Step) hasShapeOf(other Step) bool {
	return s.Times == other.Times && s.Call.Keys.N == other.Call.Keys.N && s.Call.Args.N == other.Call.Args.N
}

func (s Step) repeats(other Step) bool {
	return s.hasShapeOf(other) && bytes.Equal(s.Call.Args.Buf, other.Call.Args.Buf)
}

// AppendQueued encodes c as a command of a transaction, where an
// earlier one may already have carried the script's body. Read its reply with Unwrap.
func (c *Call) AppendQueued(dst []byte, body bool) []byte {
	if c.Script == nil {
		return append(dst, c.Frame...)
	}
	var encoder Encoder
	return encoder.Append(dst, []Step{{c, 1}}, body)
}

// Unwrap returns c's own reply from that of the command which AppendQueued made.
func (c *Call) Unwrap(reply resp.Raw) resp.Raw {
	if c.Script == nil {
		return reply
	}
	if n, steps := reply.Open(); n == 1 && c.Script.Alone() == nil {
		reply = steps.Next()
	}
	return PlainError(reply)
}

// Each server version dresses a script's error differently.
var (
	luaPrefix = regexp.MustCompile(`^(?:(?:ERR )?(?:@?user_script|<string>)?: ?\d+: ?-?)+`)
	luaSuffix = regexp.MustCompile(`(?: script: [0-9a-f]{40},.*| ?stack traceback:.*)$`)
	// A team's script has passed a check of its syntax, so this can only be its line of flags.
	noFlags   = regexp.MustCompile(`^(?:ERR )?Error compiling script.*near '#'`)
	errorWord = regexp.MustCompile(`^[A-Z]{2,}(?: |$)`)
)

// PlainError strips Lua's position text from an error, so that Redis's first
// word comes first. Other replies are returned as they are.
func PlainError(reply resp.Raw) resp.Raw {
	if !reply.IsError() {
		return reply
	}
	dressed := reply.Text()
	text := luaSuffix.ReplaceAll(luaPrefix.ReplaceAll(dressed, nil), nil)
	switch {
	case noFlags.Match(dressed):
		return resp.Error("ERR this command's script starts with #!lua, and its flags need Redis 7 or later; nothing was run")
	case len(text) == len(dressed):
		return reply
	case errorWord.Match(text):
		return resp.Error(string(text))
	}
	return resp.Error("ERR " + string(text))
}

package metrics

import (
	"bytes"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

// causes are the first words of errors that are told apart. Any other counts as the last, since a script can make up its own.
var causes = [...]string{
	"UNAVAILABLE", "UNCERTAIN", "OOM", "READONLY", "MISCONF", "NOREPLICAS", "BUSY", "LOADING", "CLUSTERDOWN", "MASTERDOWN",
	"POLICY", "CROSSSLOT", "BUDGET", "NOAUTH", "WRONGPASS", "NOPERM", "WRONGTYPE", "NOSCRIPT", "ERR",
}

// wrapped are the refusals of Redis that a script or a transaction may report under a word of its own.
var wrapped = []string{"OOM command not allowed", "READONLY You can't", "MISCONF ", "NOREPLICAS "}

// marks tell a real fault from a script's own error that starts with the same everyday word, as in "BUSY that seat is taken".
var marks = map[string]string{"UNAVAILABLE": outageAdvice, "UNCERTAIN": outageAdvice, "BUSY": " is busy running ", "LOADING": " is loading the dataset"}

// outageAdvice starts the second half of every errs.Outage.
const outageAdvice = "; the command "

// Failures keeps count of error replies by their cause.
type Failures [len(causes)]struct {
	count atomic.Uint64
	// at is in nanoseconds since 1970.
	at     atomic.Int64
	latest atomic.Pointer[example]
}

type example struct{ command, text string }

// Failure is the latest error of one cause.
type Failure struct {
	Cause, Command string
	// Text is kept only of UNAVAILABLE and UNCERTAIN. Other errors may repeat what the client sent.
	Text string
	At   time.Time
}

func causeOf(reply resp.Raw) int {
	word := reply.Word()
	if string(word) == "ERR" || string(word) == "EXECABORT" {
		for _, phrase := range wrapped {
			if at := bytes.Index(reply, []byte(phrase)); at >= 0 {
				word, _, _ = bytes.Cut(reply[at:], []byte(" "))
			}
		}
	}
	if at := slices.Index(causes[:], string(word)); at >= 0 && bytes.Contains(reply, []byte(marks[causes[at]])) {
		return at
	}
	return len(causes) - 1
}

// Note records an error reply.
func (f *Failures) Note(command string, reply resp.Raw) {
	at := causeOf(reply)
	cause, now := &f[at], time.Now().UnixNano()
	// One example a second keeps a flood of errors cheap.
	if cause.at.Swap(now)/1e9 != now/1e9 {
		latest := &example{command: command}
		if marks[causes[at]] == outageAdvice {
			text, _, _ := bytes.Cut(reply.Text(), []byte(outageAdvice))
			_, text, _ = bytes.Cut(text, []byte(" "))
			latest.text = errs.Printable(text)
		}
		cause.latest.Store(latest)
	}
	cause.count.Add(1)
}

// Latest lists the causes that there have been, the gravest first.
func (f *Failures) Latest() (all []Failure) {
	for i := range f {
		if latest := f[i].latest.Load(); latest != nil {
			all = append(all, Failure{causes[i], latest.command, latest.text, time.Unix(0, f[i].at.Load())})
		}
	}
	return all
}

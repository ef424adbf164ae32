package commands_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testredis"
)

// A transcript has one exchange a line: "COMMAND arguments => reply".
//
// Everywhere, $ is an id of this run's own. An argument may be a quoted Go
// string; x*257 is 257 x's, and #1001 is 1001 arguments, the numbers from 1.
// The reply is written as testredis.Reply prints it, where ... is any text, ~1h
// is milliseconds that have been counting down from 1h, and <name> is a positive
// number that is the same wherever the name appears.
type transcript struct {
	id    string
	do    func(args ...string) testredis.Reply
	bound map[string]string
}

var (
	argPattern  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)
	holePattern = regexp.MustCompile(`\.\.\.|~\d+[hms]|<[a-z]+>`)
)

func play(t *testing.T, do func(args ...string) testredis.Reply, lines string) {
	t.Helper()
	tr := transcript{id: freshID(), do: do, bound: map[string]string{}}
	for line := range strings.Lines(strings.ReplaceAll(lines, "$", tr.id)) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		command, want, _ := strings.Cut(line, " => ")
		if got := tr.do(parseArgs(t, command)...).String(); !tr.matches(got, want) {
			t.Fatalf("%s\n got %.600s\nwant %s", command, got, want)
		}
	}
}

func parseArgs(t *testing.T, command string) (args []string) {
	for _, arg := range argPattern.FindAllString(command, -1) {
		if text, err := strconv.Unquote(arg); arg[0] == '"' {
			testredis.Must(t, err)
			args = append(args, text)
		} else if n, err := strconv.Atoi(strings.TrimPrefix(arg, "x*")); err == nil && arg[0] == 'x' {
			args = append(args, strings.Repeat("x", n))
		} else if n, err := strconv.Atoi(arg[1:]); err == nil && arg[0] == '#' {
			for i := range n {
				args = append(args, strconv.Itoa(i+1))
			}
		} else {
			args = append(args, arg)
		}
	}
	return args
}

func (tr transcript) matches(got, want string) bool {
	holes, literals := holePattern.FindAllString(want, -1), holePattern.Split(want, -1)
	pattern := "^" + regexp.QuoteMeta(literals[0])
	for i, hole := range holes {
		if hole == "..." {
			pattern += "(.*)"
		} else {
			pattern += `([1-9]\d*)`
		}
		pattern += regexp.QuoteMeta(literals[i+1])
	}
	found := regexp.MustCompile(pattern + "$").FindStringSubmatch(got)
	if found == nil {
		return false
	}
	for i, hole := range holes {
		switch text := found[i+1]; hole[0] {
		case '~':
			full, _ := time.ParseDuration(hole[1:])
			left, _ := time.ParseDuration(text + "ms")
			// A wait is one millisecond longer than the time left.
			if left > full+time.Millisecond || left < full-2*time.Minute {
				return false
			}
		case '<':
			if before, seen := tr.bound[hole]; seen && before != text {
				return false
			}
			tr.bound[hole] = text
		}
	}
	return true
}

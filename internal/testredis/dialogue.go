package testredis

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Play runs a dialogue through do, and ends the test at the first wrong reply.
// A dialogue has one exchange a line: "COMMAND arguments => reply".
//
// An argument may be a quoted Go string; x*257 is 257 x's, and #1001 is 1001
// arguments, the numbers from 1. The reply is written as Reply prints it, where
// ... is any text, ~1h is milliseconds that have been counting down from 1h, and
// <name> is a positive number that is the same wherever the name appears.
func Play(t testing.TB, do func(args ...string) Reply, dialogue string) {
	t.Helper()
	play(t, dialogue, func(words []string, reads bool) Reply {
		t.Helper()
		if !reads {
			t.Fatalf("%.80q has no reply to expect", words)
		}
		return do(words...)
	})
}

// Play runs a dialogue on this connection.
func (c *Client) Play(dialogue string) {
	c.t.Helper()
	Play(c.t, c.Do, dialogue)
}

// PlayClients is Play for several connections to addr, which it closes at the end.
// In "a COMMAND => reply" the client a sends and reads, and either half may be left out.
func PlayClients(t testing.TB, addr, dialogue string) {
	t.Helper()
	clients := map[string]*Client{}
	play(t, dialogue, func(words []string, reads bool) Reply {
		t.Helper()
		name, command := words[0], words[1:]
		if clients[name] == nil {
			clients[name] = Dial(t, addr)
		}
		if len(command) > 0 {
			clients[name].Send(command...)
		}
		if !reads {
			return Reply{}
		}
		return clients[name].Read()
	})
	for _, c := range clients {
		c.Close()
	}
}

func play(t testing.TB, dialogue string, exchange func(words []string, reads bool) Reply) {
	t.Helper()
	bound := bindings{}
	for line := range strings.Lines(dialogue) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		command, want, reads := strings.Cut(line, " => ")
		got := exchange(splitWords(t, command), reads).String()
		if reads && !bound.match(got, want) {
			t.Fatalf("%s\n got %.600s\nwant %s", command, got, want)
		}
	}
}

var (
	wordPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)
	holePattern = regexp.MustCompile(`\.\.\.|~\d+[hms]|<[a-z]+>`)
)

func splitWords(t testing.TB, command string) (words []string) {
	t.Helper()
	for _, word := range wordPattern.FindAllString(command, -1) {
		if word[0] == '"' {
			text, err := strconv.Unquote(word)
			Must(t, err)
			words = append(words, text)
		} else if n, ok := countAfter(word, "x*"); ok {
			words = append(words, strings.Repeat("x", n))
		} else if n, ok := countAfter(word, "#"); ok {
			for i := range n {
				words = append(words, strconv.Itoa(i+1))
			}
		} else {
			words = append(words, word)
		}
	}
	return words
}

func countAfter(word, prefix string) (n int, ok bool) {
	digits, found := strings.CutPrefix(word, prefix)
	n, err := strconv.Atoi(digits)
	return n, found && err == nil
}

// bindings holds the number that each <name> of a dialogue stands for.
type bindings map[string]string

func (b bindings) match(got, want string) bool {
	if !strings.ContainsAny(want, "~<") { // A pattern is slow to compile.
		return matches(got, want)
	}
	holes, literals := holePattern.FindAllString(want, -1), holePattern.Split(want, -1)
	pattern := "(?s)^" + regexp.QuoteMeta(literals[0])
	for i, hole := range holes {
		switch hole[0] {
		case '.':
			pattern += "(.*)"
		case '~':
			pattern += `([1-9]\d*)`
		case '<': // Redis's own words may look like a name, as in "AUTH <password>".
			pattern += `([1-9]\d*|` + hole + ")"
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
			if before, seen := b[hole]; seen && before != text {
				return false
			}
			b[hole] = text
		}
	}
	return true
}

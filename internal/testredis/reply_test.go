package testredis

import (
	"bufio"
	"strings"
	"testing"
)

func parse(raw string) (Reply, error) { return readReply(bufio.NewReader(strings.NewReader(raw))) }

func TestReplyKeepsItsBytesAndPrintsCompactly(t *testing.T) {
	for raw, want := range map[string]string{
		"+OK\r\n":                            "OK",
		"-ERR no\r\n":                        "-ERR no",
		"!6\r\nERR no\r\n":                   "-ERR no",
		":-1\r\n":                            "-1",
		"$4\r\na\r\nb\r\n":                   `"a\r\nb"`,
		"$0\r\n\r\n":                         `""`,
		"$-1\r\n":                            "nil",
		"*-1\r\n":                            "nil",
		"_\r\n":                              "nil",
		"*2\r\n:0\r\n*1\r\n$4\r\nasha\r\n":   `[0 ["asha"]]`,
		"%2\r\n+a\r\n#t\r\n+b\r\n,1.5\r\n":   "{a: #t, b: ,1.5}",
		"~1\r\n(12345678901234567890123\r\n": "~[(12345678901234567890123]",
		">1\r\n=6\r\ntxt:hi\r\n":             `>[="hi"]`,
		"|1\r\n+ttl\r\n:3\r\n:7\r\n":         "7",
	} {
		reply, err := parse(raw + "+next\r\n")
		if err != nil || reply.String() != want || reply.Raw != raw {
			t.Errorf("%q: got %v from %q, error %v; want %s", raw, reply, reply.Raw, err, want)
		}
	}
}

func TestMalformedReplyIsAnError(t *testing.T) {
	for _, raw := range []string{
		"\n", "\r\n", "+OK\n", "?\r\n", ":1.5\r\n", "#x\r\n", "_x\r\n", "%-1\r\n",
		"$01\r\na\r\n", "$1\r\nab\r\n", "$5\r\nab", "*2\r\n:1\r\n",
	} {
		if reply, err := parse(raw); err == nil {
			t.Errorf("%q was read as %v", raw, reply)
		}
	}
}

func TestMatches(t *testing.T) {
	reply := Reply{Kind: Error, Text: "ERR bad cost"}
	for want, matches := range map[string]bool{
		"-ERR bad cost": true, "-ERR ...": true, "-ERR ...bad...": true, "...cost": true,
		"-ERR": false, "-POLICY ...": false, "-ERR ...limit...": false, "-ERR bad...bad cost": false,
	} {
		if reply.Matches(want) != matches {
			t.Errorf("Matches(%q) is not %v", want, matches)
		}
	}
}

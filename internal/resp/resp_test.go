package resp

import (
	"errors"
	"math"
	"testing"
)

var everyKind = []string{
	"+OK\r\n", "-ERR no\r\n", ":-1\r\n", "_\r\n", ",1.5\r\n", "#t\r\n", "(123\r\n", "$-1\r\n", "*-1\r\n", "*0\r\n", "$0\r\n\r\n",
	"$4\r\n\r\n\r\n\r\n", "=5\r\ntxt:a\r\n", "!3\r\nERR\r\n", "*2\r\n*1\r\n:1\r\n$1\r\na\r\n", "%1\r\n+k\r\n~1\r\n:2\r\n",
	">1\r\n+m\r\n", "|1\r\n+k\r\n+v\r\n:1\r\n",
}

func TestScannerFindsTheEndOfAReplyThatComesByteByByte(t *testing.T) {
	var scanner Scanner
	for _, reply := range everyKind {
		for n := range len(reply) {
			if size, err := scanner.Scan([]byte(reply[:n])); size != 0 || err != nil {
				t.Fatalf("%q: got %d, %v for an unfinished reply", reply[:n], size, err)
			}
		}
		if size, err := scanner.Scan([]byte(reply + "+next\r\n")); size != len(reply) || err != nil {
			t.Fatalf("%q: got %d, %v", reply, size, err)
		}
	}
}

func TestScannerPassesAReplyInPiecesOfAnySize(t *testing.T) {
	var scanner Scanner
	for _, reply := range everyKind {
		input := []byte(reply + "+next\r\n")
		for piece := 1; piece <= len(input); piece++ {
			passed := 0
			for arrived, done := 0, false; !done; {
				if arrived == len(input) {
					t.Fatalf("%q in pieces of %d has no end", reply, piece)
				}
				arrived = min(arrived+piece, len(input))
				size, ended, err := scanner.Pass(input[passed:arrived])
				if err != nil {
					t.Fatalf("%q in pieces of %d: %v", reply, piece, err)
				}
				passed += size
				done = ended
			}
			if passed != len(reply) {
				t.Fatalf("%q in pieces of %d: %d bytes were passed", reply, piece, passed)
			}
		}
	}
}

func TestScannerRefusesOtherBytes(t *testing.T) {
	for _, input := range []string{"HTTP/1.1 400\r\n", "\r\n", "$x\r\n", "$-2\r\n", "*9223372036854775807\r\n"} {
		if _, err := new(Scanner).Scan([]byte(input)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q: got %v", input, err)
		}
	}
}

func TestParseInt(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "-7": -7, "9223372036854775807": math.MaxInt64, "-9223372036854775808": math.MinInt64} {
		if got, ok := ParseInt([]byte(text)); !ok || got != want {
			t.Errorf("%q: got %d, %t", text, got, ok)
		}
	}
	for _, text := range []string{"", "-", "-0", "04", "+4", " 4", "4.0", "9223372036854775808", "-9223372036854775809", "18446744073709551617"} {
		if got, ok := ParseInt([]byte(text)); ok {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestWriterInBothVersions(t *testing.T) {
	for resp3, want := range map[bool]string{
		false: "*4\r\n$1\r\nk\r\n$2\r\nhi\r\n$1\r\nl\r\n*2\r\n$-1\r\n*-1\r\n",
		true:  "%2\r\n$1\r\nk\r\n=6\r\ntxt:hi\r\n$1\r\nl\r\n~2\r\n_\r\n_\r\n",
	} {
		w := Writer{RESP3: resp3}
		w.Map(2)
		w.String("k")
		w.Verbatim("hi")
		w.String("l")
		w.Set(2)
		w.Nil()
		w.NilArray()
		if string(w.Buf) != want {
			t.Errorf("got %q, want %q", w.Buf, want)
		}
		if nils := Raw(w.Buf).Field("l").List(); len(nils) != 2 || !nils[0].IsNil() || !nils[1].IsNil() {
			t.Errorf("%q was read back as %q", w.Buf, nils)
		}
	}
}

func TestErrorCannotForgeAReply(t *testing.T) {
	if got := Error("ERR a\r\n+OK"); string(got) != "-ERR a  +OK\r\n" || string(got.Word()) != "ERR" {
		t.Errorf("got %q", got)
	}
}

package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

const (
	testLimit  = 200_000
	hugeLength = "*1\r\n$9223372036854775807\r\n"
)

// trickle is a connection that gives its input in pieces of random size.
type trickle struct {
	net.Conn
	input  []byte
	most   int
	random *rand.Rand
}

func (c *trickle) Read(p []byte) (int, error) {
	if len(c.input) == 0 {
		return 0, io.EOF
	}
	n := copy(p, c.input[:min(len(c.input), 1+c.random.IntN(c.most))])
	c.input = c.input[n:]
	return n, nil
}

func (*trickle) SetDeadline(time.Time) error     { return nil }
func (*trickle) SetReadDeadline(time.Time) error { return nil }

// recorder keeps the commands themselves, so that one whose memory is reused shows up as changed.
type recorder struct {
	commands []Command
	flushed  int
	causes   []error
}

func (r *recorder) Handle(command Command)   { r.commands = append(r.commands, command) }
func (r *recorder) HandleFrame(frame []byte) { r.Handle(new(Arena).Keep(frame)) }
func (r *recorder) Busy() bool               { return len(r.commands)%2 == 1 }
func (r *recorder) Evicted(string)           {}
func (r *recorder) Flush()                   { r.flushed = len(r.commands) }
func (r *recorder) Finish(cause error)       { r.causes = append(r.causes, cause) }

// throughGuard returns the commands that input comes to, and whether the rest was refused.
func throughGuard(t *testing.T, input []byte, most int) (commands [][][]byte, refused bool) {
	peer := &recorder{}
	guard := NewConn(&trickle{input: input, most: most, random: rand.New(rand.NewPCG(uint64(most), 0))}, nil, memory.New(1<<30))
	guard.Peer = peer
	guard.SetLimits(testLimit, 0)
	reader := redcon.NewReader(guard)
	command, err := reader.ReadCommand()
	for ; err == nil; command, err = reader.ReadCommand() {
		peer.Handle(Command{Frame: command.Raw, Args: command.Args})
	}
	if len(peer.causes) != 1 || !errors.Is(err, peer.causes[0]) || peer.flushed != len(peer.commands) {
		t.Fatalf("redcon ended with %v, the guard with %v; %d of %d commands were flushed", err, peer.causes, peer.flushed, len(peer.commands))
	}
	for _, command := range peer.commands {
		if !bytes.Equal(command.Frame, resp.Command(command.Args...)) {
			t.Fatalf("the frame %.200q is not the plain encoding of %.200q", command.Frame, command.Args)
		}
		commands = append(commands, command.Args)
	}
	_, refused = errors.AsType[ProtocolError](err)
	return commands, refused
}

var plainNumber = regexp.MustCompile(`^(0|-?[1-9][0-9]*)\r$`)

// reference parses a whole input in the plainest way. It shares only splitInline with the guard.
type reference struct {
	rest    []byte
	refused bool
}

func (r *reference) line(limit int) ([]byte, bool) {
	line, rest, found := bytes.Cut(r.rest, []byte("\n"))
	r.rest, r.refused = rest, len(line) >= limit
	return line, found && !r.refused
}

func (r *reference) number() (int64, bool) {
	line, ok := r.line(maxHeader)
	if !ok {
		return 0, false
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(string(line[1:]), "\r"), 10, 64)
	r.refused = err != nil || !plainNumber.Match(line[1:])
	return n, !r.refused
}

func (r *reference) require(holds bool) bool {
	r.refused = !holds
	return holds
}

func (r *reference) command() (words [][]byte, ok bool) {
	if r.rest[0] != '*' {
		line, ok := r.line(maxInline)
		if !ok {
			return nil, false
		}
		words, err := splitInline(append(bytes.Clone(line), '\n'))
		return words, r.require(err == nil)
	}
	before := len(r.rest)
	count, ok := r.number()
	if !ok || !r.require(count <= maxWords) {
		return nil, false
	}
	for range count {
		if len(r.rest) == 0 || !r.require(r.rest[0] == '$') {
			return nil, false
		}
		n, ok := r.number()
		if !ok || !r.require(n >= 0 && n <= int64(testLimit-(before-len(r.rest))-2)) ||
			len(r.rest) < int(n)+2 || !r.require(string(r.rest[n:n+2]) == "\r\n") {
			return nil, false
		}
		words, r.rest = append(words, r.rest[:n]), r.rest[n+2:]
	}
	return words, true
}

func compare(t *testing.T, input []byte, most int) {
	var want [][][]byte
	plain := reference{rest: input}
	for ok := true; ok && len(plain.rest) > 0; {
		var words [][]byte
		if words, ok = plain.command(); ok && len(words) > 0 {
			want = append(want, words)
		}
	}
	got, refused := throughGuard(t, input, most)
	if refused != plain.refused || !slices.EqualFunc(got, want, func(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }) {
		t.Fatalf("%.200q in pieces of up to %d:\n got %.40q, refused %t\nwant %.40q, refused %t", input, most, got, refused, want, plain.refused)
	}
}

func FuzzGuard(f *testing.F) {
	for _, seed := range []string{
		hugeLength, "*9223372036854775807\r\n", "*1\r\n$04\r\nPING\r\n", "*1\r\n$+4\r\nPING\r\n", "*0\r\n*-1\r\n\r\nPING\n",
		"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*1\r\n$4\r\nPINGxx", "SET \"a\\x41\\n\" 'b\\''\r\n\"open\r\n", "*1\r\n:1\r\n", "*1\n$1\na\n",
	} {
		f.Add([]byte(seed), uint8(0), uint8(0))
		f.Add([]byte(seed), uint8(200), uint8(255))
	}
	f.Fuzz(func(t *testing.T, input []byte, most, repeats uint8) {
		compare(t, bytes.Repeat(input, 1+min(int(repeats), 20_000/(len(input)+1))), 1+int(most)*int(most))
	})
}

// The fuzzer's inputs are too short to make the buffers grow, move and shrink.
func TestCommandsOfEverySize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		var input []byte
		for i := range 25 {
			size := []int{0, 4070, readBuffer/2 - 40, readBuffer - 40, 2*readBuffer - 40}[random.IntN(5)] + random.IntN(60)
			if value := strings.Repeat(string(rune('a'+i)), size); size < 5000 && random.IntN(3) == 0 {
				input = append(input, "ECHO "+value+"\r\n"...)
			} else {
				input = append(input, resp.Command("ECHO", value)...)
			}
		}
		compare(t, input, 1<<(7+random.IntN(13)))
	}
	compare(t, resp.Command("SET", strings.Repeat("x", testLimit)), 5000)
	compare(t, bytes.Repeat([]byte("x"), maxInline), 5000)
}

func TestGuardStopsWhatPanicsRedcon(t *testing.T) {
	if commands, refused := throughGuard(t, []byte(hugeLength), 100); len(commands) > 0 || !refused {
		t.Errorf("the guard gave %q, refused %t", commands, refused)
	}
	defer func() {
		if recover() == nil {
			t.Error("redcon alone no longer panics on this input")
		}
	}()
	_, _ = redcon.NewReader(strings.NewReader(hugeLength)).ReadCommand()
}

func TestSplitInline(t *testing.T) {
	for line, want := range map[string][]string{
		"  SET \t a  b ":            {"SET", "a", "b"},
		`"a b" "" '\n' 'it\'s'`:     {"a b", "", `\n`, "it's"},
		`"\x41\xzz\n\"\\" pre"fix"`: {"Axzz\n\"\\", "prefix"},
		`"open`:                     nil,
		`"a"b`:                      nil,
	} {
		words, err := splitInline([]byte(line + "\r\n"))
		if (err != nil) != (want == nil) || !slices.EqualFunc(words, want, func(a []byte, b string) bool { return string(a) == b }) {
			t.Errorf("%s: got %q, %v; want %q", line, words, err, want)
		}
	}
}

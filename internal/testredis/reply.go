package testredis

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Kind is a reply's type: its first byte, except that every nil is Nil.
type Kind byte

// The types of RESP2 and RESP3.
const (
	Status    Kind = '+'
	Error     Kind = '-'
	Integer   Kind = ':'
	Bulk      Kind = '$'
	Array     Kind = '*'
	Nil       Kind = '_'
	Boolean   Kind = '#'
	Double    Kind = ','
	BigNumber Kind = '('
	BulkError Kind = '!'
	Verbatim  Kind = '='
	Map       Kind = '%'
	Set       Kind = '~'
	Push      Kind = '>'

	attribute Kind = '|'
)

// Reply is one value from a server.
type Reply struct {
	Kind Kind
	// Raw is the exact bytes received, with any attribute that came first.
	Raw string
	// Text is a scalar's content. A verbatim string's lacks its format prefix.
	Text string
	// Elems is an aggregate's content. A map's is key, value, key, value.
	Elems []Reply
}

// String is a compact form for table tests:
//
//	1  nil  "170"  OK  -ERR text  [0 "asha" "170"]
//	{"k": 1, "l": 2}  ~[1 2]  >["message" "c" "m"]  ,1.5  #t  (123  ="text"
func (r Reply) String() string {
	elems := make([]string, len(r.Elems))
	for i, elem := range r.Elems {
		elems[i] = elem.String()
	}
	switch r.Kind {
	case 0:
		return "<no reply>"
	case Nil:
		return "nil"
	case Status, Integer:
		return r.Text
	case Error, BulkError:
		return "-" + r.Text
	case Bulk:
		return strconv.Quote(r.Text)
	case Verbatim:
		return "=" + strconv.Quote(r.Text)
	case Array:
		return "[" + strings.Join(elems, " ") + "]"
	case Set, Push:
		return string(rune(r.Kind)) + "[" + strings.Join(elems, " ") + "]"
	case Map:
		var pairs []string
		for pair := range slices.Chunk(elems, 2) {
			pairs = append(pairs, strings.Join(pair, ": "))
		}
		return "{" + strings.Join(pairs, ", ") + "}"
	default:
		return string(rune(r.Kind)) + r.Text
	}
}

// Matches reports whether String is want, where each "..." in want stands for
// any text: `-ERR ...`, or `[1 5 4 0 ...]`.
func (r Reply) Matches(want string) bool { return matches(r.String(), want) }

func matches(got, want string) bool {
	parts := strings.Split(want, "...")
	rest, ok := strings.CutPrefix(got, parts[0])
	if !ok || len(parts) == 1 {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}

// IsNil reports whether the reply is nil, in any spelling.
func (r Reply) IsNil() bool { return r.Kind == Nil }

// Err returns an error reply as an error, and nil for any other.
func (r Reply) Err() error {
	if r.Kind == Error || r.Kind == BulkError {
		return errors.New(r.Text)
	}
	return nil
}

// Class returns an error reply's first word, and "" for any other reply.
func (r Reply) Class() string {
	if r.Err() == nil {
		return ""
	}
	word, _, _ := strings.Cut(r.Text, " ")
	return word
}

// Int returns an integer, or a bulk string that spells one.
func (r Reply) Int() (int64, error) {
	if r.Kind != Integer && r.Kind != Bulk {
		return 0, fmt.Errorf("got %v, want an integer", r)
	}
	return strconv.ParseInt(r.Text, 10, 64)
}

// Ints returns an array of integers.
func (r Reply) Ints() ([]int64, error) {
	if r.Kind != Array {
		return nil, fmt.Errorf("got %v, want an array", r)
	}
	ints := make([]int64, len(r.Elems))
	for i, elem := range r.Elems {
		var err error
		if ints[i], err = elem.Int(); err != nil {
			return nil, err
		}
	}
	return ints, nil
}

// Strings returns the Text of each element.
func (r Reply) Strings() []string {
	texts := make([]string, len(r.Elems))
	for i, elem := range r.Elems {
		texts[i] = elem.Text
	}
	return texts
}

// Field returns the value under name in a map, or in the flat array that RESP2
// has for one. It is the zero Reply if there is none.
func (r Reply) Field(name string) Reply {
	for i := 0; i+1 < len(r.Elems); i += 2 {
		if r.Elems[i].Text == name {
			return r.Elems[i+1]
		}
	}
	return Reply{}
}

package resp

import (
	"bytes"
	"errors"
	"math"
)

// ErrMalformed reports bytes that are not a reply.
var ErrMalformed = errors.New("the bytes received are not the Redis protocol")

// Scanner finds where a reply ends. It resumes where it stopped, so a reply
// that arrives in pieces is looked at once.
type Scanner struct {
	pos  int
	owed int64
	// need is where a string ends that is not all there, and skip how much of one Pass has yet to pass.
	need, skip int
}

// Scan returns the length of the reply at the start of buf, or 0 if more bytes
// are needed. After 0, call it again with the same bytes and more.
func (s *Scanner) Scan(buf []byte) (int, error) {
	if s.owed == 0 {
		s.owed = 1
	}
	s.need = 0
	for s.owed > 0 {
		rest := buf[s.pos:]
		size := bytes.IndexByte(rest, '\n') + 1
		if size == 0 {
			return 0, nil
		}
		if size < 3 {
			return 0, ErrMalformed
		}
		switch kind := rest[0]; kind {
		case '+', '-', ':', '_', ',', '#', '(':
		case '$', '=', '!', '*', '~', '>', '%', '|':
			n, ok := ParseInt(rest[1 : size-2])
			isNil := n == -1 && (kind == '$' || kind == '*')
			if !ok || (n < 0 && !isNil) || n > math.MaxUint32 {
				return 0, ErrMalformed
			}
			switch {
			case isNil:
			case kind == '%':
				s.owed += 2 * n
			case kind == '|':
				s.owed += 2*n + 1
			case kind == '*' || kind == '~' || kind == '>':
				s.owed += n
			default:
				size += int(n) + 2
				if size > len(rest) {
					s.need = s.pos + size
					return 0, nil
				}
			}
		default:
			return 0, ErrMalformed
		}
		s.pos += size
		s.owed--
	}
	size := s.pos
	s.pos = 0
	return size, nil
}

// Need returns the least size of the reply that Scan found incomplete, as far as it has announced that.
func (s *Scanner) Need() int { return s.need }

// Pass is Scan for a reply that is not kept. It returns how many bytes at the start
// of buf belong to it, and whether they end it. Call it again with the bytes after those.
func (s *Scanner) Pass(buf []byte) (size int, done bool, err error) {
	if s.skip > 0 {
		size = min(s.skip, len(buf))
		s.skip -= size
		if s.skip > 0 || s.owed == 0 {
			return size, s.skip == 0, nil
		}
	}
	rest := buf[size:]
	whole, err := s.Scan(rest)
	switch {
	case whole > 0 || err != nil:
		return size + whole, whole > 0, err
	case s.need > 0:
		s.skip = s.need - len(rest)
		s.owed--
		size = len(buf)
	default:
		size += s.pos
	}
	s.pos = 0
	return size, false, nil
}

// Owed returns how many bytes Pass knows to be still to come.
func (s *Scanner) Owed() int { return s.skip }

// ListHeader reads the first line of a reply: how many elements it has, -1 if it is
// no list, and the line's size, which is 0 if more bytes are needed.
func ListHeader(buf []byte) (n, size int) {
	size = bytes.IndexByte(buf, '\n') + 1
	if header := Raw(buf[:size]); header.IsList() {
		n, _ = header.Open()
		return n, size
	}
	return -1, size
}

// ParseInt reads an int64 as strictly as Redis does: no plus sign, no leading zero, no -0.
func ParseInt(text []byte) (int64, bool) {
	negative := len(text) > 1 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 19 || (text[0] == '0' && (negative || len(text) > 1)) {
		return 0, false
	}
	var n uint64
	for _, digit := range text {
		if digit -= '0'; digit > 9 {
			return 0, false
		}
		n = n*10 + uint64(digit)
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n <= math.MaxInt64
}

// Raw is one whole encoded reply. Its methods give zero values for a reply of
// another type, so that a surprise from a server cannot cause a panic.
type Raw []byte

// IsError reports whether r is an error reply.
func (r Raw) IsError() bool { return len(r) > 0 && (r[0] == '-' || r[0] == '!') }

// IsNil reports whether r is nil, in any of its spellings.
func (r Raw) IsNil() bool {
	return len(r) > 1 && (r[0] == '_' || (r[1] == '-' && (r[0] == '$' || r[0] == '*')))
}

// IsList reports whether r has elements.
func (r Raw) IsList() bool {
	return len(r) > 1 && r[1] != '-' && (r[0] == '*' || r[0] == '%' || r[0] == '~' || r[0] == '>')
}

// Text returns the content of a string, number or error.
func (r Raw) Text() []byte {
	if len(r) < 3 || r.IsNil() {
		return nil
	}
	switch r[0] {
	case '$', '!', '=':
		return r[bytes.IndexByte(r, '\n')+1 : len(r)-2]
	case '+', '-', ':', ',', '(', '#':
		return r[1 : len(r)-2]
	}
	return nil
}

// Word returns the first word of an error, and nil for any other reply.
func (r Raw) Word() []byte {
	if !r.IsError() {
		return nil
	}
	word, _, _ := bytes.Cut(r.Text(), []byte{' '})
	return word
}

// Int returns an integer, also one sent as a string.
func (r Raw) Int() int64 {
	n, _ := ParseInt(r.Text())
	return n
}

// Open returns how many elements r has, a map's keys and values both counted,
// and a cursor on the first.
func (r Raw) Open() (int, Cursor) {
	if !r.IsList() {
		return 0, nil
	}
	end := bytes.IndexByte(r, '\n')
	n, _ := ParseInt(r[1 : end-1])
	if r[0] == '%' {
		n *= 2
	}
	return int(n), Cursor(r[end+1:])
}

// List returns r's elements, with a map's keys and values in turn.
func (r Raw) List() []Raw {
	n, cursor := r.Open()
	items := make([]Raw, n)
	for i := range items {
		items[i] = cursor.Next()
	}
	return items
}

// Field returns the value that follows name in a map, or in RESP2's flat form of one.
func (r Raw) Field(name string) Raw {
	n, cursor := r.Open()
	for ; n > 0; n -= 2 {
		if key, value := cursor.Next(), cursor.Next(); string(key.Text()) == name {
			return value
		}
	}
	return nil
}

// Cursor walks the elements of a reply without allocating.
type Cursor []byte

// Next returns the next element, or an empty Raw past the last.
func (c *Cursor) Next() Raw {
	var scanner Scanner
	size, _ := scanner.Scan(*c)
	item := Raw((*c)[:size:size])
	*c = (*c)[size:]
	return item
}

// Micros reads the reply of TIME as microseconds since 1970, and gives 0 for any other reply.
func (r Raw) Micros() int64 {
	_, fields := r.Open()
	return fields.Next().Int()*1_000_000 + fields.Next().Int()
}

// InfoField returns a value from the reply of INFO, or "".
func (r Raw) InfoField(name string) string {
	_, rest, _ := bytes.Cut(r.Text(), []byte("\n"+name+":"))
	value, _, _ := bytes.Cut(rest, []byte("\r"))
	return string(value)
}

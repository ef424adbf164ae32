// Package resp encodes and reads the Redis protocol, versions 2 and 3, on byte slices.
package resp

import "strconv"

// Bytes is what an argument may be given as.
type Bytes interface{ ~string | ~[]byte }

// Replies that never vary.
var (
	OK     = Raw("+OK\r\n")
	Queued = Raw("+QUEUED\r\n")
)

// AppendHeader appends a type byte, a number and a line end.
func AppendHeader(dst []byte, kind byte, n int64) []byte {
	if n >= 0 && n < 10 {
		return append(dst, kind, byte('0'+n), '\r', '\n')
	}
	return append(strconv.AppendInt(append(dst, kind), n, 10), '\r', '\n')
}

// AppendBulk appends a bulk string.
func AppendBulk[T Bytes](dst []byte, text T) []byte {
	return append(append(AppendHeader(dst, '$', int64(len(text))), text...), '\r', '\n')
}

// AppendBulkInt appends a number as a bulk string, which is how commands carry numbers.
func AppendBulkInt(dst []byte, n int64) []byte {
	var digits [20]byte
	return AppendBulk(dst, strconv.AppendInt(digits[:0], n, 10))
}

// Command encodes one command.
func Command[T Bytes](args ...T) []byte {
	frame := AppendHeader(nil, '*', int64(len(args)))
	for _, arg := range args {
		frame = AppendBulk(frame, arg)
	}
	return frame
}

// Error encodes an error reply. Line breaks become spaces, so that text from a
// client cannot end the reply early and forge another.
func Error(message string) Raw {
	line := append(make([]byte, 0, len(message)+3), '-')
	for _, b := range []byte(message) {
		if b == '\r' || b == '\n' {
			b = ' '
		}
		line = append(line, b)
	}
	return append(line, '\r', '\n')
}

// Writer gathers replies in the protocol version of one client.
type Writer struct {
	Buf   []byte
	RESP3 bool
}

// Raw writes bytes that are already encoded.
func (w *Writer) Raw(reply Raw) { w.Buf = append(w.Buf, reply...) }

// Error writes err as an error reply.
func (w *Writer) Error(err error) { w.Raw(Error(err.Error())) }

// Status writes a simple string, which must hold no line break.
func (w *Writer) Status(text string) {
	w.Buf = append(append(append(w.Buf, '+'), text...), '\r', '\n')
}

// Int writes an integer.
func (w *Writer) Int(n int64) { w.Buf = AppendHeader(w.Buf, ':', n) }

// Bool writes 1 or 0, in both versions.
func (w *Writer) Bool(yes bool) {
	if yes {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bulk writes a bulk string.
func (w *Writer) Bulk(text []byte) { w.Buf = AppendBulk(w.Buf, text) }

// String writes a bulk string.
func (w *Writer) String(text string) { w.Buf = AppendBulk(w.Buf, text) }

// Strings writes an array of bulk strings.
func (w *Writer) Strings(texts ...string) {
	w.Array(len(texts))
	for _, text := range texts {
		w.String(text)
	}
}

// Verbatim writes text that is meant to be shown as it is, such as INFO.
func (w *Writer) Verbatim(text string) {
	if !w.RESP3 {
		w.String(text)
		return
	}
	w.Buf = append(AppendHeader(w.Buf, '=', int64(len(text)+4)), "txt:"+text+"\r\n"...)
}

// Nil writes a missing value.
func (w *Writer) Nil() { w.missing('$') }

// NilArray writes a missing array, which RESP2 tells apart from a missing value.
func (w *Writer) NilArray() { w.missing('*') }

func (w *Writer) missing(kind byte) {
	if w.RESP3 {
		w.Buf = append(w.Buf, "_\r\n"...)
	} else {
		w.Buf = AppendHeader(w.Buf, kind, -1)
	}
}

// Array starts an array of n elements.
func (w *Writer) Array(n int) { w.Buf = AppendHeader(w.Buf, '*', int64(n)) }

// Map starts a map of n pairs, a flat array in RESP2.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

// Set starts a set of n elements, an array in RESP2.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Push starts an out-of-band message of n elements, an array in RESP2.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

func (w *Writer) aggregate(kind byte, n, flat int) {
	if w.RESP3 {
		w.Buf = AppendHeader(w.Buf, kind, int64(n))
	} else {
		w.Array(flat)
	}
}

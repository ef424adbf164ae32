package wire

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	// maxWords bounds the arguments of one command, each of which costs memory beyond its bytes.
	maxWords  = 1 << 20
	maxInline = 64 << 10
	// maxHeader is a type byte, the longest int64 and a line end.
	maxHeader = 23
)

// ProtocolError is input after which the rest of a connection cannot be read.
type ProtocolError string

func (e ProtocolError) Error() string { return "ERR Protocol error: " + string(e) }

// OverLimit reports whether the input was well formed, and only more than the sidecar takes.
func (e ProtocolError) OverLimit() bool { return strings.Contains(string(e), "limits.max_request") }

// framer finds where a command ends, as strictly as Redis: a frame that Redis
// would hang up on must never reach a connection that others share. It resumes
// where it stopped, so a command that arrives in pieces is looked at once.
type framer struct {
	pos, words int
	// need is where the argument ends that is not all there.
	need int
}

// scan returns the length of the command at the start of buf, or 0 if more bytes are needed.
func (f *framer) scan(buf []byte, limit int) (int, error) {
	if buf[0] != '*' {
		return f.scanInline(buf, min(limit, maxInline))
	}
	if f.pos == 0 {
		words, size, ok := header(buf)
		if !ok || words > maxWords {
			return 0, ProtocolError(fmt.Sprintf("invalid multibulk length (a command has at most %d arguments)", maxWords))
		} else if size == 0 {
			return 0, nil
		}
		f.pos, f.words = size, int(max(words, 0))
	}
	for ; f.words > 0; f.words-- {
		rest := buf[f.pos:]
		if len(rest) == 0 {
			return 0, nil
		}
		if rest[0] != '$' {
			return 0, ProtocolError("expected '$', got " + errs.Quote(rest[:1]))
		}
		length, size, ok := header(rest)
		switch {
		case !ok || length < 0:
			return 0, ProtocolError("invalid bulk length")
		case size == 0:
			return 0, nil
		case length > int64(limit-f.pos-size-2):
			return 0, ProtocolError(fmt.Sprintf("invalid bulk length (a command has at most %d bytes here; see limits.max_request)", limit))
		}
		size += int(length) + 2
		if size > len(rest) {
			f.need = f.pos + size
			return 0, nil
		}
		if rest[size-2] != '\r' || rest[size-1] != '\n' {
			return 0, ProtocolError("an argument is longer than its bulk length")
		}
		f.pos += size
	}
	size := f.pos
	f.pos, f.need = 0, 0
	return size, nil
}

// isLone reports whether buf is one command in the plain encoding, and no more. It leaves the framer at the start.
func (f *framer) isLone(buf []byte, limit int) bool {
	size, _ := f.scan(buf, limit)
	*f = framer{}
	return size == len(buf) && buf[0] == '*' && !isEmpty(buf)
}

// header reads a line such as "$12\r\n". Its size is 0 if the line is not all there.
func header(buf []byte) (n int64, size int, ok bool) {
	if len(buf) > 3 && buf[2] == '\r' && buf[3] == '\n' && buf[1]-'0' <= 9 {
		return int64(buf[1] - '0'), 4, true
	}
	end := bytes.IndexByte(buf[:min(len(buf), maxHeader)], '\n')
	if end < 0 {
		return 0, 0, len(buf) < maxHeader
	}
	if buf[end-1] != '\r' {
		return 0, 0, false
	}
	n, ok = resp.ParseInt(buf[1 : end-1])
	return n, end + 1, ok
}

func (f *framer) scanInline(buf []byte, limit int) (int, error) {
	searched := min(len(buf), limit)
	if end := bytes.IndexByte(buf[min(f.pos, searched):searched], '\n'); end >= 0 {
		size := f.pos + end + 1
		f.pos = 0
		return size, nil
	}
	f.pos = searched
	if searched == limit {
		return 0, ProtocolError("too big inline request")
	}
	return 0, nil
}

// isEmpty reports whether a whole frame that starts with '*' has no words, which Redis ignores.
func isEmpty(frame []byte) bool { return frame[1] == '0' || frame[1] == '-' }

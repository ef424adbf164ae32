package link

import (
	"bytes"
	"errors"
	"io"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

// A link's buffer starts at firstBuffer, and doubles up to busyBuffer while reads fill it.
const (
	firstBuffer = 4 << 10
	busyBuffer  = 64 << 10
)

// ErrLarge is no failure: the reply is still there, to be read in another way.
var ErrLarge = errors.New("the reply is larger than was allowed for")

// Room says whether a reply of some size may be held whole. A nil Room takes any.
type Room interface{ Fits(size int) bool }

// Inbox reads replies as bytes, never decoded and encoded again. What it returns is valid until its next read.
type Inbox struct {
	source  io.Reader
	account *memory.Account
	// rest is the size that the buffer returns to, and charged what it has beyond that.
	rest, charged int

	buf        []byte
	start, end int
	scanner    resp.Scanner
}

// Read returns the next reply or push.
func (in *Inbox) Read() (resp.Raw, error) { return in.ReadInto(nil) }

// Reply is Read for a link with no subscriptions, where a push is nobody's reply.
func (in *Inbox) Reply() (resp.Raw, error) { return in.ReplyInto(nil) }

// ReplyInto is to Reply what ReadInto is to Read.
func (in *Inbox) ReplyInto(room Room) (resp.Raw, error) {
	for {
		if reply, err := in.ReadInto(room); err != nil || reply[0] != '>' {
			return reply, err
		}
	}
}

// ReadInto gives ErrLarge as soon as it is known that the reply does not fit. It asks anew as bytes arrive.
func (in *Inbox) ReadInto(room Room) (resp.Raw, error) {
	for {
		size, err := in.scanner.Scan(in.buf[in.start:in.end])
		known := size
		if size == 0 {
			known = max(in.scanner.Need(), in.end-in.start)
		}
		switch {
		case err != nil:
			return nil, err
		case room != nil && !room.Fits(known):
			in.scanner = resp.Scanner{}
			return nil, ErrLarge
		case size > 0:
			return in.take(size), nil
		}
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
}

func (in *Inbox) take(size int) []byte {
	in.start += size
	return in.buf[in.start-size : in.start : in.start]
}

// Buffered reports whether the next read would not wait.
func (in *Inbox) Buffered() bool {
	var scanner resp.Scanner
	size, _ := scanner.Scan(in.buf[in.start:in.end])
	return size > 0
}

// Await waits until there is something to read.
func (in *Inbox) Await() error {
	if in.drained() {
		return in.fill()
	}
	return nil
}

func (in *Inbox) drained() bool { return in.start == in.end }

// line takes the next line, such as the first of a list.
func (in *Inbox) line() ([]byte, error) {
	for {
		if end := bytes.IndexByte(in.buf[in.start:in.end], '\n'); end >= 0 {
			return in.take(end + 1), nil
		}
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
}

// Stream hands the next reply to a function, piece by piece, and stops at that function's error.
func (in *Inbox) Stream(to func(piece []byte) error) error {
	for {
		size, done, err := in.scanner.Pass(in.buf[in.start:in.end])
		if err == nil && size > 0 {
			err = to(in.take(size))
		}
		if err == nil && !done {
			err = in.fill()
		}
		if err != nil || done {
			return err
		}
	}
}

// Owed returns, during Stream, how many more bytes are known to be coming.
func (in *Inbox) Owed() int { return in.scanner.Owed() }

// OpenList takes the header of a reply that is a list, so that its n elements can be read as replies. For another reply n is -1.
func (in *Inbox) OpenList() (n int, header []byte, err error) {
	for {
		n, size := resp.ListHeader(in.buf[in.start:in.end])
		switch {
		case size > 0 && n >= 0:
			return n, in.take(size), nil
		case size > 0:
			return -1, nil, nil
		}
		if err := in.fill(); err != nil {
			return 0, nil, err
		}
	}
}

// ExpectMany gives a link that clients share a large buffer, until it is returned.
func (in *Inbox) ExpectMany() { in.rest = busyBuffer }

func (in *Inbox) fill() error {
	unread := in.buf[in.start:in.end]
	if size := in.nextSize(); size != len(in.buf) {
		in.charge(max(size-in.rest, 0))
		in.buf = make([]byte, size)
		in.start, in.end = 0, copy(in.buf, unread)
	} else if in.start > 0 {
		used := in.end
		in.start, in.end = 0, copy(in.buf, unread)
		poison.Reset(in.buf[in.end:used])
	}
	n, err := in.source.Read(in.buf[in.end:])
	in.end += n
	return err
}

// nextSize grows the buffer without asking only for a reply that must be held whole.
func (in *Inbox) nextSize() int {
	size, most := len(in.buf), busyBuffer
	if in.rest < most && !in.account.Ample() {
		most = memory.Allowance
	}
	switch filled := in.end == size; {
	case size == 0, in.end < in.rest/2:
		return in.rest
	case filled && (in.start == 0 || size < most):
		return 2 * size
	case size > most && in.end-in.start < most/2:
		return most
	}
	return size
}

func (in *Inbox) charge(total int) {
	in.account.Charge(total - in.charged)
	in.charged = total
}

// release gives up a buffer that has grown, with whatever is in it.
func (in *Inbox) release() {
	in.rest = firstBuffer
	if len(in.buf) > firstBuffer {
		in.charge(0)
		in.buf, in.start, in.end = nil, 0, 0
	}
}

// Shrink is release for an owner that keeps the link between calls.
func (in *Inbox) Shrink() {
	if in.drained() {
		in.release()
	}
}

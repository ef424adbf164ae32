package upstream

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

const (
	// A link's buffer starts at firstBuffer, which is not charged, and doubles up to busyBuffer while reads fill it.
	firstBuffer = 4 << 10
	busyBuffer  = 64 << 10
	unlimited   = math.MaxInt
)

// errLarge is no failure: the reply is still there, to be read in another way.
var errLarge = errors.New("the reply is larger than was allowed for")

// inbox reads replies as bytes, never decoded and encoded again. What it returns is valid until its next read.
type inbox struct {
	source  io.Reader
	account *memory.Account
	// rest is the size that the buffer returns to.
	rest int
	// waits makes the buffer wait for memory before it grows past busyBuffer. It is for a link that serves one client.
	waits bool

	buf        []byte
	start, end int
	scanner    resp.Scanner
}

// read returns the next reply or push.
func (in *inbox) read() (resp.Raw, error) { return in.readUpTo(unlimited) }

// reply is read for a link with no subscriptions, where a push is nobody's reply.
func (in *inbox) reply() (resp.Raw, error) { return in.replyUpTo(unlimited) }

func (in *inbox) replyUpTo(limit int) (resp.Raw, error) {
	for {
		if reply, err := in.readUpTo(limit); err != nil || reply[0] != '>' {
			return reply, err
		}
	}
}

// readUpTo gives errLarge as soon as it is known that the reply has more than limit bytes.
func (in *inbox) readUpTo(limit int) (resp.Raw, error) {
	for {
		size, err := in.scanner.Scan(in.buf[in.start:in.end])
		switch {
		case err != nil:
			return nil, err
		case size > limit, size == 0 && max(in.scanner.Need(), in.end-in.start) > limit:
			in.scanner = resp.Scanner{}
			return nil, errLarge
		case size > 0:
			return in.take(size), nil
		}
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
}

func (in *inbox) take(size int) []byte {
	in.start += size
	return in.buf[in.start-size : in.start : in.start]
}

// buffered reports whether the next read would not wait.
func (in *inbox) buffered() bool {
	var scanner resp.Scanner
	size, _ := scanner.Scan(in.buf[in.start:in.end])
	return size > 0
}

// await waits until there is something to read.
func (in *inbox) await() error {
	if in.start < in.end {
		return nil
	}
	return in.fill()
}

func (in *inbox) drained() bool { return in.start == in.end }

// peek returns the next byte, after an await.
func (in *inbox) peek() byte { return in.buf[in.start] }

func (in *inbox) line() ([]byte, error) {
	for {
		if end := bytes.IndexByte(in.buf[in.start:in.end], '\n'); end >= 0 {
			return in.take(end + 1), nil
		}
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
}

// stream hands the next reply to a function, piece by piece, and stops at that function's error.
func (in *inbox) stream(to func(piece []byte) error) error {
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

// openList takes the header of a reply that is a list, so that its elements can be read as replies. For another reply it gives -1.
func (in *inbox) openList() (int, error) {
	for {
		if n, size := resp.ListHeader(in.buf[in.start:in.end]); size > 0 {
			if n >= 0 {
				in.take(size)
			}
			return n, nil
		}
		if err := in.fill(); err != nil {
			return 0, err
		}
	}
}

func (in *inbox) fill() error {
	unread := in.buf[in.start:in.end]
	size := len(in.buf)
	filled := in.end == size
	switch {
	case size == 0:
		size = in.rest
	case filled && in.start == 0 && size >= busyBuffer && in.waits:
		size = max(2*size, in.scanner.Need())
	case filled && (in.start == 0 || size < busyBuffer):
		size *= 2
	case size > busyBuffer && len(unread) < busyBuffer/2:
		size = busyBuffer
	case in.end < in.rest/2:
		size = in.rest
	}
	if size != len(in.buf) {
		if !in.chargeFor(size) {
			return net.ErrClosed
		}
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

// chargeFor accounts for a change of the buffer's size. It returns false if the account was closed while it waited.
func (in *inbox) chargeFor(size int) bool {
	more := max(size, firstBuffer) - max(len(in.buf), firstBuffer)
	switch {
	case more < 0:
		in.account.Release(-more)
	case in.waits && size > busyBuffer:
		return in.account.Reserve(more)
	default:
		in.account.Charge(more)
	}
	return true
}

// release gives up a buffer that has grown, with whatever is in it.
func (in *inbox) release() {
	if len(in.buf) > firstBuffer {
		in.account.Release(len(in.buf) - firstBuffer)
		in.buf, in.start, in.end = nil, 0, 0
	}
}

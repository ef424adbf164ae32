package wire

import (
	"sync"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

const readBuffer = 64 << 10

// buffers are lent to connections only while they have unread input.
var buffers = sync.Pool{New: func() any { return new([readBuffer]byte) }}

// input is the bytes of a client that have not been handled yet. Its buffer is charged to the account.
type input struct {
	account    *memory.Account
	buf        []byte
	start, end int
}

func (in *input) unread() int { return in.end - in.start }

func (in *input) bytes() []byte { return in.buf[in.start:in.end] }

// room returns free space after the unread input, or nil if the account was closed while it waited for memory.
// The buffer grows with the bytes received, never with a length announced; need only keeps it from growing further.
func (in *input) room(need int) []byte {
	if size := in.nextSize(need); size > 0 {
		granted := in.account.Admit
		if size > readBuffer {
			granted = in.account.Reserve
		}
		if !granted(size) {
			return nil
		}
		in.move(size)
	} else if in.start > 0 && (in.end == len(in.buf) || in.unread() < readBuffer/2) {
		in.end = copy(in.buf, in.bytes())
		in.start = 0
	}
	return in.buf[in.end:]
}

// nextSize returns the size of the buffer that is to replace this one, or 0 if this one will do.
func (in *input) nextSize(need int) int {
	size := len(in.buf)
	switch {
	case size < readBuffer, size > readBuffer && in.unread() < readBuffer/2:
		return readBuffer
	case in.end < size || in.unread() < size/2:
		return 0
	case need > size+size/4:
		return min(2*size, need+readBuffer)
	}
	return 2 * size
}

// move puts the unread input in a new buffer, whose size has been charged.
func (in *input) move(size int) {
	old, used := in.detach(size)
	if len(old) == readBuffer {
		poison.Reset(old[:used])
		buffers.Put((*[readBuffer]byte)(old))
	}
	in.account.Release(len(old))
}

// detach is move, but leaves the old buffer and its charge to the caller.
func (in *input) detach(size int) (old []byte, used int) {
	old, used = in.buf, in.end
	unread := in.bytes()
	switch size {
	case 0:
		in.buf = nil
	case readBuffer:
		in.buf = buffers.Get().(*[readBuffer]byte)[:]
	default:
		in.buf = make([]byte, size)
	}
	in.start = 0
	in.end = copy(in.buf, unread)
	return old, used
}

// shrink gives up what the unread input does not need.
func (in *input) shrink() {
	if size := in.unread(); size < len(in.buf)/2 {
		in.account.Charge(size)
		in.move(size)
	}
}

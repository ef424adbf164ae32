package wire

import (
	"sync"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/proxy/internal/memory"
)

// Input is read into a readBuffer, or into a smallBuffer if there is no memory for that.
const (
	readBuffer  = 64 << 10
	smallBuffer = memory.Allowance / 2
)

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

// room returns free space after the unread input, or nil if the client left while it waited for memory.
// The buffer grows with the bytes received, never with a length announced; need only keeps it from growing further.
func (in *input) room(need int) []byte {
	least := readBuffer
	if !in.account.Fits(least) {
		least = smallBuffer
	}
	switch size := in.nextSize(need, least); {
	case size > max(least, memory.Allowance):
		if !in.account.Reserve(size) {
			return nil
		}
		in.move(size)
	case size > 0:
		in.account.Charge(size)
		in.move(size)
	case in.start > 0 && (in.end == len(in.buf) || in.unread() < least/2):
		in.end = copy(in.buf, in.bytes())
		in.start = 0
	}
	return in.buf[in.end:]
}

// nextSize returns the size of the buffer that is to replace this one, or 0 if this one will do.
func (in *input) nextSize(need, least int) int {
	size := len(in.buf)
	switch {
	case size < least, size > least && in.unread() < least/2:
		return least
	case in.end < size || in.unread() < size/2:
		return 0
	case need > size+size/4 && need <= 4*size:
		return need + least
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

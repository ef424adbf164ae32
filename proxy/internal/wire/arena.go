package wire

import (
	"slices"

	"github.com/atomgate/atomgate/internal/poison"
)

const wordSize = 24

// Arena holds commands in memory that is reused after Reset. The zero Arena is ready.
type Arena struct {
	bytes []byte
	words [][]byte
}

// Keep copies a frame that a Conn has checked, and splits it into its words.
func (a *Arena) Keep(frame []byte) Command {
	// Growing by append would keep each outgrown copy alive, through the commands that lie in it.
	if len(frame) > cap(a.bytes)-len(a.bytes) {
		a.bytes = make([]byte, 0, max(len(frame), min(4*cap(a.bytes), readBuffer)))
	}
	start, first := len(a.bytes), len(a.words)
	a.bytes = append(a.bytes, frame...)
	frame = a.bytes[start:len(a.bytes):len(a.bytes)]
	a.words = appendWords(a.words, frame)
	return Command{Frame: frame, Args: a.words[first:len(a.words):len(a.words)]}
}

func appendWords(words [][]byte, frame []byte) [][]byte {
	count, at, _ := header(frame)
	words = slices.Grow(words, int(count))
	for at < len(frame) {
		length, size, _ := header(frame[at:])
		end := at + size + int(length)
		words = append(words, frame[at+size:end:end])
		at = end + 2
	}
	return words
}

// Reset ends the life of all commands that Keep has returned.
func (a *Arena) Reset() {
	clear(a.words)
	a.words = a.words[:0]
	a.bytes = poison.Reset(a.bytes)
	if max(cap(a.bytes), cap(a.words)) > readBuffer {
		*a = Arena{}
	}
}

// Size returns about the bytes that the arena holds.
func (a *Arena) Size() int { return cap(a.bytes) + wordSize*cap(a.words) }

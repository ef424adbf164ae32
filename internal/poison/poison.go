// Package poison makes the use of a buffer after its reset show up in tests.
package poison

import "testing"

// filler is no type byte of the protocol, so a stale frame or reply cannot pass for one.
const filler = 0xDB

// Reset empties a buffer that is about to be reused. In a test binary,
// or one with the race detector, it first overwrites the contents.
func Reset(buf []byte) []byte {
	if raceDetector || testing.Testing() {
		fill(buf)
	}
	return buf[:0]
}

// fill copies in doubling runs, since the race detector makes a loop over bytes slow.
func fill(buf []byte) {
	if len(buf) == 0 {
		return
	}
	buf[0] = filler
	for done := 1; done < len(buf); done *= 2 {
		copy(buf[done:], buf[:done])
	}
}

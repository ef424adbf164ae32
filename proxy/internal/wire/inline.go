package wire

import (
	"bytes"
	"strconv"
	"strings"
)

const blanks = " \t\r\n\v\f"

var errQuotes = ProtocolError("unbalanced quotes in request")

// splitInline reads a command that was typed as one line, with Redis's rules for quotes.
func splitInline(line []byte) ([][]byte, error) {
	var words [][]byte
	for line = bytes.TrimLeft(line, blanks); len(line) > 0; line = bytes.TrimLeft(line, blanks) {
		end := bytes.IndexAny(line, " \t\r\n\"'")
		if end < 0 {
			end = len(line)
		}
		word := bytes.Clone(line[:end])
		if line = line[end:]; len(line) > 0 && (line[0] == '"' || line[0] == '\'') {
			var closed bool
			if word, line, closed = unquote(word, line); !closed || (len(line) > 0 && strings.IndexByte(blanks, line[0]) < 0) {
				return nil, errQuotes
			}
		}
		words = append(words, word)
	}
	return words, nil
}

// unquote appends to word the quoted text that starts line, and returns what follows it.
func unquote(word, line []byte) (text, rest []byte, closed bool) {
	quote := line[0]
	for i := 1; i < len(line); i++ {
		b := line[i]
		if b == quote {
			return word, line[i+1:], true
		}
		if b == '\\' && i+1 < len(line) && (quote == '"' || line[i+1] == '\'') {
			i++
			b = line[i]
			if at := strings.IndexByte("nrtba", b); at >= 0 {
				b = "\n\r\t\b\a"[at]
			} else if b == 'x' && i+2 < len(line) {
				if value, err := strconv.ParseUint(string(line[i+1:i+3]), 16, 8); err == nil {
					b, i = byte(value), i+2
				}
			}
		}
		word = append(word, b)
	}
	return nil, nil, false
}

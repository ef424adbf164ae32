// Package glob matches bytes against Redis-style patterns: *, ?, [a-z], [^a] and \ to escape.
package glob

import "strings"

// Match reports whether all of text matches pattern. It returns only to the
// latest star, so its cost is at most len(pattern) × len(text).
func Match(pattern string, text []byte) bool {
	p, t, star, resume := 0, 0, -1, 0
	for t < len(text) {
		if p < len(pattern) && pattern[p] == '*' {
			if p++; p == len(pattern) {
				return true
			}
			star, resume = p, t
			continue
		}
		if size, ok := matchByte(pattern[p:], text[t]); ok {
			p, t = p+size, t+1
			continue
		}
		if star < 0 {
			return false
		}
		resume++
		p, t = star, resume
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// MatchAny reports whether text matches one of patterns.
func MatchAny(patterns []string, text []byte) bool {
	for _, pattern := range patterns {
		if Match(pattern, text) {
			return true
		}
	}
	return false
}

// matchByte tests b against the first element of pattern, and returns that element's length.
func matchByte(pattern string, b byte) (int, bool) {
	switch {
	case pattern == "":
		return 0, false
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == b
	case pattern[0] != '[':
		return 1, pattern[0] == b
	}
	i, negated, found := 1, false, false
	if i < len(pattern) && pattern[i] == '^' {
		i, negated = 2, true
	}
	for ; i < len(pattern) && pattern[i] != ']'; i++ {
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		}
		low, high := pattern[i], pattern[i]
		if i+2 < len(pattern) && pattern[i+1] == '-' && pattern[i+2] != ']' {
			i += 2
			high = pattern[i]
		}
		found = found || (min(low, high) <= b && b <= max(low, high))
	}
	return min(i+1, len(pattern)), found != negated
}

// Covers reports whether wide surely matches all that narrow does. It can miss that where wide has a wildcard other than *.
func Covers(wide, narrow string) bool {
	// Only a * of wide can match a wildcard of narrow.
	return wide == narrow || (!strings.ContainsAny(wide, `?[\`) && Match(wide, outline(narrow)))
}

// outline writes ? for each class and escape of pattern.
func outline(pattern string) (text []byte) {
	for pattern != "" {
		size, _ := matchByte(pattern, 0)
		if size > 1 {
			text = append(text, '?')
		} else {
			text = append(text, pattern[0])
		}
		pattern = pattern[size:]
	}
	return text
}

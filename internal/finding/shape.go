package finding

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"

	"github.com/atomgate/atomgate/internal/keyslot"
)

const (
	// A name has at most so many words of so many letters. Anything longer may be a secret.
	maxWords, maxLetters = 6, 15
	maxShaped            = 256
	separators           = "._-/|#{}"
)

// versioned matches how Django starts its keys.
var versioned = regexp.MustCompile(`^(:\d{1,3}:)|^([A-Za-z_-]{1,15}:\d{1,3}:)(?:django|views|template)\.`)

// Shape hides what varies in a key, and is a glob that matches it. What stays is the names before and just after
// its hash tag, or else the one before its first colon.
func Shape(key []byte) string {
	if key == nil {
		return ""
	}
	text := string(key[:min(len(key), maxShaped)])
	if tag := keyslot.Tag(key); len(tag) < len(key) {
		open := bytes.IndexByte(key, '{')
		suffix := key[open+len(tag)+2:]
		return prefixShape(text[:min(open, len(text))]) + "{*}" + suffixShape(string(suffix[:min(len(suffix), maxShaped)]))
	}
	var version string
	if found := versioned.FindStringSubmatch(text); found != nil {
		version = found[1] + found[2]
	}
	name, _, more := strings.Cut(text[len(version):], ":")
	if more {
		return version + Stem(name) + ":*"
	}
	return version + Stem(name)
}

func prefixShape(prefix string) string {
	name, rest, more := strings.Cut(prefix, ":")
	switch {
	case rest != "":
		return Stem(name) + ":*"
	case more:
		return Stem(name) + ":"
	}
	return Stem(name)
}

func suffixShape(suffix string) string {
	parts := strings.SplitN(suffix, ":", 3)
	for i, part := range parts {
		parts[i] = Stem(part)
		if i == 2 || (i == 1 && parts[0] != "") {
			return strings.Join(parts[:i], ":") + ":*"
		}
	}
	return strings.Join(parts, ":")
}

// Stem keeps the words that a name starts with, and puts * for the rest.
func Stem(name string) string {
	if strings.Contains(name, "@") { // It may be an address.
		return "*@*"
	}
	rest := name
	for range maxWords {
		end := strings.IndexAny(rest, separators)
		word := rest
		if end >= 0 {
			word = rest[:end]
		}
		kept := name[:len(name)-len(rest)]
		if !isWord(word) {
			if control := strings.IndexFunc(word, unicode.IsControl); control >= 0 { // Celery ends its queues' names so.
				word = word[:control]
			}
			if letters := strings.TrimRight(word, "0123456789"); isWord(letters) && (len(word) < 8 || !isHex(letters)) {
				kept += letters
			}
			return withoutToken(kept) + "*"
		}
		if end < 0 {
			return name
		}
		rest = rest[end+1:]
	}
	return name[:len(name)-len(rest)] + "*"
}

// withoutToken drops the later words that have capitals: before a made-up word, they may be its start.
func withoutToken(words string) string {
	first := strings.IndexAny(words, separators)
	capital := strings.IndexFunc(words[first+1:], unicode.IsUpper)
	if first < 0 || capital < 0 {
		return words
	}
	return words[:strings.LastIndexAny(words[:first+1+capital], separators)+1]
}

func isHex(word string) bool { return strings.Trim(word, "abcdefABCDEF") == "" }

// isWord tells what a programmer wrote from what a program made up.
func isWord(word string) bool {
	letters, humps := 0, 0
	var previous rune
	for _, r := range word {
		if !unicode.IsLetter(r) {
			return false
		}
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			humps++
		}
		letters++
		previous = r
	}
	return letters <= maxLetters && humps <= 2 && (letters < 8 || !isHex(word))
}

package finding

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

var (
	// long matches what is long enough to be a session's id or a token.
	long = regexp.MustCompile(`[A-Za-z0-9+=_-]{22,}|[A-Za-z0-9+=]{16,}`)
	// written matches one word, or several in camel case, and then a number. Only three commands of Redis are longer than a word.
	written = regexp.MustCompile(`^(?:[A-Z]{0,15}|[a-z]{0,15}(?:[A-Z][a-z]{2,14}|Id|By|To|Of|In|On|At)*(?:ID|URL|V)?` +
		`|(?i:zremrangebyscore|zrevrangebyscore|georadiusbymember))\d{0,15}$`)
	// leadingWords matches what names the kind of a token, as in celery-task-meta-.
	leadingWords = regexp.MustCompile(`^(?:[a-z]{3,15}[_-])*`)
	// luaString has three groups for each way to quote: the opening, the text, and the closing, which the line may lack.
	// The line has been through errs.Printable, so each of its backslashes is doubled.
	luaString = regexp.MustCompile(`(')((?:\\{4}|\\{2}.|[^'])*)('?)|(")((?:\\{4}|\\{2}.|[^"])*)("?)|(\[=*\[)(.*?)(\]=*\]|$)`)
)

// Mask leaves text readable, but for what is long and not made of words, which may be a secret.
// A short hash stands for each such part, so that two can be told apart.
func Mask(text string) string {
	return long.ReplaceAllStringFunc(text, func(run string) string {
		for part := range strings.FieldsFuncSeq(run, func(r rune) bool { return r == '_' || r == '-' || r == '=' }) {
			if !written.MatchString(part) {
				sum := sha256.Sum256([]byte(run))
				return leadingWords.FindString(run) + "…" + hex.EncodeToString(sum[:3])
			}
		}
		return run
	})
}

// LuaShape is Mask for a line of a script that is to leave the sidecar. Its strings may be keys, so they become shapes, and a comment after code is left out.
func LuaShape(line string) string {
	shaped := luaString.ReplaceAllStringFunc(line, func(quoted string) string {
		opening, text, closing := unquote(quoted)
		if text == strings.ToUpper(text) && !strings.ContainsAny(text, "0123456789:@") { // A command or an option.
			return quoted
		}
		return opening + Shape([]byte(text)) + closing
	})
	code, _, _ := strings.Cut(shaped, " -- ")
	return Mask(code)
}

// unquote splits a match of luaString.
func unquote(quoted string) (opening, text, closing string) {
	groups := luaString.FindStringSubmatch(quoted)[1:]
	for groups[0] == "" {
		groups = groups[3:]
	}
	return groups[0], groups[1], groups[2]
}

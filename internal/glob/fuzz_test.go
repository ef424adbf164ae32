package glob

import (
	"cmp"
	"regexp"
	"testing"
)

func FuzzMatch(f *testing.F) {
	f.Add("{*}:spins", "{a}:spins", "*:spins")
	f.Add(`a?[^c-e\]]\*[x`, "abf*x", "a*")
	f.Add(`*a*[z-]\`, `aa-\`, "*")
	f.Add(`[\]a]`, "a", "*a]")
	f.Fuzz(func(t *testing.T, pattern, text, wide string) {
		got := Match(pattern, []byte(text))
		if want := plainMatch(runeEach(pattern), []rune(runeEach(text))); got != want {
			t.Fatalf("Match(%q, %q) is not %t", pattern, text, want)
		}
		if got && Covers(wide, pattern) && !Match(wide, []byte(text)) {
			t.Fatalf("%q is said to cover %q, but does not match %q", wide, pattern, text)
		}
	})
}

var (
	patternElement = regexp.MustCompile(`(?s)\\.|\[(\^?)((?:(?:\\.|[^\]])(?:-[^\]])?)*)\]?|.`)
	classElement   = regexp.MustCompile(`(?s)(?:\\(.)|(.))(?:-(.))?`)
)

// runeEach lets regexp, which reads runes, see each byte apart.
func runeEach(text string) string {
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

// plainMatch keeps, after each element of the pattern, every length of text that could have been matched.
func plainMatch(pattern string, text []rune) bool {
	reached := make([]bool, len(text)+1)
	reached[0] = true
	for _, element := range patternElement.FindAllStringSubmatch(pattern, -1) {
		next := make([]bool, len(reached))
		for n := range next {
			if element[0] == "*" {
				next[n] = reached[n] || n > 0 && next[n-1]
			} else {
				next[n] = n > 0 && reached[n-1] && accepts(element, string(text[n-1]))
			}
		}
		reached = next
	}
	return reached[len(text)]
}

func accepts(element []string, letter string) bool {
	whole, negated, class := element[0], element[1] != "", element[2]
	if whole[0] != '[' {
		return whole == "?" || whole == letter || whole == `\`+letter
	}
	for _, span := range classElement.FindAllStringSubmatch(class, -1) {
		from := span[1] + span[2]
		to := cmp.Or(span[3], from)
		if min(from, to) <= letter && letter <= max(from, to) {
			return !negated
		}
	}
	return negated
}

package glob

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern string
		yes, no []string
	}{
		{"", []string{""}, []string{"a"}},
		{"*", []string{"", "a/b", "\x00\r\n"}, nil},
		{"a?c", []string{"abc", "a\nc"}, []string{"ac", "abbc", "Abc", "aüc"}},
		{"{*}:spins", []string{"{}:spins", "{玩家}:spins", "{a}:x{b}:spins"}, []string{"a:spins", "{a}:spins#id:1"}},
		{"*ab*ab", []string{"abab", "aabaab"}, []string{"ab", "ababa"}},
		{"[a-c]", []string{"a", "c"}, []string{"d", "-", ""}},
		{"[c-a]", []string{"b"}, []string{"d"}},
		{"[^a-c]", []string{"d", "^"}, []string{"b", ""}},
		{`[\]-]`, []string{"]", "-"}, []string{`\`}},
		{"[ab", []string{"a"}, []string{"[ab"}},
		{"[]", nil, []string{"", "]", "[]"}},
		{`\*\?`, []string{"*?"}, []string{"a?", "*a"}},
		{`a\`, []string{`a\`}, []string{"a"}},
	} {
		for want, texts := range map[bool][]string{true: c.yes, false: c.no} {
			for _, text := range texts {
				if Match(c.pattern, []byte(text)) != want {
					t.Errorf("Match(%q, %q) is not %v", c.pattern, text, want)
				}
			}
		}
	}
}

func TestMatchAgreesWithRegexp(t *testing.T) {
	elements := [][2]string{{"a", "a"}, {"b", "b"}, {"*", ".*"}, {"?", "."}, {`\*`, `\*`}, {"[a*]", "[a*]"}, {"[^a]", "[^a]"}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var pattern, expression, text string
		for range random.IntN(6) {
			element := elements[random.IntN(len(elements))]
			pattern, expression = pattern+element[0], expression+element[1]
		}
		for range random.IntN(7) {
			text += string("ab*"[random.IntN(3)])
		}
		if want := regexp.MustCompile("^" + expression + "$").MatchString(text); Match(pattern, []byte(text)) != want {
			t.Fatalf("Match(%q, %q) is not %v", pattern, text, want)
		}
	}
}

// A matcher that backtracks to every star would never finish this.
func TestManyStars(t *testing.T) {
	if Match(strings.Repeat("a*", 50)+"b", []byte(strings.Repeat("a", 5000))) {
		t.Error("matched text that has no b")
	}
}

func TestMatchAny(t *testing.T) {
	patterns := []string{"a*", "b*"}
	if !MatchAny(patterns, []byte("bc")) || MatchAny(patterns, []byte("c")) || MatchAny(nil, nil) {
		t.Error("MatchAny must be true just when some pattern matches")
	}
}

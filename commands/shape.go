package commands

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
)

// shape is the set of keys that a template can produce.
type shape struct {
	text string
	// steps has a byte for each literal byte, and idStep or nameStep for a hole.
	steps          []int
	prefix, suffix []byte
	// middle is the literal text between two holes.
	middle  []byte
	pattern *regexp.Regexp
}

const (
	idStep = 256 + iota
	nameStep
)

var holes = regexp.MustCompile(`<id>|<name>`)

func newShape(text string) shape {
	literals := holes.Split(text, -1)
	s := shape{text: text, prefix: []byte(literals[0]), suffix: []byte(literals[len(literals)-1])}
	if len(literals) == 3 {
		s.middle = []byte(literals[1])
	}
	s.pattern = regexp.MustCompile("^" + strings.NewReplacer(
		"<id>", `(?P<id>[^{}]+)`, "<name>", `(?P<name>[A-Za-z0-9_.-]+)`).Replace(regexp.QuoteMeta(text)) + "$")
	for text != "" {
		step, size := int(text[0]), 1
		if strings.HasPrefix(text, "<id>") {
			step, size = idStep, len("<id>")
		} else if strings.HasPrefix(text, "<name>") {
			step, size = nameStep, len("<name>")
		}
		s.steps = append(s.steps, step)
		text = text[size:]
	}
	return s
}

// match returns the id and quota name that give key.
func (s *shape) match(key []byte) (id, name []byte, ok bool) {
	// Nearly all keys fail one of the cheap tests.
	tooLong := len(key) > len(s.text)+2*maxNameBytes
	endsMatch := bytes.HasPrefix(key, s.prefix) && bytes.HasSuffix(key, s.suffix)
	if tooLong || !endsMatch || !bytes.Contains(key, s.middle) {
		return nil, nil, false
	}
	parts := s.pattern.FindSubmatch(key)
	if parts == nil {
		return nil, nil, false
	}
	if at := s.pattern.SubexpIndex("name"); at > 0 {
		name = parts[at]
	}
	return parts[s.pattern.SubexpIndex("id")], name, true
}

// ambiguous reports whether two pairs of id and name could give one key.
func (s shape) ambiguous() bool {
	return strings.Contains(s.text, "<name>") && (len(s.middle) == 0 || isQuotaName(s.middle))
}

// overlaps reports whether some key has both shapes, by walking both at once over every byte.
func (s shape) overlaps(other shape) bool {
	type state struct{ a, b int }
	seen := map[state]bool{{}: true}
	for queue := ([]state{{}}); len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		for b := range 256 {
			for _, i := range s.advance(at.a, byte(b)) {
				for _, j := range other.advance(at.b, byte(b)) {
					if next := (state{i, j}); !seen[next] {
						seen[next] = true
						queue = append(queue, next)
					}
				}
			}
		}
	}
	return seen[state{len(s.steps), len(other.steps)}]
}

// advance returns the steps that can follow step i once it has taken b.
func (s shape) advance(i int, b byte) []int {
	switch {
	case i == len(s.steps):
	case s.steps[i] == int(b):
		return []int{i + 1}
	case s.steps[i] == idStep && !hasBraces([]byte{b}), s.steps[i] == nameStep && isQuotaName([]byte{b}):
		return []int{i, i + 1}
	}
	return nil
}

// shown writes an id as it would be typed in redis-cli.
func shown(id []byte) string {
	printable := errs.Printable(id)
	if strings.ContainsAny(printable, ` \'"`) {
		return `"` + strings.ReplaceAll(printable, `"`, `\"`) + `"`
	}
	return printable
}

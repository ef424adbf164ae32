package finding

import (
	"regexp"
	"slices"
	"strings"
)

// leastJoined is how many words must have been seen in one place before it is taken to vary, as a tenant's name does.
const leastJoined = 3

var (
	words = regexp.MustCompile(`\pL+`)
	stars = regexp.MustCompile(`\*+`)
)

// holder is who is exempt from what.
type holder struct{ rule, user string }

// joins has, for each holder, the wider globs that stand for a shape.
type joins map[holder]map[string][]string

// findJoins looks for uses of one command whose shapes are the same but for one word.
func findJoins(findings []Finding) joins {
	type pattern struct {
		holder
		command, globs string
	}
	// seen has the shapes of a use by the word that was taken out of them.
	seen := map[pattern]map[string][]string{}
	for _, f := range findings {
		if f.Rule == "managed_key" { // Its shapes are the layout's.
			continue
		}
		for _, use := range usesOf(f) {
			for _, word := range words.FindAllString(strings.Join(use, " "), -1) {
				p := pattern{holder{f.Rule, f.User}, f.Command, strings.Join(allWithout(use, word), " ")}
				if seen[p] == nil {
					seen[p] = map[string][]string{}
				}
				seen[p][word] = use
			}
		}
	}
	found := joins{}
	for p, uses := range seen {
		if len(uses) >= leastJoined {
			for word, use := range uses {
				found.add(p.holder, use, word)
			}
		}
	}
	return found
}

// usesOf returns the sets of shapes that are known to go together. Those of one use are no alternatives to each other.
func usesOf(f Finding) [][]string {
	if int(f.AtOnce) >= len(f.Globs) {
		return [][]string{f.Globs}
	}
	return slices.Collect(slices.Chunk(f.Globs, 1))
}

func (j joins) add(h holder, shapes []string, word string) {
	if j[h] == nil {
		j[h] = map[string][]string{}
	}
	for _, shape := range shapes {
		// Names that have nothing in common are not one pattern.
		if wider := without(shape, word); wider != shape && wider != "*" {
			j[h][shape] = Cover(j[h][shape], wider)
		}
	}
}

// apply returns the globs of a finding with its shapes joined, and those that were.
func (j joins) apply(f Finding) (globs, joined []string) {
	for _, shape := range f.Globs {
		wider := j[holder{f.Rule, f.User}][shape]
		if wider != nil {
			joined = append(joined, shape)
		}
		globs = Cover(Cover(globs, wider...), shape)
	}
	return globs, joined
}

func without(shape, word string) string {
	blanked := words.ReplaceAllStringFunc(shape, func(found string) string {
		if found == word {
			return "*"
		}
		return found
	})
	return stars.ReplaceAllString(blanked, "*")
}

func allWithout(shapes []string, word string) (globs []string) {
	for _, shape := range shapes {
		globs = append(globs, without(shape, word))
	}
	slices.Sort(globs)
	return globs
}

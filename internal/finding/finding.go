// Package finding is the lines of a report, as sidecars keep and share them and as the report command reads them.
package finding

import (
	"cmp"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/internal/glob"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	// WouldRefuse uses are those that only an audit let pass.
	WouldRefuse Level = "would_refuse"
	Refused     Level = "refused"
	// Unsupported uses are refused whatever the policy says.
	Unsupported Level = "unsupported"
	// Race is a pattern that loses data under concurrency.
	Race    Level = "race"
	Warning Level = "warning"
	// Note is a pattern that is often harmless.
	Note   Level = "note"
	Exempt Level = "exempt"
)

// Levels lists them, the most pressing first.
var Levels = []Level{WouldRefuse, Refused, Unsupported, Race, Warning, Note, Exempt}

// MaxGlobs bounds the Globs of a finding. Past it they are one that matches all.
const MaxGlobs = 32

// Kind is what makes two uses the same finding. It holds no key, only a Shape.
type Kind struct {
	Level   Level  `json:"level"`
	Rule    string `json:"rule"`
	Command string `json:"command"`
	Shape   string `json:"keys"`
	// Who is the User, or else the shape of the client's name, or else its library.
	Who  string `json:"who"`
	User string `json:"user"`
}

// Finding is one line of a report.
type Finding struct {
	Kind
	Count int64 `json:"count"`
	// Age is the seconds since the latest use.
	Age int64  `json:"age"`
	Fix string `json:"fix"`
	// Globs cover every key of these uses, where an exemption could be made of them.
	Globs []string `json:"globs"`
	// AtOnce is the most shapes that one use had, where that is several.
	AtOnce uint8 `json:"at_once,omitempty"`
	// Parameters cover those that CONFIG named. There are none unless every use named some.
	Parameters []string `json:"parameters,omitempty"`
}

// anotherRemedy stands between the remedies of a command that is unsupported in several ways.
const anotherRemedy = "; also, "

// Add takes in more uses of the same Kind.
func (f *Finding) Add(more Finding) {
	f.Count += more.Count
	f.Age = min(f.Age, more.Age)
	f.Globs = Cover(f.Globs, more.Globs...)
	f.AtOnce = max(f.AtOnce, more.AtOnce)
	if f.Parameters == nil || more.Parameters == nil {
		f.Parameters = nil
	} else {
		f.Parameters = Cover(f.Parameters, more.Parameters...)
	}
	if f.Level != Unsupported {
		return
	}
	for remedy := range strings.SplitSeq(more.Fix, anotherRemedy) {
		if !strings.Contains(f.Fix, remedy) {
			f.Fix += anotherRemedy + remedy
		}
	}
}

// Cover returns globs with more of them, in order. It never changes globs.
func Cover(globs []string, more ...string) []string {
	for _, next := range more {
		if slices.ContainsFunc(globs, func(known string) bool { return glob.Covers(known, next) }) {
			continue
		}
		globs = slices.DeleteFunc(slices.Clone(globs), func(known string) bool { return glob.Covers(next, known) })
		globs = append(globs, next)
		slices.Sort(globs)
	}
	if len(globs) > MaxGlobs {
		return []string{"*"}
	}
	return globs
}

// Merge joins the findings of each kind, and puts the most pressing first.
func Merge(all []Finding) []Finding {
	merged := []Finding{}
	places := map[Kind]int{}
	for _, f := range all {
		at, known := places[f.Kind]
		if !known {
			places[f.Kind] = len(merged)
			merged = append(merged, f)
			continue
		}
		merged[at].Add(f)
	}
	slices.SortFunc(merged, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(Levels, a.Level), slices.Index(Levels, b.Level)), cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Command, b.Command), cmp.Compare(a.Shape, b.Shape), cmp.Compare(a.Who, b.Who))
	})
	return merged
}

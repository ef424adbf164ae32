package tracking

import (
	"slices"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
)

// options are those of CLIENT TRACKING ON. Redis judges whether they go together.
type options struct {
	broadcast, optIn, optOut, noLoop bool
	prefixes                         []string
}

func readOptions(args [][]byte) (o options, err error) {
	for i := 0; i < len(args); i++ {
		switch word, hasValue := args[i], i+1 < len(args); {
		case catalog.Is(word, "BCAST"):
			o.broadcast = true
		case catalog.Is(word, "OPTIN"):
			o.optIn = true
		case catalog.Is(word, "OPTOUT"):
			o.optOut = true
		case catalog.Is(word, "NOLOOP"):
			o.noLoop = true
		case catalog.Is(word, "PREFIX") && hasValue:
			i++
			o.prefixes = append(o.prefixes, string(args[i]))
		case catalog.Is(word, "REDIRECT") && hasValue:
			return o, errs.Unsupported("CLIENT TRACKING takes no REDIRECT through atomgate; use RESP3, where invalidations come on the same connection",
				"leave out REDIRECT and use RESP3, where invalidations come on the same connection")
		default:
			return o, errs.ErrSyntax
		}
	}
	return o, nil
}

// after returns what is in force when o follows earlier options: prefixes add up, and the rest is replaced.
func (o options) after(earlier options) options {
	if o.broadcast && o.prefixes == nil {
		o.prefixes = []string{""}
	}
	o.prefixes = slices.Concat(earlier.prefixes, o.prefixes)
	slices.Sort(o.prefixes)
	o.prefixes = slices.Compact(o.prefixes)
	return o
}

func (o options) prefixBytes() (size int) {
	const overhead = 32
	for _, prefix := range o.prefixes {
		size += len(prefix) + overhead
	}
	return size
}

// words names the options as CLIENT TRACKINGINFO does.
func (o options) words(caching bool) (words []string) {
	for _, flag := range []struct {
		word string
		set  bool
	}{
		{"bcast", o.broadcast},
		{"optin", o.optIn},
		{"optout", o.optOut},
		{"caching-" + o.cachingWord(), caching},
		{"noloop", o.noLoop},
	} {
		if flag.set {
			words = append(words, flag.word)
		}
	}
	return words
}

func (o options) cachingWord() string {
	if o.optOut {
		return "no"
	}
	return "yes"
}

func (o options) command() []byte {
	words := append([]string{"CLIENT", "TRACKING", "ON"}, o.words(false)...)
	for _, prefix := range o.prefixes {
		words = append(words, "PREFIX", prefix)
	}
	return resp.Command(words...)
}

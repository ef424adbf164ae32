package commands

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
)

// The words of per that came before BY, and keep their own keys and options.
const (
	subjectWord = "subject"
	memberWord  = "member"
)

// byValue says which count of a quota with per: word a call means.
type byValue struct {
	word  string
	value []byte
}

// byValues are those of one call, sorted by word.
type byValues []byValue

// find returns the place of a word, or the place that it would have.
func (b byValues) find(word string) (at int, found bool) {
	return slices.BinarySearchFunc(b, word, func(v byValue, word string) int { return strings.Compare(v.word, word) })
}

func (b byValues) has(word string) bool {
	_, found := b.find(word)
	return found
}

// reaches reports whether the call says which of q's counts it means.
func (b byValues) reaches(q *quota) bool { return q.per == "" || b.has(q.per) }

// reached drops the quotas that count by a word which the call lacks.
func (b byValues) reached(quotas []quota) []quota {
	return slices.DeleteFunc(quotas, func(q quota) bool { return !b.reaches(&q) })
}

// appendMeaning adds the values to a request's meaning. None is empty or holds #, so no two sets give the same text.
func (b byValues) appendMeaning(meaning []byte) []byte {
	if at, found := b.find(memberWord); found {
		meaning = append(append(meaning, '#'), b[at].value...)
	}
	for _, v := range b {
		if v.word != memberWord {
			meaning = append(append(meaning, "##"+v.word+":"...), v.value...)
		}
	}
	return meaning
}

// whyNotWord says why nothing can be counted by a word, or gives "".
func whyNotWord(word string) string {
	switch {
	case word == subjectWord:
		return "needs no value, since every call names its subject"
	case word == "" || !isQuotaName([]byte(word)):
		return "must hold only letters, digits, '_', '.' and '-'"
	}
	return ""
}

// byOption reads what follows BY.
func (p quotaPlanner) byOption(r *quotaRequest) {
	given := p.word("BY")
	word := strings.ToLower(string(given))
	if cause := whyNotWord(word); cause != "" {
		p.reject("BY", given, cause)
	}
	p.byValue(r, word, "BY "+word)
}

// byValue reads the value of a word. name is what errors call it.
func (p quotaPlanner) byValue(r *quotaRequest, word, name string) {
	value := p.id(name)
	at, twice := r.by.find(word)
	switch {
	case bytes.IndexByte(value, '#') >= 0:
		p.reject(name, value, "must not hold #, which marks companion keys")
	case twice:
		p.fail(errs.Bad("option " + optionOf(word) + " is given twice"))
	case len(r.by) == config.MaxJoined:
		p.fail(errs.Bad(fmt.Sprintf("one call may count by at most %d words", config.MaxJoined)))
	default:
		p.by = slices.Insert(p.by[:len(r.by)], at, byValue{word, value})
		r.by = p.by
	}
}

// optionOf is how a caller gives the value of a word.
func optionOf(word string) string {
	if word == memberWord {
		return "MEMBER"
	}
	return "BY " + word
}

func needsValue(name, word string) error {
	return errs.Bad("quota " + errs.Quote(name) + " counts for each " + word + ", so it needs " + optionOf(word))
}

// addHashes adds what stands for the values in a receipt, which has no room for arbitrary bytes.
func (p quotaPlanner) addHashes(by byValues) {
	p.text = p.text[:0]
	for _, v := range by {
		hash := fingerprint(v.value)
		p.text = append(p.text, hash[:]...)
	}
	p.args.Add(p.text)
}

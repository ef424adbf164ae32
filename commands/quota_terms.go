package commands

import "strconv"

// counts are the quotas of one call of a script that includes lib/quota/core.lua.
type counts struct {
	quotas []quota
	// mains has the main key of each.
	mains [][]byte
	by    byValues
	// keysBefore is how many keys of other quotas the call has before theirs.
	keysBefore int
}

// countsOf records the main keys of r's quotas, and returns them with that of its first name.
func (p quotaPlanner) countsOf(r *quotaRequest, quotas []quota) (c counts, owner []byte) {
	start := len(p.mainKeys)
	firstIsCounted := len(quotas) > 0 && quotas[0].name == r.first.name
	if !firstIsCounted {
		p.mainKey(r.first.key, r.subject)
	}
	for i := range quotas {
		p.mainKey(quotas[i].key, r.subject)
	}
	return counts{quotas: quotas, mains: p.mainKeys[len(p.mainKeys)-len(quotas):], by: r.by}, p.mainKeys[start]
}

// countKey is the key that the companions of the ith quota are named after: its main key, or that of the value it counts by.
func (p quotaPlanner) countKey(c counts, i int) []byte {
	word := c.quotas[i].per
	if word == "" {
		return c.mains[i]
	}
	at, _ := c.by.find(word)
	if word == memberWord {
		return p.companion(c.mains[i], memberKind, c.by[at].value)
	}
	return p.companion(c.mains[i], byKind+word+":", c.by[at].value)
}

// keyKinds yields the kinds of q's keys, in the order of lib/quota/core.lua.
func (q *quota) keyKinds(yield func(kind string)) {
	for _, kind := range q.storedAs().keys {
		yield(kind)
	}
	if q.adjustable {
		yield(overrideKind)
		yield(bonusKind)
	}
	if q.block > 0 {
		yield(blockKind)
	}
}

// addCountKeys returns how many keys it added.
func (p quotaPlanner) addCountKeys(c counts) int {
	before := p.keys.N
	for i := range c.quotas {
		key := p.countKey(c, i)
		c.quotas[i].keyKinds(func(kind string) {
			if kind == "" {
				p.keys.Add(key)
			} else {
				p.keys.Add(p.companion(key, kind, nil))
			}
		})
	}
	return p.keys.N - before
}

// lastLimit is the limit for a command that is not told the plan. It leaves a bucket at the rate that it has.
const lastLimit = 0

// windowAccess says whether a call may open windows. One that cannot needs no calendar, and so no clock.
type windowAccess bool

const (
	mayOpen   windowAccess = true
	opensNone windowAccess = false
)

// addTerms adds the argument that lib/quota/core.lua parses.
func (p quotaPlanner) addTerms(c counts, opens windowAccess) {
	p.text = p.appendTerms(p.text[:0], c, opens)
	p.args.Add(p.text)
}

func (p quotaPlanner) appendTerms(terms []byte, c counts, opens windowAccess) []byte {
	firstKey := int64(c.keysBefore + 1)
	for i := range c.quotas {
		q := &c.quotas[i]
		terms = q.appendName(terms)
		terms = append(append(terms, q.storedAs().name...), ' ')
		terms = append(strconv.AppendInt(terms, firstKey, 10), ' ')
		terms = append(strconv.AppendInt(terms, max(q.limit, 0), 10), ' ')
		terms = append(q.appendTraits(terms, c.by), ' ')
		if opens == mayOpen || !q.algorithm.opensWindows {
			terms = p.appendWindow(terms, q, c.mains[i])
		}
		q.keyKinds(func(string) { firstKey++ })
	}
	return terms
}

// appendName starts q's terms.
func (q *quota) appendName(dst []byte) []byte {
	dst = append(append(dst, ';'), q.name...)
	if q.per != "" {
		dst = append(dst, '@')
	}
	if q.per != "" && q.per != memberWord {
		dst = append(append(dst, q.per...), ':')
	}
	return append(dst, ' ')
}

func (q *quota) appendTraits(dst []byte, by byValues) []byte {
	dst = appendLetters(append(dst, '-'), "acsr", q.adjustable, q.countsCalls, q.shadow, q.recalls)
	if q.per != "" {
		at, _ := by.find(q.per)
		dst = strconv.AppendInt(append(dst, 'v'), int64(1+at*fingerprintSize), 10)
	}
	if q.block > 0 {
		dst = strconv.AppendInt(append(dst, 'b'), q.block, 10)
	}
	return dst
}

// appendLetters appends the letter of each flag that is set.
func appendLetters(dst []byte, letters string, flags ...bool) []byte {
	for i, set := range flags {
		if set {
			dst = append(dst, letters[i])
		}
	}
	return dst
}

// appendWindow appends nothing for a balance, or an undeclared quota whose window was not given.
func (p quotaPlanner) appendWindow(dst []byte, q *quota, key []byte) []byte {
	switch w := q.window; {
	case w == window{}:
		return dst
	case w.calendar == nil:
		return strconv.AppendInt(dst, w.millis, 10)
	case q.algorithm == zoned:
		return append(dst, w.calendar.around(p.clock(key)).spaced...)
	default:
		return append(dst, w.calendar.around(p.clock(key)).boundaries...)
	}
}

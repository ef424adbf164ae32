package commands

import "strconv"

// counts are the quotas of one call of a script that includes lib/quota/core.lua.
type counts struct {
	quotas []quota
	// mains has the main key of each.
	mains  [][]byte
	member []byte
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
	return counts{quotas, p.mainKeys[len(p.mainKeys)-len(quotas):], r.member}, p.mainKeys[start]
}

// countKey is the key that the companions of the ith quota are named after: its main key, or its member's.
func (p quotaPlanner) countKey(c counts, i int) []byte {
	if c.quotas[i].perMember {
		return p.companion(c.mains[i], memberKind, c.member)
	}
	return c.mains[i]
}

func (p quotaPlanner) addCountKeys(c counts) {
	for i := range c.quotas {
		q, key := &c.quotas[i], p.countKey(c, i)
		for _, kind := range q.algorithm.keys {
			if kind == "" {
				p.keys.Add(key)
			} else {
				p.keys.Add(p.companion(key, kind, nil))
			}
		}
		if q.adjustable {
			p.keys.Add(p.companion(key, overrideKind, nil))
			p.keys.Add(p.companion(key, bonusKind, nil))
		}
	}
}

// addMemberHash adds what stands for the member in a receipt, which has no room for arbitrary bytes.
func (p quotaPlanner) addMemberHash(c counts) {
	if c.member == nil {
		p.args.AddString("")
		return
	}
	hash := fingerprint(c.member)
	p.args.Add(hash[:])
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
	terms := p.text[:0]
	for i := range c.quotas {
		q := &c.quotas[i]
		terms = append(append(terms, q.name...), ' ')
		terms = append(append(terms, q.algorithm.name...), ' ')
		terms = append(strconv.AppendInt(terms, max(q.limit, 0), 10), ' ')
		terms = append(q.appendTraits(terms), ' ')
		if opens == mayOpen || !q.algorithm.opensWindows {
			terms = p.appendWindow(terms, q, c.mains[i])
		}
		terms = append(terms, ';')
	}
	p.args.Add(terms)
	p.text = terms
}

func (q *quota) appendTraits(dst []byte) []byte {
	dst = append(dst, '-')
	for i, has := range [...]bool{q.adjustable, q.countsCalls, q.perMember, q.shadow, q.recalls} {
		if has {
			dst = append(dst, "acmsr"[i])
		}
	}
	return dst
}

// appendWindow appends nothing for an undeclared quota whose window was not given.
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

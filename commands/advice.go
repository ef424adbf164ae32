package commands

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
)

// managedKey is a key of the layout, or a companion of one.
type managedKey struct {
	family   string
	id, name []byte
	// companion is what follows the main key's #, or nil.
	companion []byte
}

func (t *Table) identify(key []byte) (managedKey, bool) {
	mains := [3][]byte{key}
	var companion []byte
	if end := bytes.IndexByte(key, '}'); end > 0 {
		if mark := bytes.IndexByte(key[end:], '#'); mark > 0 {
			mains[1], companion = key[:end+mark], key[end+mark+1:]
			if mark == 1 && key[0] == '{' {
				mains[2] = key[1:end]
			}
		}
	}
	for _, main := range mains {
		for i := range t.layout.families {
			family := &t.layout.families[i]
			if id, name, ok := family.shape.match(main); ok {
				return managedKey{family.kind, id, name, companion}, true
			}
		}
	}
	return managedKey{}, false
}

// idHole stands in advice for the id of a key.
const idHole = "<id>"

// Manager returns the commands to use on key, if it is a key of the layout or a companion of one.
// It is a released name, which the sidecar itself does not need.
func (t *Table) Manager(key []byte) (use string, managed bool) {
	k, managed := t.identify(key)
	if !managed {
		return "", false
	}
	return strings.ReplaceAll(t.commandsFor(k), idHole, shown(k.id)), true
}

// Advise says what to do in place of changing a managed key, or only its expiry, with <id> for the id that it
// also returns. It offers no command that would not do that job, and is "" for a key that is not managed.
func (t *Table) Advise(key []byte, expires bool) (advice, id string) {
	k, managed := t.identify(key)
	if !managed {
		return "", ""
	}
	switch k.family {
	case "lock":
		advice = t.adviseOnHold(k, expires)
	case "board":
		advice = t.adviseOnBoard(&k, expires)
	case "counter":
		advice = t.adviseOnCounter(k, expires)
	default:
		advice = t.adviseOnQuota(k, expires)
	}
	return advice, shown(k.id)
}

const tidiedAway = "atomgate removes it when it is no longer needed"

func (t *Table) adviseOnHold(k managedKey, expires bool) string {
	var family, use string
	switch string(k.companion) {
	case "":
		family, use = "LOCK", t.commandsFor(k)
	case semaphoreKind, semaphoreKind + "#" + recordKind:
		family, use = "SEM", "SEM.RELEASE <id> token"
	case onceKind:
		family, use = "ONCE", "ONCE.ABORT <id> token"
	case onceKind + "#" + recordKind:
		if expires {
			return "finished work is kept for as long as its ONCE.DONE said, or until ONCE.RESET <id>"
		}
		family, use = "ONCE", "ONCE.RESET <id> or ONCE.ABORT <id> token, for finished and for running work"
	default:
		return tidiedAway
	}
	if expires {
		return "use " + family + ".EXTEND <id> token ttl"
	}
	if !t.hasBuiltin(family + ".BREAK") {
		return "use " + use
	}
	return "to end another's hold, use " + family + ".BREAK <id> fence, with the fence that GATE.HOLDS lists; else use " + use
}

func (t *Table) hasBuiltin(name string) bool {
	return slices.ContainsFunc(t.commands, func(command *Command) bool { return command.Name == name && !command.Custom })
}

// adviseOnBoard adds the label of a period to k's id.
func (t *Table) adviseOnBoard(k *managedKey, expires bool) string {
	periods := t.boardOf(k.id).periods
	label, ofPeriod := strings.CutPrefix(string(k.companion), periodKind)
	switch {
	case k.companion == nil && periods != nil:
		return "no command reaches it while the board has a period; take that off in the config, and use BOARD.CLEAR <id>"
	case k.companion == nil && expires:
		return "a board lasts until BOARD.CLEAR <id>, unless the config gives it a period"
	case k.companion == nil:
		return "use " + t.commandsFor(*k)
	case !ofPeriod || expires || periods == nil:
		return tidiedAway
	}
	if _, named := periods.Find(label); !named {
		return tidiedAway
	}
	k.id = fmt.Appendf(nil, "%s@%s", k.id, label)
	return "use " + t.commandsFor(*k)
}

func (t *Table) adviseOnCounter(k managedKey, expires bool) string {
	switch {
	case k.companion != nil:
		return tidiedAway
	case expires:
		return "give COUNTER.INCR a TTL, which applies while the counter has none"
	}
	return "use " + t.commandsFor(k)
}

func (t *Table) adviseOnQuota(k managedKey, expires bool) string {
	name := cmp.Or(string(k.name), spinsName)
	q := t.knownQuota([]byte(name))
	if q == nil {
		q = &quota{rules: undeclaredRules}
	}
	subject, by := name+" <id>", ""
	if q.per != "" {
		by = " " + optionOf(q.per) + " value"
	}
	kind := k.companion[bytes.LastIndexByte(k.companion, '#')+1:]
	switch {
	case string(kind) == overrideKind && q.adjustable:
		return "use QUOTA.OVERRIDE " + subject + " limit" + by + ", with NONE as the limit to remove it"
	case string(kind) == bonusKind && q.adjustable, string(kind) == balanceKind && q.algorithm == balance:
		return "use QUOTA.GRANT " + subject + " units ID request-id" + by + ", with negative units to take some back"
	case slices.Contains([]string{overrideKind, bonusKind, balanceKind}, string(kind)):
		return "no command reaches it until the config declares the quota as it was, adjustable or a balance"
	case q.algorithm == balance, q.parts != nil, !q.countsIn(k.companion, string(kind)):
		return tidiedAway
	case expires:
		return "a quota expires with its window"
	case k.companion == nil:
		return "use " + t.commandsFor(k)
	}
	return "use QUOTA.RESET " + subject + by
}

// countsIn reports whether QUOTA.RESET clears a companion, whose last part is kind, or for nil the main key.
func (q *quota) countsIn(companion []byte, kind string) bool {
	ofValue := bytes.HasPrefix(companion, []byte(memberKind)) || bytes.HasPrefix(companion, []byte(byKind))
	if q.per != "" {
		return ofValue && !strings.HasPrefix(kind, receiptKind) && !strings.HasPrefix(kind, grantKind)
	}
	return !ofValue && (slices.Contains(q.algorithm.keys, kind) || (kind == blockKind && q.block > 0))
}

func (t *Table) commandsFor(k managedKey) string {
	switch k.family {
	case "spins":
		return "TRYSPIN <id> or QUOTA.RESET spins <id>"
	case "counter":
		return "COUNTER.INCR <id> or COUNTER.RESET <id>"
	case "board":
		return "BOARD.ADD <id> member score, BOARD.REMOVE <id> member or BOARD.CLEAR <id>"
	case "lock":
		return "LOCK.ACQUIRE <id> token ttl or LOCK.RELEASE <id> token"
	}
	subject := string(k.name) + " <id>"
	if t.knownQuota(k.name) == nil {
		return "QUOTA.TAKE " + subject + " LIMIT n WINDOW window or QUOTA.RESET " + subject
	}
	return "QUOTA.TAKE " + subject + " or QUOTA.RESET " + subject
}

// adviseOnParts offers a quota of a group that takes overrides or grants.
func (q *quota) adviseOnParts() string {
	for _, part := range q.parts {
		if part.adjustable || part.algorithm == balance {
			return "name one of its quotas, such as " + errs.Quote(part.name)
		}
	}
	return "name one of its quotas, once the config declares that with adjustable: true"
}

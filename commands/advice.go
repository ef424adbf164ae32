package commands

import (
	"bytes"
	"fmt"
	"strings"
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
	kind, _, _ := strings.Cut(string(k.companion), "#")
	label, ofPeriod := strings.CutPrefix(kind, periodKind)
	advice = "use " + t.commandsFor(k)
	switch {
	case kind == semaphoreKind:
		advice = "use SEM.RELEASE <id> token or SEM.EXTEND <id> token ttl"
	case kind == onceKind:
		advice = "use ONCE.RESET <id> or ONCE.ABORT <id> token"
	case ofPeriod && k.family == "board" && !expires:
		k.id = fmt.Appendf(nil, "%s@%s", k.id, label)
	case k.companion != nil:
		advice = "atomgate removes it when it is no longer needed"
	case expires:
		advice = expiryAdvice(k.family)
	}
	return advice, shown(k.id)
}

func expiryAdvice(family string) string {
	switch family {
	case "lock":
		return "use LOCK.EXTEND <id> token ttl"
	case "counter":
		return "give COUNTER.INCR a TTL, which applies while the counter has none"
	case "board":
		return "a board lasts until BOARD.CLEAR <id>, unless the config gives it a period"
	}
	return "a quota expires with its window"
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

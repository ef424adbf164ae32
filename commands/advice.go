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

// Manager returns the commands to use on key, if it is a key of the layout or a companion of one.
func (t *Table) Manager(key []byte) (use string, managed bool) {
	k, managed := t.identify(key)
	if !managed {
		return "", false
	}
	return t.commandsFor(k), true
}

// Advise says what to do in place of changing a managed key, or only its expiry. It offers no command that would not do that job.
func (t *Table) Advise(key []byte, expires bool) (fix string, managed bool) {
	k, managed := t.identify(key)
	if !managed {
		return "", false
	}
	id := shown(k.id)
	kind, _, _ := strings.Cut(string(k.companion), "#")
	label, ofPeriod := strings.CutPrefix(kind, periodKind)
	switch {
	case kind == semaphoreKind:
		return "use SEM.RELEASE " + id + " token or SEM.EXTEND " + id + " token ttl", true
	case kind == onceKind:
		return "use ONCE.RESET " + id + " or ONCE.ABORT " + id + " token", true
	case ofPeriod && k.family == "board" && !expires:
		k.id = fmt.Appendf(nil, "%s@%s", k.id, label)
	case k.companion != nil:
		return "atomgate removes it when it is no longer needed", true
	case expires:
		return expiryAdvice(k.family, id), true
	}
	return "use " + t.commandsFor(k), true
}

func expiryAdvice(family, id string) string {
	switch family {
	case "lock":
		return "use LOCK.EXTEND " + id + " token ttl"
	case "counter":
		return "give COUNTER.INCR a TTL, which applies while the counter has none"
	case "board":
		return "a board lasts until BOARD.CLEAR " + id + ", unless the config gives it a period"
	}
	return "a quota expires with its window"
}

func (t *Table) commandsFor(k managedKey) string {
	var format string
	switch k.family {
	case "spins":
		format = "TRYSPIN ID or QUOTA.RESET spins ID"
	case "counter":
		format = "COUNTER.INCR ID or COUNTER.RESET ID"
	case "board":
		format = "BOARD.ADD ID member score, BOARD.REMOVE ID member or BOARD.CLEAR ID"
	case "lock":
		format = "LOCK.ACQUIRE ID token ttl or LOCK.RELEASE ID token"
	default:
		subject := string(k.name) + " " + shown(k.id)
		if t.knownQuota(k.name) == nil {
			return "QUOTA.TAKE " + subject + " LIMIT n WINDOW window or QUOTA.RESET " + subject
		}
		return "QUOTA.TAKE " + subject + " or QUOTA.RESET " + subject
	}
	return strings.ReplaceAll(format, "ID", shown(k.id))
}

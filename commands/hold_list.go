package commands

import (
	"regexp"
	"strings"

	"github.com/atomgate/atomgate/internal/call"
)

var holdKinds = []*holdKind{locks, semaphores, onces}

// ListHold returns the call that lists the holders of a "lock", "semaphore" or "once" as lib/listing.lua does,
// and the key to which permissions apply. The call is nil if nothing can have that kind and name.
func (t *Table) ListHold(kind, name string) (list *call.Call, mainKey []byte) {
	for _, family := range holdKinds {
		p := Planner{table: t, parser: parser{rest: [][]byte{[]byte(name)}}}
		if id := p.id("name"); family.name == kind && p.err == nil {
			list = &call.Call{ReadOnly: true, Unbounded: true}
			p.onHold(list, family.list, p.holdOn(family, id), true)
			list.Merge = call.Alone
			return list, p.mainKeys[0]
		}
	}
	return nil, nil
}

// HoldAt returns the hold that cannot be held without key. kind is "" if there is none.
func (t *Table) HoldAt(key []byte) (kind, name string) {
	k, _ := t.identify(key)
	for _, family := range holdKinds {
		if k.family == "lock" && string(k.companion) == family.mainKind && (k.companion == nil) == (family.mainKind == "") {
			return family.name, string(k.id)
		}
	}
	return "", ""
}

var (
	plainStart  = regexp.MustCompile(`^[\w:./@ -]*`)
	globEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
)

// HoldPattern returns a MATCH for SCAN that finds at least the keys of the holds whose names match a glob.
func (t *Table) HoldPattern(names string) string {
	lock := t.layout.lock
	pattern := globEscapes.Replace(lock.before) + plainStart.FindString(names) + "*" + globEscapes.Replace(lock.after) + "*"
	if !strings.Contains(lock.before, "{") {
		return "*" + pattern // Its companions start with a brace.
	}
	return pattern
}

package commands

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/config"
)

// The kinds of companion. A main key K has companions K#kind if it is tagged
// and {K}#kind if not, and both hash to K's slot.
const (
	receiptKind   = "id:"
	markKind      = "window"
	memberKind    = "member:"
	byKind        = "by:"
	blockKind     = "block"
	balanceKind   = "balance"
	compactKind   = "fixed"
	slidingKind   = "sliding"
	bucketKind    = "bucket"
	endKind       = "end"
	overrideKind  = "override"
	bonusKind     = "bonus"
	grantKind     = "grant:"
	periodKind    = "period:"
	fenceKind     = "fence"
	indexKind     = "index"
	placesKind    = "places"
	dataKind      = "data"
	queueKind     = "queue"
	seenKind      = "seen"
	semaphoreKind = "sem"
	onceKind      = "once"
	recordKind    = "record"
	fleetKind     = "fleet:"
	markerKind    = "wait"
	// wakeKind names a channel, not a key.
	wakeKind = "free"
)

func appendCompanion(dst, main []byte, kind string) []byte {
	if bytes.IndexByte(main, '{') >= 0 {
		dst = append(dst, main...)
	} else {
		dst = append(append(append(dst, '{'), main...), '}')
	}
	return append(append(dst, '#'), kind...)
}

// template is a key with a hole for an id.
type template struct{ before, after string }

func (t template) fill(dst, id []byte) []byte {
	return append(append(append(dst, t.before...), id...), t.after...)
}

// named fills in a quota's name.
func (t template) named(name string) template {
	return template{strings.Replace(t.before, "<name>", name, 1), strings.Replace(t.after, "<name>", name, 1)}
}

// parseTemplate reads a template whose id is written as hole.
func parseTemplate(text, hole string) (template, error) {
	before, after, _ := strings.Cut(text, hole)
	literal := strings.Replace(strings.Replace(text, "{"+hole+"}", hole, 1), hole, "", 1)
	switch {
	case strings.Count(text, hole) != 1:
		return template{}, fmt.Errorf("%q must hold %s once", text, hole)
	case strings.ContainsAny(literal, "{}"):
		return template{}, fmt.Errorf("%q may have braces only as {%s}", text, hole)
	case strings.Contains(text, "#"):
		return template{}, fmt.Errorf("%q must not hold #, which marks companion keys", text)
	case strings.Replace(literal, "<name>", "", 1) == "":
		return template{}, fmt.Errorf("%q needs some literal text", text)
	}
	return template{before, after}, nil
}

type layout struct {
	spins, quota, counter, board, lock template
	families                           []family
}

// family is the set of main keys of one kind.
type family struct {
	kind  string
	shape shape
}

func newLayout(cfg config.Layout) (layout, error) {
	var l layout
	for _, k := range []struct {
		kind, text string
		into       *template
	}{
		{"spins", cfg.Spins, &l.spins},
		{"quota", cfg.Quota, &l.quota},
		{"counter", cfg.Counter, &l.counter},
		{"board", cfg.Board, &l.board},
		{"lock", cfg.Lock, &l.lock},
	} {
		var err error
		if *k.into, err = parseTemplate(k.text, "<id>"); err != nil {
			return l, fmt.Errorf("keys.layout.%s %w", k.kind, err)
		}
		names := strings.Count(k.text, "<name>")
		wrongNames := (k.kind == "quota") != (names == 1) || names > 1
		otherHoles := strings.Count(k.text, "<") != 1+names
		if wrongNames || otherHoles {
			return l, fmt.Errorf("keys.layout.%s %q may hold only <id>, and for quota must also hold <name> once", k.kind, k.text)
		}
		added := family{k.kind, newShape(k.text)}
		if added.shape.ambiguous() {
			return l, fmt.Errorf("keys.layout.quota %q could give two quotas the same key; put a ':' between <id> and <name>", k.text)
		}
		for _, other := range l.families {
			if added.shape.overlaps(other.shape) {
				return l, fmt.Errorf("keys.layout.%s and keys.layout.%s could produce the same key; give each its own prefix", other.kind, k.kind)
			}
		}
		l.families = append(l.families, added)
	}
	return l, nil
}

// MarkerKey returns one of many keys, spread over the slots, that hold nothing and that only the sidecar writes.
func (t *Table) MarkerKey(n uint32) []byte {
	id := strconv.AppendUint([]byte("atomgate-"), uint64(n), 10)
	return appendCompanion(nil, t.layout.lock.fill(nil, id), markerKind)
}

// FleetKey returns one of the keys, all in one slot, through which a fleet's sidecars share their reports.
func (t *Table) FleetKey(fleet, part string) string {
	return string(appendCompanion(nil, t.layout.lock.fill(nil, []byte("atomgate-"+fleet)), fleetKind)) + part
}

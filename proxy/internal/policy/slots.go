package policy

import (
	"slices"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/internal/keyslot"
)

// span is what cross_slot keeps of a transaction that it may let pass.
type span struct {
	// crossed is set once it has a stray key, in another slot. Each further command is then a part of that violation.
	crossed bool
	stray   []byte
	globs   []string
	// rules is the policy that missed belongs to. It marks the exemptions that do not cover some key.
	rules  *Rules
	missed []bool
}

// CheckSlots applies cross_slot.
func (r *Rules) CheckSlots(u *Use) error {
	keys := u.Keys
	switch {
	case len(keys) == 0, !r.crossSlot.on() && !u.Cluster:
		return nil
	case !u.InTransaction && (len(keys) == 1 || u.Traits&Splits != 0):
		return nil
	}
	first, other := keys[0], keys[keyslot.Stray(keys)]
	if u.FirstKey != nil && keyslot.Of(u.FirstKey) != keyslot.Of(first) {
		first, other = u.FirstKey, first
	}
	crosses := keyslot.Of(first) != keyslot.Of(other)
	mayPass := !u.Cluster && (r.audit || r.crossSlot.mode == config.Warn || r.crossSlot.exemptions != nil)
	tx := &span{}
	if u.InTransaction && mayPass {
		tx = r.follow(u)
	}
	if !crosses && !tx.crossed {
		return nil
	}
	if !crosses {
		first = tx.stray
	}

	b := violation{key: other, advice: "give the keys one hash tag, or send their commands apart"}
	if u.Cluster {
		r.report.add(newFinding(finding.Unsupported, r.crossSlot.name, u, b), true)
	} else if !r.record(&r.crossSlot, u, b, r.exemptsSpan(u, tx), tx.globs) {
		if !tx.crossed {
			tx.crossed, tx.stray = true, slices.Clone(other)
		}
		return nil
	}
	return errs.CrossSlot(first, other, r.slotFix(first, other))
}

// follow adds a command's keys to its transaction's span.
func (r *Rules) follow(u *Use) *span {
	if u.FirstKey == nil || u.History.span == nil {
		u.History.span = &span{rules: r, missed: make([]bool, len(r.crossSlot.exemptions))}
	}
	tx := u.History.span
	tx.globs = cover(tx.globs, u.Keys)
	for i := range tx.missed {
		tx.missed[i] = tx.missed[i] || !tx.rules.crossSlot.exemptions[i].covers(u.Keys)
	}
	return tx
}

// exemptsSpan goes by the exemptions that a transaction began under.
func (r *Rules) exemptsSpan(u *Use, tx *span) bool {
	exemptions := r.crossSlot.exemptions
	if tx.rules != nil && tx.rules.crossSlot.exemptions != nil {
		exemptions = tx.rules.crossSlot.exemptions
	}
	for i := range exemptions {
		missed := i < len(tx.missed) && tx.missed[i]
		if !missed && exemptions[i].fits(u) {
			return true
		}
	}
	return false
}

// slotFix never renames a key that atomgate builds.
func (r *Rules) slotFix(a, b []byte) string {
	if r.manages(b) {
		a, b = b, a
	}
	switch {
	case r.manages(b):
		return "atomgate builds both from their ids, so send their commands apart, as in a pipeline"
	case r.manages(a):
		return "give the other that key's hash tag, as in " + errs.Quote("{"+string(keyslot.Tag(a))+"}:"+withoutBraces.Replace(string(b)))
	}
	return errs.CrossSlotFix(a, b)
}

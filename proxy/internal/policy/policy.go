// Package policy holds the rules that a platform team sets on commands, and the report of what broke them.
package policy

import (
	"bytes"
	"strings"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/glob"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
)

// Traits is what the rules need to know of a command.
type Traits uint16

// The traits.
const (
	Dangerous Traits = 1 << iota
	RawScript
	// Splits marks the commands that are split by slot in front of a cluster.
	Splits
	// Channels marks commands whose keys are channels.
	Channels
	// Gets, Sets and Deletes mark the commands that read, replace and remove a whole string.
	Gets
	Sets
	Deletes
	// Expires marks the commands that change only an expiry.
	Expires
)

// Use is one command as the rules see it.
type Use struct {
	Command string
	Traits  Traits
	Args    [][]byte
	Keys    *catalog.Keys
	// Who is the user, or else the client's name.
	Who string
	// Cluster makes cross_slot refuse whatever its mode.
	Cluster bool
	// InTransaction is set after MULTI, and for WATCH. Anchor is then the transaction's first key, if it has one.
	InTransaction bool
	Anchor        []byte
}

type rule struct {
	name string
	mode config.Mode
}

// Rules is the policy of one configuration.
type Rules struct {
	crossSlot, keyLayout, managedKey, dangerous, rawScript, inlineLimit, lockWithoutTTL, readModifyWrite rule

	allow  []string
	advise Adviser
	report *Report
}

// Adviser says whether atomgate manages a key, and what to do in place of changing it, or only its expiry.
type Adviser func(key []byte, expires bool) (fix string, managed bool)

// New returns the rules of cfg.
func New(cfg *config.Config, advise Adviser, report *Report) *Rules {
	named := func(name string, mode config.Mode) rule {
		if mode == config.Deny && cfg.Source.Audit {
			mode = config.Warn
		}
		return rule{name, mode}
	}
	modes := cfg.Policy
	return &Rules{
		crossSlot:       named("cross_slot", modes.CrossSlot),
		keyLayout:       named("key_layout", modes.KeyLayout),
		managedKey:      named("managed_key", modes.ManagedKey),
		dangerous:       named("dangerous", modes.Dangerous),
		rawScript:       named("raw_script", modes.RawScript),
		inlineLimit:     named("inline_limit", modes.InlineLimit),
		lockWithoutTTL:  named("lock_without_ttl", modes.LockWithoutTTL),
		readModifyWrite: named("read_modify_write", modes.ReadModifyWrite),
		allow:           cfg.Keys.Allow, advise: advise, report: report,
	}
}

func (r rule) on() bool { return r.mode != config.Off }

// violate records a broken rule, and returns the refusal if the rule denies.
func (r *Rules) violate(broken rule, u *Use, key []byte, cause, fix string) error {
	r.report.add(broken, u, key, fix)
	if broken.mode == config.Deny {
		return errs.Policy(broken.name, cause, fix)
	}
	return nil
}

// Check applies the rules for ordinary commands, and for keys that a caller gave as they are.
func (r *Rules) Check(u *Use) error {
	if u.Traits&(Dangerous|RawScript|Sets) != 0 {
		if err := r.checkCommand(u); err != nil {
			return err
		}
	}
	if u.Traits&Channels == 0 {
		if err := r.checkKeys(u); err != nil {
			return err
		}
	}
	return r.CheckSlots(u)
}

func (r *Rules) checkCommand(u *Use) error {
	var key []byte
	if len(u.Keys.All) > 0 {
		key = u.Keys.All[0]
	}
	switch {
	case u.Traits&Dangerous != 0 && r.dangerous.on():
		fix := "run it on Redis directly"
		if u.Command == "KEYS" {
			fix = "use SCAN 0 MATCH " + errs.Printable(u.Args[1])
		} else if strings.HasPrefix(u.Command, "FLUSH") {
			fix = "use SCAN and UNLINK on your own keys"
		}
		return r.violate(r.dangerous, u, key, strings.ReplaceAll(u.Command, "|", " ")+" can stall, change or expose the whole server", fix)
	case u.Traits&RawScript != 0 && r.rawScript.on():
		return r.violate(r.rawScript, u, key, u.Command+" can touch keys that it does not declare",
			"use a built-in command, or have the script added under commands in the config")
	case u.Traits&Sets != 0 && r.lockWithoutTTL.on():
		if ifAbsent, expires := setOptions(u); ifAbsent && !expires {
			return r.violate(r.lockWithoutTTL, u, key, errs.Quote(key)+" would stay locked for ever if its holder died",
				"use LOCK.ACQUIRE "+idIn(key)+" token 30s")
		}
	}
	return nil
}

func setOptions(u *Use) (ifAbsent, expires bool) {
	if u.Command != "SET" {
		return u.Command == "SETNX", u.Command != "SETNX"
	}
	for _, arg := range u.Args[3:] {
		ifAbsent = ifAbsent || catalog.Is(arg, "NX")
		expires = expires || catalog.Is(arg, "EX") || catalog.Is(arg, "PX") || catalog.Is(arg, "EXAT") || catalog.Is(arg, "PXAT")
	}
	return ifAbsent, expires
}

func (r *Rules) checkKeys(u *Use) (err error) {
	for i := 0; i < len(u.Keys.All) && err == nil && r.keyLayout.on(); i++ {
		key := u.Keys.All[i]
		if open := bytes.IndexByte(key, '{'); open >= 0 && open+1 < len(key) && key[open+1] == '}' {
			err = r.violate(r.keyLayout, u, key, errs.Quote(key)+" has an empty hash tag, which a cluster ignores",
				"put the id in it, as in "+errs.Quote(bytes.Replace(key, []byte("{}"), []byte("{id}"), 1)))
		} else if len(r.allow) > 0 && !glob.MatchAny(r.allow, key) {
			err = r.violate(r.keyLayout, u, key, errs.Quote(key)+" is outside keys.allow",
				"use a key that matches "+strings.Join(r.allow, " or ")+r.allowedLike(key))
		}
	}
	for i := 0; i < len(u.Keys.Written) && err == nil && r.managedKey.on(); i++ {
		key := u.Keys.Written[i]
		if fix, managed := r.advise(key, u.Traits&Expires != 0); managed {
			err = r.violate(r.managedKey, u, key, u.Command+" would change "+errs.Quote(key)+", which atomgate manages", fix)
		}
	}
	return err
}

// allowedLike offers a key that keys.allow takes, made of the parts of one that it does not.
func (r *Rules) allowedLike(key []byte) string {
	for _, pattern := range r.allow {
		offer := []byte(pattern)
		for _, part := range bytes.SplitN(key, []byte(":"), strings.Count(pattern, "*")) {
			offer = bytes.Replace(offer, []byte("*"), part, 1)
		}
		if !r.manages(offer) && !bytes.ContainsAny(offer, "*?") && glob.Match(pattern, offer) {
			return ", such as " + errs.Quote(offer)
		}
	}
	return ""
}

// CheckSlots applies cross_slot.
func (r *Rules) CheckSlots(u *Use) error {
	keys := u.Keys.All
	switch {
	case len(keys) == 0, len(keys) == 1 && u.Anchor == nil, u.Traits&Splits != 0 && !u.InTransaction, !r.crossSlot.on() && !u.Cluster:
		return nil
	}
	first, other := keys[0], keys[keyslot.Stray(keys)]
	if u.Anchor != nil && keyslot.Of(u.Anchor) != keyslot.Of(first) {
		first, other = u.Anchor, first
	} else if bytes.Equal(first, other) {
		return nil
	}
	broken := r.crossSlot
	if u.Cluster {
		broken.mode = config.Deny
	}
	fix := r.slotFix(first, other)
	r.report.add(broken, u, other, fix)
	if broken.mode == config.Deny {
		return errs.CrossSlot(first, other, fix)
	}
	return nil
}

func (r *Rules) manages(key []byte) bool {
	_, managed := r.advise(key, false)
	return managed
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
		return "give the other that key's hash tag, as in " + errs.Quote("{"+string(keyslot.Tag(a))+"}:"+strings.NewReplacer("{", "", "}", "").Replace(string(b)))
	}
	return errs.CrossSlotFix(a, b)
}

// WatchesInlineLimits reports whether inline_limit is on.
func (r *Rules) WatchesInlineLimits() bool { return r.inlineLimit.on() }

// CheckInlineLimit applies inline_limit to a take whose caller chose the limit of a quota.
func (r *Rules) CheckInlineLimit(u *Use, quota string) error {
	if !r.inlineLimit.on() {
		return nil
	}
	return r.violate(r.inlineLimit, u, u.Keys.All[0], "quota '"+quota+"' is not declared, so its limit would be the caller's choice",
		"declare quotas."+quota+" in the config, and leave out the limit and window")
}

// CheckInlineMax applies inline_limit to a caller that chose how many may hold a semaphore.
func (r *Rules) CheckInlineMax(u *Use) error {
	return r.violate(r.inlineLimit, u, u.Keys.All[0], "this semaphore is not declared, so its MAX would be the caller's choice",
		"declare it under semaphores in the config, and leave out MAX")
}

// idIn guesses the id in a key, to show a fix in the caller's own terms.
func idIn(key []byte) string {
	id := keyslot.Tag(key)
	if colon := bytes.IndexByte(key, ':'); len(id) == len(key) && colon >= 0 && colon < len(key)-1 {
		id = key[colon+1:]
	}
	return errs.Printable(id)
}

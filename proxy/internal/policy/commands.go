package policy

import (
	"bytes"
	"strings"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/internal/glob"
)

// Check applies the rules for ordinary commands, and for keys that a caller gave as they are.
func (r *Rules) Check(u *Use) error {
	if u.Traits&(Dangerous|RawScript|Sets|Selects|WantsReplicas) != 0 {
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
	key := u.firstKey()
	switch {
	case u.Traits&Dangerous != 0 && r.dangerous.on():
		b := violation{key: key, cause: strings.ReplaceAll(u.Command, "|", " ") + " can stall, change or expose the whole server", advice: "run it on Redis directly"}
		if u.Command == "KEYS" {
			b.advice = "use SCAN 0 MATCH pattern"
			b.fix = "use SCAN 0 MATCH " + errs.Printable(u.Args[1])
		} else if strings.HasPrefix(u.Command, "FLUSH") {
			b.advice = "use SCAN and UNLINK on your own keys"
		}
		r.foreseeConfigSet(u)
		return r.violate(&r.dangerous, u, b)
	case u.Traits&RawScript != 0 && r.rawScript.on():
		return r.violate(&r.rawScript, u, violation{
			key: key, cause: u.Command + " can touch keys that it does not declare",
			advice: "use a built-in command, or have the script added under commands in the config",
		})
	case u.Traits&Sets != 0 && r.lockWithoutTTL.on():
		if ifAbsent, expires := setOptions(u.Command, u.Args); ifAbsent && !expires {
			return r.violate(&r.lockWithoutTTL, u, violation{
				key: key, cause: errs.Quote(key) + " would stay locked for ever if its holder died",
				advice: "use LOCK.ACQUIRE " + nameFor(key) + " token 30s", fix: "use LOCK.ACQUIRE " + withoutBraces.Replace(errs.Printable(key)) + " token 30s",
			})
		}
	case u.Traits&Selects != 0 && r.oneServer.on() && string(u.Args[1]) != "0":
		return r.violate(&r.oneServer, u, violation{advice: "a Redis cluster has only database 0; give the keys a prefix instead", level: finding.Note})
	case u.Traits&WantsReplicas != 0:
		r.Warn("replica_reads", u, "no read goes to a replica, so the masters get this load; size them for it, or read from the replicas directly")
	}
	return nil
}

var withoutBraces = strings.NewReplacer("{", "", "}", "")

// nameFor offers an id for one of atomgate's commands that keeps keys of different shapes apart, and shows none.
func nameFor(key []byte) string {
	return strings.ReplaceAll(withoutBraces.Replace(finding.Shape(key)), "*", "<id>")
}

func setOptions(command string, args [][]byte) (ifAbsent, expires bool) {
	if command != "SET" {
		return command == "SETNX", command != "SETNX"
	}
	options := args[3:]
	return has(options, "NX"), has(options, "EX", "PX", "EXAT", "PXAT")
}

func (r *Rules) checkKeys(u *Use) (err error) {
	for i := 0; i < len(u.Keys) && err == nil && r.keyLayout.on(); i++ {
		key := u.Keys[i]
		if open := bytes.IndexByte(key, '{'); open >= 0 && open+1 < len(key) && key[open+1] == '}' {
			err = r.violate(&r.keyLayout, u, violation{
				key: key, cause: errs.Quote(key) + " has an empty hash tag, which a cluster ignores", advice: "put the id in the empty hash tag",
				fix: "put the id in it, as in " + errs.Quote(bytes.Replace(key, []byte("{}"), []byte("{id}"), 1)),
			})
		} else if len(r.allow) > 0 && !glob.MatchAny(r.allow, key) {
			advice := "use a key that matches " + strings.Join(r.allow, " or ")
			err = r.violate(&r.keyLayout, u, violation{key: key, cause: errs.Quote(key) + " is outside keys.allow", advice: advice, fix: advice + r.allowedLike(key)})
		}
	}
	for i := 0; i < len(u.Written) && err == nil && r.managedKey.on(); i++ {
		key := u.Written[i]
		if advice, id := r.advise(key, u.Traits&Expires != 0); advice != "" {
			err = r.violate(&r.managedKey, u, violation{
				key: key, cause: u.Command + " would change " + errs.Quote(key) + ", which atomgate manages",
				advice: advice, fix: strings.ReplaceAll(advice, "<id>", id),
			})
		}
	}
	return err
}

func (r *Rules) manages(key []byte) bool {
	advice, _ := r.advise(key, false)
	return advice != ""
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

// WatchesInlineLimits reports whether inline_limit is on.
func (r *Rules) WatchesInlineLimits() bool { return r.inlineLimit.on() }

// CheckInlineLimit applies inline_limit to a take whose caller chose the limit of a quota.
func (r *Rules) CheckInlineLimit(u *Use, quota string) error {
	return r.violate(&r.inlineLimit, u, violation{
		key: u.Keys[0], cause: "quota '" + quota + "' is not declared, so its limit would be the caller's choice",
		advice: "declare quotas." + finding.Stem(quota) + " in the config, and leave out the limit and window",
		fix:    "declare quotas." + quota + " in the config, and leave out the limit and window",
	})
}

// CheckInlineMax applies inline_limit to a caller that chose how many may hold a semaphore.
func (r *Rules) CheckInlineMax(u *Use) error {
	return r.violate(&r.inlineLimit, u, violation{
		key: u.Keys[0], cause: "this semaphore is not declared, so its MAX would be the caller's choice",
		advice: "declare it under semaphores in the config, and leave out MAX",
	})
}

// NoteInlineRate reports a throttle, which cannot be declared and so is never refused.
func (r *Rules) NoteInlineRate(u *Use) {
	lenient := r.inlineLimit
	lenient.mode = config.Warn
	_ = r.violate(&lenient, u, violation{key: u.Keys[0], advice: "declare a quota with algorithm: bucket, and use QUOTA.TAKE"})
}

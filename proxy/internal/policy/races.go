package policy

import (
	"regexp"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	reads  = Gets | Sets | Counts | Tests | GetsField | GetsScore
	writes = Sets | Deletes | Counts | Expires | SetsField | SetsScore
	// mostParts bounds the fields or members of one write that are looked up.
	mostParts = 8
)

// Follows reports whether Saw wants the replies of such commands.
func (r *Rules) Follows(traits Traits) bool { return traits&reads != 0 && r.readModifyWrite.on() }

// Saw notes the reply of a command that Follows accepts.
func (r *Rules) Saw(t *History, command string, traits Traits, args [][]byte, reply resp.Raw, now time.Time) {
	if len(reply) == 0 || reply.IsError() {
		return
	}
	shared, key := r.report.shared, args[1]
	switch {
	case traits&Gets != 0:
		hash, what := hashOf(key), classify(reply)
		if shared.locks.read(hash, reply.Text()) && what == foundText {
			what = foundToken
		}
		t.note(shared, hash, what, now)
	case traits&GetsField != 0:
		t.note(shared, hashOfPart(key, args[2]), classify(reply), now)
	case traits&GetsScore != 0:
		t.note(shared, hashOfPart(key, args[2]), foundScore, now)
	case traits&Tests != 0 && len(args) == 2 && reply.Int() == 0:
		t.note(shared, hashOf(key), foundAbsent, now)
	case traits&Counts != 0:
		hash := hashOf(key)
		shared.locks.forget(hash)
		if reply.Int() == 1 || string(reply.Text()) == string(args[len(args)-1]) {
			t.note(shared, hash, foundNew, now)
		}
	case traits&Sets != 0:
		hash := hashOf(key)
		ifAbsent, expires := setOptions(command, args)
		if ifAbsent && (!expires || reply.IsNil()) {
			return
		}
		shared.locks.forget(hash)
		if !ifAbsent || lifeOf(args[3:], now) > longestLock {
			return
		}
		if _, wasRead := t.take(shared, hash, now); !wasRead { // After a miss, it is a cache fill.
			shared.locks.take(hash)
		}
	}
}

func classify(reply resp.Raw) found {
	text := reply.Text()
	switch _, number := resp.ParseInt(text); {
	case reply.IsNil():
		return foundNothing
	case number:
		return foundNumber
	case len(text) > 0 && (text[0] == '{' || text[0] == '['):
		return foundDocument
	}
	return foundText
}

// CheckHistory applies read_modify_write to a command that no WATCH protects.
func (r *Rules) CheckHistory(u *Use, now time.Time) {
	if u.Traits&writes == 0 || !r.readModifyWrite.on() {
		return
	}
	for _, key := range u.Keys {
		if advice, level := r.suspect(u, key, now); advice != "" {
			r.note(&r.readModifyWrite, u, violation{key: key, advice: strings.ReplaceAll(advice, "NAME", nameFor(key)), level: level})
		}
	}
}

const (
	useLimit = "use TRYSPIN <id> or QUOTA.TAKE for a limit, or COUNTER.INCR NAME for a count"
	useWatch = "if two requests can change it at once, use WATCH and MULTI, or a command that changes a part of it"
)

// suspect returns advice if a write seems to depend on an earlier read. NAME stands for a name of the key's shape.
func (r *Rules) suspect(u *Use, key []byte, now time.Time) (advice string, level finding.Level) {
	if u.Traits&(SetsField|SetsScore) != 0 {
		return r.suspectParts(u, key, now)
	}
	shared, hash := r.report.shared, hashOf(key)
	what, wasRead := u.History.take(shared, hash, now)
	switch {
	case u.Traits&Deletes != 0 && shared.locks.release(hash, wasRead):
		return "use LOCK.ACQUIRE NAME token ttl and LOCK.RELEASE NAME token", finding.Race
	case !wasRead:
	case u.Traits&Counts != 0 && (what == foundNumber || what == foundNothing):
		return useLimit, finding.Race
	case u.Traits&Expires != 0 && what == foundNew && !u.InTransaction:
		return "a crash between INCR and EXPIRE leaves the key for ever; use QUOTA.TAKE, or COUNTER.INCR NAME TTL duration", finding.Warning
	case u.Traits&Deletes != 0 && (what == foundText || what == foundNumber || what == foundDocument):
		return "if it can change between the read and the delete, use GETDEL, or WATCH and MULTI", finding.Note
	case u.Traits&Sets != 0 && !conditional(u):
		return suspectSet(u, key, what)
	}
	return "", ""
}

// scores matches the start of a JSON object of numbers, or one that names a score.
var scores = regexp.MustCompile(`^\{(\s*"[^"]*"\s*:\s*-?[\d.]+\s*,?)+\s*(\}|"[^"]*"?\s*:?\s*)?$|"(score|points)"\s*:`)

func suspectSet(u *Use, key []byte, what found) (advice string, level finding.Level) {
	value := u.Args[2]
	if u.Command != "SET" {
		value = u.Args[len(u.Args)-1]
	}
	switch what {
	case foundAbsent:
		return "use SET with NX, or LOCK.ACQUIRE NAME token ttl for a lock", finding.Race
	case foundNumber:
		return useLimit, finding.Race
	case foundDocument:
		if scores.Match(value[:min(len(value), 256)]) && !strings.Contains(finding.Shape(key), "sess") {
			return "use BOARD.ADD NAME member score for a leaderboard, or else HSET, or WATCH and MULTI", finding.Race
		}
		return useWatch, finding.Note
	case foundText, foundToken:
		return useWatch, finding.Note
	}
	return "", ""
}

// suspectParts looks at the fields of an HSET, or the members of a ZADD that has no option.
func (r *Rules) suspectParts(u *Use, key []byte, now time.Time) (advice string, level finding.Level) {
	first := 2
	if u.Traits&SetsScore != 0 {
		if has(u.Args[2:4], "NX", "GT", "LT", "INCR") {
			return "", ""
		}
		first = 3 + len(u.Args)%2
	}
	for i := first; i < min(len(u.Args), first+2*mostParts); i += 2 {
		switch what, _ := u.History.take(r.report.shared, hashOfPart(key, u.Args[i]), now); what {
		case foundScore:
			return "use BOARD.ADD NAME member score or BOARD.INCR, or ZADD with GT or INCR", finding.Race
		case foundNumber:
			return "use HINCRBY, or COUNTER.INCR NAME with MIN or MAX", finding.Race
		case foundText, foundDocument:
			return useWatch, finding.Note
		}
	}
	return "", ""
}

// conditional reports whether a SET does nothing when another client got there first.
func conditional(u *Use) bool {
	ifAbsent, _ := setOptions(u.Command, u.Args)
	return ifAbsent || (u.Command == "SET" && has(u.Args[3:], "IFEQ", "IFDEQ"))
}

package catalog

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/internal/resp"
)

// Keys is the keys of one use of a command. Its memory is reused by the next Find.
type Keys struct {
	All [][]byte
	// Written are those of All that the command may change.
	Written [][]byte
	// Indirect is set when the command also reads keys that it does not name, as SORT ... BY does.
	Indirect bool
}

// Reset empties k.
func (k *Keys) Reset() {
	clear(k.All)
	clear(k.Written)
	k.All, k.Written, k.Indirect = k.All[:0], k.Written[:0], false
}

// Add appends one key.
func (k *Keys) Add(key []byte, written bool) {
	if k.All = append(k.All, key); written {
		k.Written = append(k.Written, key)
	}
}

// addRange appends the keys from first to last, which counts from the end if negative.
func (k *Keys) addRange(args [][]byte, first, last, step int, written bool) {
	if last < 0 {
		last += len(args)
	}
	for i := first; i > 0 && i <= last && i < len(args); i += max(step, 1) {
		k.Add(args[i], written)
	}
}

// keySpec is a key specification that starts at a fixed index.
type keySpec struct {
	index, step int
	// last is relative to index. It is unused when a count at index+countAt says how many keys follow from index+firstKey.
	last              int
	counted           bool
	countAt, firstKey int
	written           bool
}

// parseSpecs returns nil unless the specifications are enough to find every key.
func parseSpecs(list resp.Raw) []keySpec {
	var specs []keySpec
	for _, raw := range list.List() {
		flags, begin, find := words(raw.Field("flags")), raw.Field("begin_search"), raw.Field("find_keys")
		field := func(name string) int { return int(find.Field("spec").Field(name).Int()) }
		kind := string(find.Field("type").Text())
		if string(begin.Field("type").Text()) != "index" || (kind != "range" && kind != "keynum") ||
			field("limit") > 1 || slices.Contains(flags, "incomplete") {
			return nil
		}
		specs = append(specs, keySpec{
			index: int(begin.Field("spec").Field("index").Int()), step: max(field("keystep"), 1), last: field("lastkey"),
			counted: kind == "keynum", countAt: field("keynumidx"), firstKey: field("firstkey"),
			written: !slices.Contains(flags, "ro") && !slices.Contains(flags, "not_key"),
		})
	}
	return specs
}

// afterKeyword lists the commands of Redis whose keys follow a keyword.
var afterKeyword = strings.Fields("sort sort_ro xread xreadgroup georadius georadiusbymember migrate")

// completeKeys adds what is known of Redis's own commands. A server that does not flag one as movable may list only its first key.
func (c *Command) completeKeys() {
	if known := knownSpecs(c.Name); known != nil && (c.specs == nil || !c.movable) {
		c.specs = known
	}
	if !c.movable && slices.Contains(afterKeyword, c.Name) {
		c.movable = true
		c.specs = nil
	}
}

// knownSpecs stands in for the specifications that Redis 6.2 and the embedded store do not give.
func knownSpecs(name string) []keySpec {
	counted := func(index int, written bool) keySpec {
		return keySpec{index: index, step: 1, counted: true, firstKey: 1, written: written}
	}
	switch name {
	case "eval", "evalsha", "fcall", "blmpop", "bzmpop":
		return []keySpec{counted(2, true)}
	case "eval_ro", "evalsha_ro", "fcall_ro":
		return []keySpec{counted(2, false)}
	case "msetex":
		return []keySpec{{index: 1, step: 2, counted: true, firstKey: 1, written: true}}
	case "lmpop", "zmpop":
		return []keySpec{counted(1, true)}
	case "zunion", "zinter", "zdiff", "zintercard", "sintercard":
		return []keySpec{counted(1, false)}
	case "zunionstore", "zinterstore", "zdiffstore":
		return []keySpec{{index: 1, step: 1, written: true}, counted(2, false)}
	case "memory": // Only MEMORY USAGE has a second argument.
		return []keySpec{{index: 2, step: 1}}
	}
	return nil
}

func (s keySpec) find(k *Keys, args [][]byte) {
	first, last := s.index, s.last
	if s.counted {
		at := s.index + s.countAt
		if at < 0 || at >= len(args) {
			return
		}
		// Redis refuses a command whose count is bad, so that one has no keys.
		count, err := strconv.Atoi(string(args[at]))
		first += s.firstKey
		if last = first + (count-1)*s.step; err != nil || count < 1 || count > len(args) || last >= len(args) {
			return
		}
	} else if last >= 0 {
		last += first
	}
	k.addRange(args, first, last, s.step, s.written)
}

// Find fills k with the keys of args. It returns false when only the server, by COMMAND GETKEYS, can tell.
func (k *Keys) Find(c *Command, args [][]byte) bool {
	k.Reset()
	if c.movable && len(args) > 1 && k.findByKeyword(c, args) {
		return true
	}
	for _, spec := range c.specs {
		spec.find(k, args)
	}
	if c.specs == nil && !c.movable {
		k.addRange(args, c.first, c.last, c.step, c.Writes)
		k.GuessWritten(c)
	}
	return c.specs != nil || !c.movable
}

// GuessWritten is for a server that does not say which keys a command writes.
func (k *Keys) GuessWritten(c *Command) {
	if c.Name == "copy" && len(k.Written) == 2 {
		k.Written[0], k.Written = k.Written[1], k.Written[:1]
	} else if strings.HasSuffix(c.Name, "store") || c.Name == "bitop" || c.Name == "pfmerge" {
		k.Written = k.Written[:min(len(k.Written), 1)]
	}
}

// Is reports whether arg is a keyword, in any case. Redis compares keywords only up to a NUL, so "STORE\x00" stores.
func Is(arg []byte, keyword string) bool {
	n := len(keyword)
	return (len(arg) == n || len(arg) > n && arg[n] == 0) && bytes.EqualFold(arg[:n], []byte(keyword))
}

// findByKeyword covers the frequent commands whose keys follow a keyword. It
// reads them as Redis does: a specification finds the first STORE, and Redis uses the last.
func (k *Keys) findByKeyword(c *Command, args [][]byte) bool {
	switch c.Name {
	case "xread", "xreadgroup":
		streams, _ := streamOptions(args)
		k.addRange(args, streams, streams+(len(args)-streams)/2-1, 1, false)
	case "georadius_ro", "georadiusbymember_ro":
		k.Add(args[1], false)
	case "georadius", "georadiusbymember":
		k.Add(args[1], false)
		for i := max(-c.Arity, 2); i < len(args)-1; i++ {
			if Is(args[i], "STORE") || Is(args[i], "STOREDIST") {
				i++
				k.Add(args[i], true)
			}
		}
	case "sort", "sort_ro":
		k.Add(args[1], false)
		for i := 2; i < len(args)-1; i++ {
			if Is(args[i], "STORE") {
				i++
				k.Add(args[i], true)
			} else if Is(args[i], "BY") || Is(args[i], "GET") {
				i++
				k.Indirect = k.Indirect || bytes.IndexByte(args[i], '*') >= 0
			}
		}
	default:
		return false
	}
	return true
}

// streamOptions returns where the keys of XREAD or XREADGROUP start, and whether it blocks.
func streamOptions(args [][]byte) (streams int, blocks bool) {
	for i := 1; i < len(args); i++ {
		switch {
		case Is(args[i], "STREAMS"):
			return i + 1, blocks
		case Is(args[i], "GROUP"):
			i += 2
		case Is(args[i], "BLOCK"):
			blocks = true
		}
	}
	return len(args), blocks
}

// MayBlock reports whether this use of c can wait for data.
func (c *Command) MayBlock(args [][]byte) bool {
	if c.Blocks && strings.HasPrefix(c.Name, "xread") {
		_, blocks := streamOptions(args)
		return blocks
	}
	return c.Blocks
}

// Package merge_test shows that merging calls changes no caller's reply.
package merge_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/internal/testredis"
)

// store models Redis. A value is an integer, notNumber or aList; a receipt is a request and its reply.
type store map[string]string

const (
	notNumber = "text"
	aList     = "(list)"
)

// operation is a command and its model, which changes the store and returns the pattern of the reply.
type operation struct {
	args []string
	run  func(store) string
}

// number returns a key's integer, or the pattern of the error for reading it as one.
func (s store) number(key string) (n int, refusal string) {
	switch s[key] {
	case aList:
		return 0, "-WRONGTYPE..."
	case notNumber:
		return 0, "-ERR..."
	}
	n, _ = strconv.Atoi(s[key])
	return n, ""
}

// once applies a request id to a write, which says whether it took effect.
func once(key, id, request string, write func(store) (reply string, applied bool)) func(store) string {
	return func(s store) string {
		receipt := key + "#" + id
		if asked, seen := s[receipt]; seen && asked != request {
			return "-ERR..."
		} else if seen {
			return s[receipt+"#reply"]
		}
		reply, applied := write(s)
		if applied && id != "" {
			s[receipt], s[receipt+"#reply"] = request, reply
		}
		return reply
	}
}

func withID(id string, args ...string) []string {
	if id == "" {
		return args
	}
	return append(args, "ID", id)
}

func spin(player string, limit int, id string) operation {
	key := "{" + player + "}:spins"
	return operation{withID(id, "TRYSPIN", player, strconv.Itoa(limit), "3600"), once(key, id, strconv.Itoa(limit), func(s store) (string, bool) {
		used, refusal := s.number(key)
		if refusal != "" {
			return refusal, false
		} else if used >= limit {
			return "0", false
		}
		s[key] = strconv.Itoa(used + 1)
		return "1", true
	})}
}

// take charges the same key as spin, so that two scripts contend for it.
func take(player string, limit, cost int, id string) operation {
	key := "{" + player + "}:spins"
	args := withID(id, "QUOTA.TAKE", "spins", player, "COST", strconv.Itoa(cost), "LIMIT", strconv.Itoa(limit), "WINDOW", "2h")
	return operation{args, once(key, id, fmt.Sprint(limit, cost), func(s store) (string, bool) {
		used, refusal := s.number(key)
		if refusal != "" {
			return refusal, false
		} else if used+cost > limit {
			return fmt.Sprintf("[0 %d %d ...]", limit, max(limit-used, 0)), false
		}
		s[key] = strconv.Itoa(used + cost)
		return fmt.Sprintf("[1 %d %d 0 ...]", limit, limit-used-cost), true
	})}
}

func increment(name string, by, most int, id string) operation {
	key := "{" + name + "}:counter"
	args := withID(id, "COUNTER.INCR", name, "BY", strconv.Itoa(by), "MIN", "0", "MAX", strconv.Itoa(most))
	return operation{args, once(key, id, fmt.Sprint(by, most), func(s store) (string, bool) {
		value, refusal := s.number(key)
		if value += by; refusal != "" {
			return refusal, false
		} else if value < 0 || value > most {
			return "nil", false
		}
		s[key] = strconv.Itoa(value)
		return s[key], true
	})}
}

// count is an own read, so identical ones share a call.
func count(name string) operation {
	return operation{[]string{"COUNTER.GET", name}, func(s store) string {
		value, refusal := s.number("{" + name + "}:counter")
		return cmp.Or(refusal, strconv.Itoa(value))
	}}
}

func get(key string) operation {
	return operation{[]string{"GET", key}, func(s store) string {
		switch s[key] {
		case "":
			return "nil"
		case aList:
			return "-WRONGTYPE..."
		}
		return strconv.Quote(s[key])
	}}
}

func set(key, value string) operation {
	return operation{[]string{"SET", key, value}, func(s store) string {
		s[key] = value
		return "OK"
	}}
}

func remove(key string) operation {
	return operation{[]string{"DEL", key}, func(s store) string {
		if s[key] == "" {
			return "0"
		}
		delete(s, key)
		return "1"
	}}
}

func push(key string) operation {
	return operation{[]string{"LPUSH", key, "item"}, func(s store) string {
		if s[key] != "" && s[key] != aList {
			return "-WRONGTYPE..."
		}
		s[key] = aList
		return "..."
	}}
}

// exchange is an operation and the reply that it got.
type exchange struct {
	operation
	reply testredis.Reply
}

// explained reports whether some interleaving of the connections, each in its
// own order, gives every reply, and then those of the reads that followed.
func explained(connections [][]exchange, after []exchange) bool {
	deadEnds := map[string]bool{}
	var search func(s store, places []int) bool
	search = func(s store, places []int) bool {
		position := s.positionAt(places)
		if deadEnds[position] {
			return false
		}
		finished := true
		for i, place := range places {
			if place == len(connections[i]) {
				continue
			}
			finished = false
			next, moved := maps.Clone(s), slices.Clone(places)
			moved[i]++
			if e := connections[i][place]; e.reply.Matches(e.run(next)) && search(next, moved) {
				return true
			}
		}
		deadEnds[position] = true
		return finished && !slices.ContainsFunc(after, func(e exchange) bool { return !e.reply.Matches(e.run(s)) })
	}
	return search(store{}, make([]int, len(connections)))
}

// positionAt names a state of the search. Printing the map would take most of the test's time.
func (s store) positionAt(places []int) string {
	var name []byte
	for _, place := range places {
		name = append(name, byte(place))
	}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		name = append(name, key+"="+s[key]+"\n"...)
	}
	return string(name)
}

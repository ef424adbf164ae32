package faults

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/testredis"
)

// Keys are used briefly, since the cost of checking one grows fast with its history.
const (
	liveKeys  = 24
	opsPerKey = 24
	// The live keys share a few slots, so that calls merge and a migration meets traffic.
	liveSlots   = 4
	keysPerSlot = 10 * liveKeys
)

type kind int

const (
	counter kind = iota
	quota
	spins
	lock
	group
	semaphore
	weighted
	once
	board
	// The exact kinds are written with ID, and resent until they are answered.
	exactCounter
	exactQuota
	exactGroup
	kinds
)

// key is a counter, quota, board or hold, by number.
type key int

func (k key) kind() kind  { return kind(k) % kinds }
func (k key) exact() bool { return k.kind() >= exactCounter }

// liveKey picks a key for the nth operation of a run.
func liveKey(nth int64, random *rand.Rand) key {
	return key(int(nth)/(liveKeys*opsPerKey)*liveKeys + random.IntN(liveKeys))
}

func (k key) tag() string {
	return fmt.Sprint(int(k)/(liveSlots*keysPerSlot), "/", int(k/key(kinds))%liveSlots)
}

// id hashes to the slot of the key's tag: text followed by its own CRC leaves a CRC at zero.
// A slot is the CRC less its top two bits, so those are tried.
func (k key) id() string {
	tag := k.tag()
	for prefix := strconv.Itoa(int(k)) + ":"; ; prefix += ":" {
		for top := range 4 {
			crc := top<<14 | keyslot.Of([]byte(prefix))
			id := prefix + string([]byte{byte(crc >> 8), byte(crc)}) + tag
			if !strings.ContainsAny(id, "{}") && keyslot.Of([]byte(id)) == keyslot.Of([]byte(tag)) {
				return id
			}
		}
	}
}

// pick chooses an operation. fence is the one that a client was last given for the key, or 0.
func (k key) pick(random *rand.Rand, fence int64) input {
	switch n := 1 + random.Int64N(tokens); {
	case fence > 0 && random.IntN(5) == 0:
		return input{evict, fence}
	case k.kind() == weighted:
		return input{[]verb{weigh, leave}[random.IntN(2)], n}
	case k.kind() == semaphore:
		return input{[]verb{enter, leave}[random.IntN(2)], n}
	case k.kind() == once:
		return input{[]verb{begin, begin, begin, abort, abort, abort, finish}[random.IntN(7)], n}
	case k.kind() == lock && random.IntN(2) == 0:
		return input{acquire, n}
	case k.kind() == lock:
		return input{release, n}
	case k.kind() == spins:
		return input{spin, 1}
	case random.IntN(4) == 0:
		return input{verb: read}
	case k.kind() == board:
		return input{submit, 1 + random.Int64N(limit)}
	default:
		return input{add, n}
	}
}

func (k key) isCounter() bool { return k.kind() == counter || k.kind() == exactCounter }

// breakOf has the BREAK of each kind that is a hold.
var breakOf = map[kind]string{lock: "LOCK.BREAK", semaphore: "SEM.BREAK", weighted: "SEM.BREAK", once: "ONCE.BREAK"}

func (k key) isHold() bool  { return breakOf[k.kind()] != "" }
func (k key) isGroup() bool { return k.kind() == group || k.kind() == exactGroup }

// groupQuotas has a quota of each algorithm, which must all stand at the same count. None gives a unit back within a run.
var groupQuotas = fmt.Sprintf(`
quotas:
  fixed: {limit: %[1]d, window: 24h, adjustable: true}
  sliding: {limit: %[1]d, window: 24h, algorithm: sliding}
  bucket: {limit: %[1]d, window: 1000d, algorithm: bucket}
  member: {limit: %[1]d, window: 24h, per: member}
  group: {all: [fixed, sliding, bucket, member]}
`, limit)

// command words an operation. Its request id is used only by the exact kinds.
func (k key) command(in input, request int64) (args []string) {
	id, n, most := k.id(), strconv.FormatInt(in.n, 10), strconv.Itoa(limit)
	switch {
	case in.verb == acquire:
		return []string{"LOCK.ACQUIRE", id, n, "24h"}
	case in.verb == release:
		return []string{"LOCK.RELEASE", id, n}
	case in.verb == enter:
		return []string{"SEM.ACQUIRE", id, n, "24h", "MAX", strconv.Itoa(places)}
	case in.verb == weigh:
		return []string{"SEM.ACQUIRE", id, n, "24h", "MAX", strconv.Itoa(roomy), "COST", []string{1: "1", "2", "ALL"}[in.n], "OWNER", n}
	case in.verb == evict:
		return []string{breakOf[k.kind()], id, n}
	case in.verb == leave:
		return []string{"SEM.RELEASE", id, n}
	case in.verb == begin:
		return []string{"ONCE.BEGIN", id, n, "24h"}
	case in.verb == finish:
		return []string{"ONCE.DONE", id, n, "24h", n}
	case in.verb == abort:
		return []string{"ONCE.ABORT", id, n}
	case in.verb == submit:
		return []string{"BOARD.SUBMIT", id, "m", n, "DATA", n}
	case in.verb == read && k.kind() == board:
		return []string{"BOARD.TOP", id}
	case in.verb == spin:
		return []string{"TRYSPIN", id, most, "24h"}
	case in.verb == read && k.isCounter():
		return []string{"COUNTER.GET", id}
	case in.verb == read && k.isGroup():
		return []string{"QUOTA.PEEK", "group", id, "MEMBER", "m", "DETAIL"}
	case in.verb == read:
		return []string{"QUOTA.PEEK", "api", id, "LIMIT", most, "WINDOW", "24h"}
	case k.isCounter():
		args = []string{"COUNTER.INCR", id, "BY", n, "MAX", most}
	case k.isGroup():
		args = []string{"QUOTA.TAKE", "group", id, "COST", n, "MEMBER", "m", "DETAIL"}
	default:
		args = []string{"QUOTA.TAKE", "api", id, "COST", n, "LIMIT", most, "WINDOW", "24h"}
	}
	if k.exact() {
		args = append(args, "ID", strconv.FormatInt(request, 10))
	}
	return args
}

// valueOf puts a reply in the model's terms.
func valueOf(in input, reply testredis.Reply) (int64, error) {
	if reply.IsNil() {
		return refused, nil
	}
	if reply.Err() != nil {
		return 0, reply.Err()
	}
	if in.verb == begin {
		return valueOfBegin(reply)
	}
	if in.verb == submit {
		return reply.Elems[2].Int()
	}
	if reply.Matches("[]") {
		return 0, nil
	}
	if reply.Matches("[[...]]") {
		return valueOfEntry(reply.Elems[0])
	}
	if reply.Kind != testredis.Array {
		return reply.Int()
	}
	if len(reply.Elems) == 6 {
		for _, row := range reply.Elems[5].Elems {
			if row.Elems[3].Text != reply.Elems[2].Text {
				return 0, fmt.Errorf("a group was charged in part: %v", reply)
			}
		}
		reply.Elems = reply.Elems[:5]
	}
	fields, err := reply.Ints()
	if err != nil || (in.verb == add && fields[0] == 0) {
		return refused, err
	}
	return limit - fields[2], nil
}

func valueOfBegin(reply testredis.Reply) (int64, error) {
	n, err := reply.Elems[1].Int()
	switch reply.Elems[0].Text {
	case "busy":
		return refused, err
	case "done":
		return doneBy(n), err
	}
	return n, err
}

func valueOfEntry(entry testredis.Reply) (int64, error) {
	if score, data := entry.Elems[2], entry.Elems[3]; score.Text != data.Text {
		return 0, fmt.Errorf("the data is not that of the best score: %v", entry)
	}
	return entry.Elems[2].Int()
}

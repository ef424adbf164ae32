package proxy

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
)

// scanMasters is how many masters a SCAN cursor can tell apart. The cursor is a master's own times this, plus its place.
const scanMasters = 1024

// spread is how a command reaches more than one slot, so that a cluster looks like one server.
type spread struct {
	// bySlot commands are split by their keys; the others go to every master.
	bySlot bool
	join   func(w *resp.Writer, r *request)
	// anyMay is set when one master's success is enough.
	anyMay bool
	// asks is set for a command that changes nothing, although the upstream's table does not call it read-only.
	asks bool
}

var (
	counted   = &spread{bySlot: true, join: joinSum}
	everyOne  = &spread{join: joinFirst}
	anyOne    = &spread{join: joinFirst, anyMay: true}
	listedAll = &spread{join: joinLists, asks: true}
	walked    = &spread{}
)

var spreads = map[string]*spread{
	"MGET": {bySlot: true, join: joinValues}, "DEL": counted, "UNLINK": counted, "EXISTS": counted, "TOUCH": counted,
	"SCAN": walked, "DBSIZE": {join: joinSum}, "KEYS": listedAll, "RANDOMKEY": {join: joinRandom},
	"FLUSHALL": everyOne, "FLUSHDB": everyOne, "CONFIG|SET": everyOne,
	"SCRIPT|LOAD": everyOne, "SCRIPT|FLUSH": everyOne, "SCRIPT|KILL": anyOne, "SCRIPT|EXISTS": {join: joinEach(func(a, b int64) int64 { return a & b }), asks: true},
	"FUNCTION|LOAD": everyOne, "FUNCTION|DELETE": everyOne, "FUNCTION|FLUSH": everyOne, "FUNCTION|RESTORE": everyOne, "FUNCTION|KILL": anyOne,
	"PUBSUB|SHARDCHANNELS": listedAll, "PUBSUB|SHARDNUMSUB": {join: joinEach(func(a, b int64) int64 { return a + b }), asks: true},
}

// spread routes the last pending request. One without keys has no slot to keep its order in, so it runs alone.
func (c *client) spread(r *request) {
	switch how := r.entry.spread; {
	case how.bySlot:
		splitBySlot(r)
	case how == walked:
		c.alone(c.scan)
	default:
		c.alone(c.askAll)
	}
}

// slotsOf numbers the slots of keys in the order they first appear.
func slotsOf(keys [][]byte) (parts []int, count int) {
	numbers := map[int]int{}
	for _, key := range keys {
		slot := keyslot.Of(key)
		if _, seen := numbers[slot]; !seen {
			numbers[slot] = len(numbers)
		}
		parts = append(parts, numbers[slot])
	}
	return parts, len(numbers)
}

func splitBySlot(r *request) {
	if keyslot.Stray(r.args[1:]) == 0 {
		return
	}
	partOf, count := slotsOf(r.args[1:])
	commands := make([][][]byte, count)
	for i, key := range r.args[1:] {
		if commands[partOf[i]] == nil {
			commands[partOf[i]] = [][]byte{r.args[0]}
		}
		commands[partOf[i]] = append(commands[partOf[i]], key)
	}
	for _, args := range commands {
		r.parts = append(r.parts, call.Call{Frame: resp.Command(args...), Key: args[1], ReadOnly: r.plan.Call.ReadOnly})
	}
}

func (c *client) askAll(r *request) error {
	masters := c.server.up.Masters()
	r.parts = make([]call.Call, len(masters))
	parts := make([]*call.Call, len(masters))
	for i, master := range masters {
		r.parts[i], parts[i] = r.plan.Call, &r.parts[i]
		parts[i].Addr = master.Addr
	}
	c.server.up.Do(c.mode, parts...)
	c.gather(r)
	return nil
}

// scan walks the masters in turn.
func (c *client) scan(r *request) error {
	cursor, err := strconv.ParseUint(string(r.args[1]), 10, 64)
	masters, place := c.server.up.Masters(), int(cursor%scanMasters)
	if err != nil || place >= len(masters) {
		return errs.Bad("invalid cursor")
	}
	args := slices.Clone(r.args)
	args[1] = strconv.AppendUint(nil, cursor/scanMasters, 10)
	part := call.Call{Frame: resp.Command(args...), Addr: masters[place].Addr, ReadOnly: true}
	if c.server.up.Do(c.mode, &part); part.Reply.IsError() {
		return errs.From(part.Reply)
	}
	_, fields := part.Reply.Open()
	if cursor, _ = strconv.ParseUint(string(fields.Next().Text()), 10, 64); cursor == 0 {
		place = (place + 1) % len(masters)
	}
	c.out.Array(2)
	c.out.String(strconv.FormatUint(cursor*scanMasters+uint64(place), 10))
	c.out.Raw(fields.Next())
	return nil
}

// gather writes one reply for all parts. A write that only some of them made is neither a success nor safe to call undone.
func (c *client) gather(r *request) {
	failed := func(part call.Call) bool { return part.Reply.IsError() }
	failure, how := slices.IndexFunc(r.parts, failed), r.entry.spread
	touched := slices.ContainsFunc(r.parts, func(part call.Call) bool { return !failed(part) || string(part.Reply.Word()) == "UNCERTAIN" })
	switch {
	case failure < 0:
		how.join(&c.out, r)
	case how.anyMay && slices.ContainsFunc(r.parts, func(part call.Call) bool { return !failed(part) }):
		c.out.Raw(resp.OK)
	case touched && !r.plan.Call.ReadOnly && !how.asks:
		cause, _, _ := bytes.Cut(r.parts[failure].Reply.Text(), []byte("; the command"))
		c.out.Error(errs.Uncertain("only part of the cluster confirmed it (" + string(cause) + ")"))
	default:
		c.out.Raw(r.parts[failure].Reply)
	}
}

func joinFirst(w *resp.Writer, r *request) { w.Raw(r.parts[0].Reply) }

func joinSum(w *resp.Writer, r *request) {
	var sum int64
	for i := range r.parts {
		sum += r.parts[i].Reply.Int()
	}
	w.Int(sum)
}

func joinValues(w *resp.Writer, r *request) {
	values := make([]resp.Cursor, len(r.parts))
	for i := range r.parts {
		_, values[i] = r.parts[i].Reply.Open()
	}
	partOf, _ := slotsOf(r.args[1:])
	w.Array(len(partOf))
	for _, part := range partOf {
		w.Raw(values[part].Next())
	}
}

func joinLists(w *resp.Writer, r *request) {
	total := 0
	for i := range r.parts {
		n, _ := r.parts[i].Reply.Open()
		total += n
	}
	w.Array(total)
	for i := range r.parts {
		_, items := r.parts[i].Reply.Open()
		w.Raw(resp.Raw(items))
	}
}

func joinRandom(w *resp.Writer, r *request) {
	for _, i := range rand.Perm(len(r.parts)) {
		if reply := r.parts[i].Reply; !reply.IsNil() {
			w.Raw(reply)
			return
		}
	}
	w.Nil()
}

// joinEach combines the integers that are at the same place in each master's list.
func joinEach(combine func(a, b int64) int64) func(*resp.Writer, *request) {
	return func(w *resp.Writer, r *request) {
		n, first := r.parts[0].Reply.Open()
		others := make([]resp.Cursor, len(r.parts)-1)
		for i := range others {
			_, others[i] = r.parts[i+1].Reply.Open()
		}
		w.Array(n)
		for range n {
			item := first.Next()
			value := item.Int()
			for i := range others {
				value = combine(value, others[i].Next().Int())
			}
			if item[0] == ':' {
				w.Int(value)
			} else {
				w.Raw(item)
			}
		}
	}
}

package fanout

import (
	"math/rand/v2"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// Gather awaits the parts, which are next in the client's batch, and writes one reply for all.
// A write that only some of them made is neither a success nor safe to call undone.
func Gather(c *conn.Conn, r *gate.Request, parts []call.Call) error {
	for range parts {
		if _, ok := c.Await(); !ok {
			return nil
		}
	}
	how := r.Entry.Fanout
	failure := slices.IndexFunc(parts, func(part call.Call) bool { return part.Failed() })
	if failure < 0 {
		join(c, r, parts)
		return nil
	}
	someRan := slices.ContainsFunc(parts, func(part call.Call) bool { return !part.Failed() })
	someUnknown := slices.ContainsFunc(parts, func(part call.Call) bool { return part.Outcome == call.Unknown })
	writes := !r.Plan.Call.ReadOnly && !how.Asks
	switch {
	case someRan && how.Join == registry.AnySuccess:
		c.Out.Raw(resp.OK)
		return nil
	case writes && (someRan || someUnknown):
		return errs.Uncertain("only part of the cluster confirmed it (" + parts[failure].Problem() + ")")
	}
	return parts[failure].Err()
}

func join(c *conn.Conn, r *gate.Request, parts []call.Call) {
	w := &c.Out.Writer
	switch r.Entry.Fanout.Join {
	case registry.First, registry.AnySuccess:
		w.Raw(parts[0].Reply)
	case registry.Sum:
		joinSum(w, parts)
	case registry.InKeyOrder:
		joinValues(c, r.Args[1:], parts)
	case registry.Concat:
		joinLists(c, parts)
	case registry.Union:
		joinDistinct(c, parts)
	case registry.Random:
		joinRandom(w, parts)
	case registry.SumEach:
		joinEach(w, parts, func(a, b int64) int64 { return a + b })
	case registry.AndEach:
		joinEach(w, parts, func(a, b int64) int64 { return a & b })
	}
}

// open returns a cursor on each part's list, and how many elements they have together.
func open(parts []call.Call) (lists []resp.Cursor, total int) {
	for i := range parts {
		n, list := parts[i].Reply.Open()
		lists = append(lists, list)
		total += n
	}
	return lists, total
}

func joinSum(w *resp.Writer, parts []call.Call) {
	var sum int64
	for i := range parts {
		sum += parts[i].Reply.Int()
	}
	w.Int(sum)
}

func joinValues(c *conn.Conn, keys [][]byte, parts []call.Call) {
	lists, _ := open(parts)
	partOf, _ := numberSlots(keys)
	c.Out.Array(len(keys))
	for _, part := range partOf {
		_ = c.Out.Write(lists[part].Next()) // It hangs up on an error.
	}
}

func joinLists(c *conn.Conn, parts []call.Call) {
	lists, total := open(parts)
	c.Out.Array(total)
	for _, list := range lists {
		_ = c.Out.Write(list) // It hangs up on an error.
	}
}

func joinDistinct(c *conn.Conn, parts []call.Call) {
	var items []resp.Raw
	for i := range parts {
		items = append(items, parts[i].Reply.List()...)
	}
	slices.SortFunc(items, slices.Compare)
	items = slices.CompactFunc(items, slices.Equal)
	c.Out.Array(len(items))
	for _, item := range items {
		_ = c.Out.Write(item) // It hangs up on an error.
	}
}

func joinRandom(w *resp.Writer, parts []call.Call) {
	for _, i := range rand.Perm(len(parts)) {
		if reply := parts[i].Reply; !reply.IsNil() {
			w.Raw(reply)
			return
		}
	}
	w.Nil()
}

func joinEach(w *resp.Writer, parts []call.Call, combine func(a, b int64) int64) {
	n, first := parts[0].Reply.Open()
	others, _ := open(parts[1:])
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

// answerAsEmpty answers a question on a port that has no shard, as a master without slots would.
func answerAsEmpty(c *conn.Conn, r *gate.Request) error {
	w := &c.Out.Writer
	switch how := r.Entry.Fanout; {
	case how.Scope == registry.MastersInTurn:
		w.Array(2)
		w.String("0")
		w.Array(0)
	case how.Join == registry.Sum:
		w.Int(0)
	case how.Join == registry.Concat, how.Join == registry.Union:
		w.Array(0)
	case how.Join == registry.Random:
		w.Nil()
	case how.Join == registry.SumEach:
		w.Array(2 * len(r.Args[2:]))
		for _, channel := range r.Args[2:] {
			w.Bulk(channel)
			w.Int(0)
		}
	default:
		return errs.Bad("this port of shard_ports has no shard; CLUSTER SLOTS lists those that have")
	}
	return nil
}

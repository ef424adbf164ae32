// Package fanout sends a command to several slots or masters and joins the replies, so that a cluster looks like one server.
package fanout

import (
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/cursors"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// Split returns a call for each slot of a BySlot command, or nil if it has only one. Gather joins them.
func Split(r *gate.Request) (parts []call.Call) {
	name, keys := r.Args[0], r.Args[1:]
	if keyslot.Stray(keys) == 0 {
		return nil
	}
	partOf, count := numberSlots(keys)
	commands := make([][][]byte, count)
	for i, key := range keys {
		args := &commands[partOf[i]]
		if *args == nil {
			*args = [][]byte{name}
		}
		*args = append(*args, key)
	}
	for _, args := range commands {
		part := r.Plan.Call
		part.Frame = resp.Command(args...)
		part.Key = args[1]
		part.Verbatim = false
		parts = append(parts, part)
	}
	return parts
}

// numberSlots numbers the slots of keys in the order they first appear.
func numberSlots(keys [][]byte) (partOf []int, count int) {
	numbers := map[int]int{}
	for _, key := range keys {
		slot := keyslot.Of(key)
		if _, seen := numbers[slot]; !seen {
			numbers[slot] = len(numbers)
		}
		partOf = append(partOf, numbers[slot])
	}
	return partOf, len(numbers)
}

// Run answers a command that names no keys. It has no slot to keep its order in, so earlier commands must be done.
func Run(c *conn.Conn, r *gate.Request) error {
	if r.Entry.Fanout.Scope == registry.MastersInTurn {
		return scan(c, r)
	}
	masters := c.Services.Upstream.Masters()
	parts := make([]call.Call, len(masters))
	defer c.Scratch.Batch.Reset()
	for i, master := range masters {
		parts[i] = r.Plan.Call
		parts[i].Addr = master.Addr
		parts[i].Verbatim = false
		c.Scratch.Batch.Add(&parts[i])
	}
	c.SendBatch(nil)
	return Gather(c, r, parts)
}

func scan(c *conn.Conn, r *gate.Request) error {
	cursor, err := strconv.ParseUint(string(r.Args[1]), 10, 64)
	if err != nil {
		return cursors.ErrInvalid
	}
	at, err := c.Services.Cursors.Read(cursor)
	if err != nil {
		return err
	}
	masters := c.Services.Upstream.Masters()
	if at.Place >= len(masters) {
		return cursors.ErrInvalid
	}
	args := slices.Clone(r.Args)
	args[1] = []byte(at.Own)
	part := r.Plan.Call
	part.Frame = resp.Command(args...)
	part.Addr = masters[at.Place].Addr
	c.Do(&part, nil)
	if part.Failed() {
		return part.Err()
	}
	_, fields := part.Reply.Open()
	at.Own = string(fields.Next().Text())
	if at.Own == "0" {
		at.Place = (at.Place + 1) % len(masters)
	}
	c.Out.Array(2)
	c.Out.String(strconv.FormatUint(c.Services.Cursors.Next(cursor, at), 10))
	c.Out.Raw(fields.Next())
	return nil
}

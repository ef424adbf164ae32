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
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// maxSpreadScript bounds the copies that loadElsewhere makes, which are not charged to the client.
const maxSpreadScript = 256 << 10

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
	masters := c.Masters()
	// A client with an old map of the slots still runs its scripts through a port that has lost its shard.
	if len(masters) == 0 && (r.Entry.Has(registry.LoadsScript) || r.Entry.Fanout.Join == registry.AndEach) {
		masters = c.Services.Upstream.Topology.Map().Masters()
	}
	if len(masters) == 0 {
		return answerAsEmpty(c, r)
	}
	switch r.Entry.Fanout.Scope {
	case registry.MastersInTurn:
		return scan(c, r, masters)
	case registry.LiveMasters:
		masters = live(masters)
	}
	if r.Entry.Has(registry.LoadsScript) {
		loadElsewhere(c, r, masters)
	}
	parts := make([]call.Call, len(masters))
	defer c.Scratch.Batch.Reset()
	for i, m := range masters {
		parts[i] = r.Plan.Call
		parts[i].Addr = m.Addr
		parts[i].Verbatim = false
		c.Scratch.Batch.Add(&parts[i])
	}
	c.SendBatch(nil)
	return Gather(c, r, parts)
}

// live leaves out the masters that are down, unless all are.
func live(masters []*master.Master) []*master.Master {
	up := master.Live(masters)
	if len(up) == 0 {
		return masters
	}
	return up
}

// loadElsewhere gives a script to the masters of the other ports too, since a client that is never redirected may have
// an old map of the slots. It waits only briefly, so that a frozen one does not stop this port.
func loadElsewhere(c *conn.Conn, r *gate.Request, here []*master.Master) {
	up := c.Services.Upstream
	var loads []*call.Call
	for _, m := range master.Live(up.Topology.Map().Masters()) {
		if !slices.Contains(here, m) && len(r.Frame) <= maxSpreadScript {
			loads = append(loads, &call.Call{Frame: slices.Clone(r.Frame), Addr: m.Addr, Unbounded: true})
		}
	}
	if loads != nil {
		up.DoBriefly(c.Identity.Mode, loads...)
	}
}

func scan(c *conn.Conn, r *gate.Request, masters []*master.Master) error {
	cursor, err := strconv.ParseUint(string(r.Args[1]), 10, 64)
	if err != nil {
		return cursors.ErrInvalid
	}
	at, err := c.Services.Cursors.Read(cursor)
	if err != nil {
		return err
	}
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

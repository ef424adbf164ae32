package upstream

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	// markerTries allows for a marker whose slot happens to be migrating.
	markerTries = 3
	// markerSearch is enough keys to find one even for a master that has a single slot.
	markerSearch = 20 * keyslot.Count
)

// written is a master that a client has written to, with what told its process from another at that time.
type written struct {
	node  *node
	runID *string
	life  context.Context
	// counted is set once a WAIT has told the client about these writes.
	counted bool
}

func (w *written) gone() bool {
	if now := w.node.runID.Load(); w.runID != nil && w.node.ctx.Err() == nil {
		return *now != *w.runID
	}
	return w.life.Err() != nil
}

func (c *Caller) noteWrite(n *node, runID *string) {
	for i := range c.written {
		if w := &c.written[i]; w.node == n && w.runID == runID && w.life.Err() == nil {
			w.counted = false
			return
		}
	}
	// One master that is gone says as much as many.
	first := slices.IndexFunc(c.written, func(w written) bool { return w.gone() && !w.counted })
	kept := make([]written, 0, len(c.written)+1)
	for i, w := range c.written {
		if i == first || (!w.gone() && w.node != n) {
			kept = append(kept, w)
		}
	}
	kept = append(kept, written{node: n, runID: runID, life: n.life()})
	c.written = kept
}

// NoteWrite is for a write that a client has made outside its batches.
func (u *Upstream) NoteWrite(by *Caller, key []byte) {
	masters := u.masters.Load()
	if n := masters.owner(masters.slotOf(key), ""); n != nil {
		by.noteWrite(n, n.runID.Load())
	}
}

// Count is a WAIT or WAITAOF on one master, for the writes that a client has made there.
type Count struct {
	*Session
	of written
	by *Caller
	// wrote is false for a client that has written nowhere.
	wrote bool
}

// Counts returns one Count for each master that the client has written to, or for any master if there is none.
func (u *Upstream) Counts(ctx context.Context, by *Caller) (counts []*Count) {
	// Writes that were lost with their master keep the count at 0, until the client has heard that and moved on.
	if slices.ContainsFunc(by.written, func(w written) bool { return !w.counted }) {
		by.written = slices.DeleteFunc(by.written, func(w written) bool { return w.counted && w.gone() })
	}
	for i, w := range by.written {
		counts = append(counts, &Count{Session: u.NewBlockingSession(ctx), of: w, by: by, wrote: true})
		by.written[i].counted = true
	}
	if counts == nil {
		counts = append(counts, &Count{Session: u.NewBlockingSession(ctx), by: by})
	}
	return counts
}

// Run sends the command, and returns Redis's reply. That is nil if the master is gone, so that no replica is known to have
// the writes. Redis counts for one connection's writes, so this one first sets and deletes a key that marker makes of a number.
func (c *Count) Run(mode Mode, frame []byte, marker func(uint32) []byte) (resp.Raw, error) {
	defer c.Close()
	if c.wrote {
		there, err := c.reach(mode)
		if err != nil || !there {
			return nil, err
		}
		if err := c.mark(mode, marker); err != nil {
			return nil, err
		}
	}
	wait := call.Call{Frame: frame, ReadOnly: true}
	c.Do(mode, &wait)
	return wait.Reply, wait.Err()
}

// reach pins the session to the process that took the writes, and reports whether that is still there.
func (c *Count) reach(mode Mode) (bool, error) {
	n := c.of.node
	if c.of.gone() {
		return false, nil
	}
	l, err := c.by.outwait(c.ctx, func() (*link, error) { return n.identified(c.ctx, mode) })
	if err != nil {
		return false, wordFor(n, err)
	}
	c.node = n
	c.link = l
	c.Pin()
	return c.of.runID == nil || *c.of.runID == l.runID, nil
}

// identified borrows a link that knows its process.
func (n *node) identified(ctx context.Context, mode Mode) (*link, error) {
	l, err := n.borrow(ctx, mode)
	if err != nil {
		return nil, err
	}
	if _, err := l.process(); err != nil {
		l.discard()
		return nil, err
	}
	return l, nil
}

func (c *Count) mark(mode Mode, marker func(uint32) []byte) error {
	var write call.Call
	for range markerTries {
		key := c.keyHere(marker)
		if key == nil {
			return errs.Unavailable("a master that this connection wrote to has no slot any more")
		}
		frames := slices.Concat(resp.Command([]byte("SET"), key, nil), resp.Command([]byte("DEL"), key))
		write = call.Call{Frame: frames, Transaction: &call.Transaction{Queued: 2}, Key: key}
		c.Do(mode, &write)
		if write.Outcome != call.NotRun {
			break
		}
	}
	switch {
	case write.Outcome != call.Answered:
		return errs.Unavailable(write.Cause)
	case write.Failed():
		return errs.Bad("atomgate could not write the key by which it finds this connection's writes: " + write.Problem())
	}
	return nil
}

func (c *Count) keyHere(marker func(uint32) []byte) []byte {
	masters := c.up.masters.Load()
	start := rand.Uint32()
	for i := range uint32(markerSearch) {
		if key := marker(start + i); masters.owner(masters.slotOf(key), "") == c.node {
			return key
		}
	}
	return nil
}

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
	runID string
	life  context.Context
	// counted is set once a WAIT has told the client about these writes, and replaced if that met another process.
	counted, replaced bool
}

func (w *written) gone() bool {
	now := w.node.runID.Load()
	cameBack := now != nil && *now == w.runID && w.node.ctx.Err() == nil
	return w.replaced || (w.life.Err() != nil && !cameBack)
}

func (c *Caller) noteWrite(n *node, runID string) {
	for _, w := range c.written {
		if w.node == n && w.runID == runID && !w.gone() {
			w.counted = false
			return
		}
	}
	// One master that is gone says as much as many.
	var witness *written
	if at := slices.IndexFunc(c.written, func(w *written) bool { return w.gone() && !w.counted }); at >= 0 {
		witness = c.written[at]
	}
	c.written = slices.DeleteFunc(c.written, func(w *written) bool { return w != witness && w.gone() })
	c.written = append(c.written, &written{node: n, runID: runID, life: n.life()})
}

// NoteWrite is for a write that a client has made outside its batches.
func (u *Upstream) NoteWrite(by *Caller, key []byte) {
	masters := u.masters.Load()
	n := masters.owner(masters.slotOf(key), "")
	if n == nil {
		return
	}
	var runID string
	if known := n.runID.Load(); known != nil {
		runID = *known
	}
	by.noteWrite(n, runID)
}

// Count is a WAIT or WAITAOF on one master, for the writes that a client has made there.
type Count struct {
	*Session
	// of is nil for a client that has written nowhere.
	of *written
	by *Caller
}

// Counts returns one Count for each master that the client has written to, or for any master if there is none.
func (u *Upstream) Counts(ctx context.Context, by *Caller) (counts []*Count) {
	// Writes that were lost with their master keep the count at 0, until the client has heard that and moved on.
	if slices.ContainsFunc(by.written, func(w *written) bool { return !w.counted }) {
		by.written = slices.DeleteFunc(by.written, func(w *written) bool { return w.counted && w.gone() })
	}
	for _, w := range by.written {
		counts = append(counts, &Count{Session: u.NewBlockingSession(ctx), of: w, by: by})
		w.counted = true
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
	if c.of != nil {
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
	l, err := c.by.outwait(c.ctx, func() (*link, error) { return n.borrow(c.ctx, mode) })
	if err != nil {
		return false, wordFor(n, err)
	}
	c.node = n
	c.link = l
	c.Pin()
	c.of.replaced = c.of.runID != l.runID && c.of.runID != "" && l.runID != ""
	return !c.of.replaced, nil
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

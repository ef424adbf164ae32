package replicas

import (
	"context"
	"slices"

	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// Writes is where one client has written. The zero Writes is ready.
type Writes struct{ all []*written }

// written is a master that a client has written to, with what told its process from another at that time.
type written struct {
	master *master.Master
	runID  string
	life   context.Context
	// counted is set once a WAIT has told the client about these writes, and replaced if that met another process.
	counted, replaced bool
}

func (w *written) gone() bool {
	if w.replaced || w.life.Err() == nil {
		return w.replaced
	}
	cameBack := w.runID != "" && w.master.RunID() == w.runID && w.master.Context().Err() == nil
	return !cameBack
}

// Note records a write that may have reached a master's process.
func (ws *Writes) Note(m *master.Master, runID string) {
	for _, w := range ws.all {
		if w.master == m && w.runID == runID && !w.gone() {
			w.counted = false
			return
		}
	}
	// One master that is gone says as much as many.
	var kept *written
	if at := slices.IndexFunc(ws.all, func(w *written) bool { return w.gone() && !w.counted }); at >= 0 {
		kept = ws.all[at]
	}
	ws.all = slices.DeleteFunc(ws.all, func(w *written) bool { return w != kept && w.gone() })
	ws.all = append(ws.all, &written{master: m, runID: runID, life: m.Life()})
}

// counts returns one count for each master that the client has written to, or for its port's if there is none.
func (ws *Writes) counts(ctx context.Context, c *conn.Conn) (counts []*count) {
	up := c.Services.Upstream
	// Writes that were lost with their master keep the count at 0, until the client has heard that and moved on.
	if slices.ContainsFunc(ws.all, func(w *written) bool { return !w.counted }) {
		ws.all = slices.DeleteFunc(ws.all, func(w *written) bool { return w.counted && w.gone() })
	}
	for _, w := range ws.all {
		counts = append(counts, &count{lease: up.NewBlockingLease(ctx), up: up, of: w})
		w.counted = true
	}
	if counts == nil {
		only := &count{lease: up.NewBlockingLease(ctx), up: up}
		if !c.Sender.View.Whole() {
			only.addr = c.Home()
		}
		counts = append(counts, only)
	}
	return counts
}

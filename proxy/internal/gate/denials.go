package gate

import (
	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/proxy/internal/denials"
)

// BeginBatch says that all requests so far have been answered.
func (g *Gate) BeginBatch() { g.behindWrite = false }

// recall plans a take from its remembered denial, and reports whether it could.
func (g *Gate) recall(s *Snapshot, caller *Caller, r *Request) bool {
	if s.Denials == nil || !r.Entry.Command.Takes || caller.Tx.Phase != NoMulti {
		return false
	}
	if g.behindWrite || !s.Denials.Recall(denials.Take{DB: caller.DB, Frame: r.Frame}, &r.Plan) {
		r.KeepIn = s.Denials
		return false
	}
	r.Route = Remembered
	return true
}

// noteWrite follows the admission of a request. One that waits gives no units back, and nothing is admitted behind it.
func (g *Gate) noteWrite(s *Snapshot, r *Request) {
	if r.Plan.Call.ReadOnly || (r.Route != Batched && r.Route != FannedOut) {
		return
	}
	g.behindWrite = true
	if e := r.Entry; mayReturnUnits(e.Command) {
		g.Writes.Note(s.Denials, &r.Plan, len(r.Plan.Keys) == 0 && e.Redis.Writes)
	}
}

// mayReturnUnits spares the other built-in writes the matching of their keys against the layout. own is nil for a relayed command.
func mayReturnUnits(own *commands.Command) bool {
	return own == nil || own.Custom || (own.Group == "quota" && !own.Takes)
}

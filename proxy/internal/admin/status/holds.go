package status

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/holds"
	"github.com/atomgate/atomgate/proxy/internal/keys"
)

const (
	// described bounds the holds whose holders one view asks for, and holdersShown the holders of each.
	described    = 12
	holdersShown = 3
)

type hold struct {
	name string
	keys.Scope
}

// readHolders leaves out a hold that cannot be read, as on a shard that is down.
func (p *Page) readHolders(ctx context.Context) (map[hold]holds.Hold, error) {
	waited := p.Keys.Waited.List(time.Now())
	found := map[hold]holds.Hold{}
	for _, key := range head(waited, described) {
		if ctx.Err() != nil {
			break
		}
		if now, err := holds.Describe(p.Upstream, p.Current().Table, key.DB, key.Of, key.Name); err == nil {
			found[hold{key.Name, key.Scope}] = now
		}
	}
	return found, nil
}

type holdRow struct {
	keys.Key
	// Now is nil unless Redis has just said.
	Now *holds.Hold
}

func holdRows(waited []keys.Key, read reading[map[hold]holds.Hold]) (rows []holdRow) {
	for _, key := range waited {
		row := holdRow{Key: key}
		if now, known := read.Value[hold{key.Name, key.Scope}]; known && read.Problem == nil {
			row.Now = &now
		}
		rows = append(rows, row)
	}
	return rows
}

// Holders are the oldest.
func (h holdRow) Holders() table[holds.Holder] {
	return newTable("holders", h.Now.Holders, holdersShown, "")
}

// heldBy is a sentence about the oldest holder, or "".
func (h holdRow) heldBy() string {
	if h.Now == nil || len(h.Now.Holders) == 0 {
		return ""
	}
	switch oldest := h.Now.Holders[0]; {
	case oldest.Fence == 0:
		return " Other code has set its key."
	case oldest.Owner == "":
		return " It has been held for " + span(oldest.Held) + "."
	default:
		return " It has been held by " + typed(oldest.Owner) + " for " + span(oldest.Held) + "."
	}
}

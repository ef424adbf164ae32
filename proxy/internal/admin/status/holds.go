package status

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/keys"
)

type hold struct {
	name string
	keys.Scope
}

type holder struct {
	Fence     int64
	Owner     string
	Held, TTL time.Duration
}

type holding struct {
	Holders []holder
	Waiting int64
}

func (p *Page) readHolders(context.Context) (map[hold]holding, error) { return nil, nil }

type holdRow struct {
	keys.Key
	// Now is nil if Redis has not said.
	Now *holding
}

type holdsView struct {
	table[holdRow]
	Problem error
}

func newHoldsView(waited []keys.Key, holders reading[map[hold]holding], whole expanded) holdsView {
	var rows []holdRow
	for _, key := range waited {
		row := holdRow{Key: key}
		if now, known := holders.Value[hold{key.Name, key.Scope}]; known && holders.Problem == nil {
			row.Now = &now
		}
		rows = append(rows, row)
	}
	return holdsView{newTable("holds", rows, fewRows, whole), holders.Problem}
}

// heldBy is a sentence about the oldest holder, or "".
func (h holdRow) heldBy() string {
	if h.Now == nil || len(h.Now.Holders) == 0 {
		return ""
	}
	return ""
}

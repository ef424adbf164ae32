package holds

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/glob"
	"github.com/atomgate/atomgate/internal/resp"
)

// Page is one step of a scan of one master.
type Page struct {
	// Addr is the master's on a cluster, and Cursor its own.
	Addr, Cursor string
	// Match is a glob of names, and Count about how many keys to look at.
	Match string
	Count int64
}

// Scan returns the holds of a page by name, and the master's next cursor.
func (f Finder) Scan(page Page) (found []Hold, next string, err error) {
	frame := resp.Command("SCAN", page.Cursor, "MATCH", f.Table.HoldPattern(page.Match), "COUNT", strconv.FormatInt(page.Count, 10))
	scan := call.Call{Frame: frame, Addr: page.Addr, ReadOnly: true, Unbounded: true}
	if err := f.Send(&scan); err != nil {
		return nil, "", err
	}
	if scan.Failed() {
		return nil, "", scan.Err()
	}
	_, fields := scan.Reply.Open()
	next = string(fields.Next().Text())
	var wanted []Hold
	for _, key := range fields.Next().List() {
		if kind, name := f.Table.HoldAt(key.Text()); kind != "" && glob.Match(page.Match, []byte(name)) {
			wanted = append(wanted, Hold{Kind: kind, Name: name})
		}
	}
	slices.SortFunc(wanted, func(a, b Hold) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Index(Kinds, a.Kind)-slices.Index(Kinds, b.Kind))
	})
	found, err = f.describe(wanted)
	return found, next, err
}

// Package holds finds who has the locks, semaphores and once-records, for GATE.HOLDS and the status page.
package holds

import (
	"cmp"
	"slices"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

// Kinds are the families of hold.
var Kinds = []string{"lock", "semaphore", "once"}

// Hold is a lock, a semaphore or a once-record, as it is now.
type Hold struct {
	// Kind is one of Kinds.
	Kind, Name string
	// Holders are the live ones, the oldest first.
	Holders []Holder
	// Waiting counts the waiters of all sidecars.
	Waiting int64
}

// Holder is one token's hold. The token itself never leaves Redis.
type Holder struct {
	// Fence is 0 for a lock that other code has set.
	Fence int64
	// Owner is the label of OWNER, or "".
	Owner string
	// Held is negative if the Fence is 0, and TTL for a lock that does not expire.
	Held, TTL time.Duration
}

// Describe asks Redis for one hold, on no client's behalf. It takes up to upstream.timeout.
func Describe(up *upstream.Upstream, table *commands.Table, db int, kind, name string) (Hold, error) {
	finder := Finder{Table: table}
	finder.Send = func(calls ...*call.Call) error {
		up.Do(link.Mode{DB: db}, calls...)
		return nil
	}
	hold := Hold{Kind: kind, Name: name}
	found, err := finder.describe([]Hold{hold})
	if len(found) > 0 {
		hold = found[0]
	}
	return hold, err
}

// Finder lists holds for one caller.
type Finder struct {
	Table *commands.Table
	// Send completes calls, unless it fails. Their replies must last until it is used again.
	Send func(...*call.Call) error
	// Shows, if set, says whether the caller may see the holds of a lock's key.
	Shows func(key []byte) bool
}

// Named returns the holds of one name.
func (f Finder) Named(name string) ([]Hold, error) {
	var wanted []Hold
	for _, kind := range Kinds {
		wanted = append(wanted, Hold{Kind: kind, Name: name})
	}
	return f.describe(wanted)
}

// describe completes the wanted holds, and leaves out those that cannot exist or may not be seen.
func (f Finder) describe(wanted []Hold) ([]Hold, error) {
	var asked, found []Hold
	var calls []*call.Call
	for _, hold := range wanted {
		if list, key := f.Table.ListHold(hold.Kind, hold.Name); list != nil && (f.Shows == nil || f.Shows(key)) {
			asked = append(asked, hold)
			calls = append(calls, list)
		}
	}
	if len(calls) == 0 {
		return nil, nil
	}
	if err := f.Send(calls...); err != nil {
		return nil, err
	}
	for i, hold := range asked {
		switch list := calls[i]; {
		case string(list.Reply.Word()) == "WRONGTYPE": // Other code keeps something else under that name.
		case list.Failed():
			return nil, list.Err()
		default:
			hold.read(list.Reply)
			found = append(found, hold)
		}
	}
	return found, nil
}

// read takes a result of scripts/lib/listing.lua.
func (h *Hold) read(reply resp.Raw) {
	n, rows := reply.Open()
	h.Waiting = rows.Next().Int()
	for range n - 1 {
		_, fields := rows.Next().Open()
		h.Holders = append(h.Holders, Holder{
			Fence: fields.Next().Int(),
			Held:  time.Duration(fields.Next().Int()) * time.Millisecond,
			TTL:   time.Duration(fields.Next().Int()) * time.Millisecond,
			Owner: string(fields.Next().Text()),
		})
	}
	slices.SortFunc(h.Holders, func(a, b Holder) int { return cmp.Compare(a.Fence, b.Fence) })
}

package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// ReportTimeout is how long a call for a report may take.
const ReportTimeout = 30 * time.Second

// Hold is a row of GATE.HOLDS.
type Hold struct {
	Kind, Name, Owner string
	Fence, Waiting    int64
	// Held and TTL are negative if they are not known.
	Held, TTL time.Duration
}

// Holds lists the holds whose names match glob, by name and then by age.
func (c *Client) Holds(glob string) ([]Hold, error) {
	var holds []Hold
	for cursor := "0"; ; {
		next, page, err := c.holdsAt(cursor, glob)
		if err != nil {
			return nil, c.Explain(err)
		}
		holds = append(holds, page...)
		if next == "0" {
			break
		}
		cursor = next
	}
	order := func(a, b Hold) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Fence, b.Fence))
	}
	slices.SortFunc(holds, order)
	// A scan may return a key twice.
	return slices.CompactFunc(holds, func(a, b Hold) bool { return order(a, b) == 0 }), nil
}

func (c *Client) holdsAt(cursor, glob string) (next string, holds []Hold, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), ReportTimeout)
	defer cancel()
	reply, err := c.Do(ctx, "GATE.HOLDS", cursor, "MATCH", glob, "COUNT", "1000").Slice()
	if err != nil {
		return "", nil, err
	}
	if len(reply) < 2 {
		return "", nil, errors.New("its reply to GATE.HOLDS has no cursor and rows")
	}
	next, _ = reply[0].(string)
	rows, _ := reply[1].([]any)
	for _, row := range rows {
		pairs, _ := row.([]any)
		holds = append(holds, Hold{
			Kind:    field(pairs, "kind", ""),
			Name:    field(pairs, "name", ""),
			Owner:   field(pairs, "owner", ""),
			Fence:   field[int64](pairs, "fence", 0),
			Waiting: field[int64](pairs, "waiting", 0),
			Held:    time.Duration(field[int64](pairs, "held_ms", -1)) * time.Millisecond,
			TTL:     time.Duration(field[int64](pairs, "ttl_ms", -1)) * time.Millisecond,
		})
	}
	return next, holds, nil
}

// field reads a map in the flat form of RESP2.
func field[T string | int64](pairs []any, name string, absent T) T {
	for at := 1; at < len(pairs); at += 2 {
		if value, ok := pairs[at].(T); ok && pairs[at-1] == name {
			return value
		}
	}
	return absent
}

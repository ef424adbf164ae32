// Package cursors makes one SCAN cursor of a master's place in a cluster and that master's own cursor.
//
// Most are the master's own times 1024, plus its place, which any sidecar can read. One that does
// not fit into 63 bits that way is kept here, and the client gets a ticket for it.
package cursors

import (
	"container/list"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/atomgate/atomgate/internal/errs"
)

const (
	places = 1024
	// ticketPlace is the place that marks a ticket.
	ticketPlace = places - 1
	// ticketNumbers keeps tickets exact in a double. They are random, so that another sidecar's is refused and not misread.
	ticketNumbers = 1 << 53 / places
	// maxTickets is enough for half as many scans at once.
	maxTickets = 1 << 16
)

var (
	// ErrInvalid is Redis's own refusal of a cursor.
	ErrInvalid = errs.Bad("invalid cursor")
	errUnknown = errs.Unsupported("invalid cursor: this cluster's cursors are too large to pass on, so they are kept by the sidecar "+
		"that began the scan, and this one is not known here; start again from 0", "keep a scan on one sidecar")
)

// Position is how far a scan has come.
type Position struct {
	Place int
	// Own is the cursor of the master at that place.
	Own string
}

// Table holds the positions that tickets stand for. The zero Table is ready.
type Table struct {
	mu      sync.Mutex
	tickets map[uint64]*list.Element
	// byAge holds each *ticket, the oldest first.
	byAge list.List
}

type ticket struct {
	Position
	// previous is the cursor whose reply gave this one.
	cursor, previous uint64
}

// Read returns the position of a client's cursor.
func (t *Table) Read(cursor uint64) (Position, error) {
	own, place := cursor/places, int(cursor%places)
	switch {
	case place != ticketPlace:
		return Position{place, strconv.FormatUint(own, 10)}, nil
	case own == 0:
		return Position{}, ErrInvalid
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	element := t.tickets[cursor]
	if element == nil {
		return Position{}, errUnknown
	}
	found := element.Value.(*ticket)
	// The client has had that reply, so it will not ask for it again, and a fast scan need not push out a slow one.
	t.forget(found.previous)
	return found.Position, nil
}

// Next returns the cursor for a position, which the cursor previous has led to.
func (t *Table) Next(previous uint64, at Position) uint64 {
	own, err := strconv.ParseUint(at.Own, 10, 64)
	if err == nil && own <= math.MaxInt64/places && at.Place < ticketPlace {
		return own*places + uint64(at.Place)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tickets == nil {
		t.tickets = map[uint64]*list.Element{}
	}
	if len(t.tickets) == maxTickets {
		t.forget(t.byAge.Front().Value.(*ticket).cursor)
	}
	for {
		cursor := (1+rand.Uint64N(ticketNumbers-1))*places + ticketPlace
		if t.tickets[cursor] == nil {
			t.tickets[cursor] = t.byAge.PushBack(&ticket{at, cursor, previous})
			return cursor
		}
	}
}

func (t *Table) forget(cursor uint64) {
	if element := t.tickets[cursor]; element != nil {
		t.byAge.Remove(element)
		delete(t.tickets, cursor)
	}
}

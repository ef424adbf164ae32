package local

import (
	"slices"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/cursors"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/holds"
	"github.com/atomgate/atomgate/proxy/internal/session"
)

const (
	// mostScanned is the default COUNT and the largest, since each key may cost a script call.
	mostScanned = 1000
	// longestGlob lets every byte of the longest name be escaped.
	longestGlob = 512
)

var errHoldsSyntax = errs.Bad("the syntax is GATE.HOLDS cursor [MATCH glob] [COUNT n]")

func gateHolds(c *session.Session, r *gate.Request) error {
	cursor, err := strconv.ParseUint(string(r.Args[1]), 10, 64)
	if err != nil {
		return errs.Bad("invalid cursor; start with GATE.HOLDS 0, and give a name after MATCH")
	}
	page, err := pageOf(r.Args[2:])
	if err != nil {
		return err
	}
	defer c.Scratch.Batch.Reset()
	var found []holds.Hold
	var next uint64
	if strings.ContainsAny(page.Match, `*?[\`) {
		found, next, err = scanHolds(c, page, cursor)
	} else {
		found, err = finderOf(c).Named(page.Match)
	}
	if err != nil {
		return err
	}
	c.Out.Array(2)
	c.Out.String(strconv.FormatUint(next, 10))
	writeHolders(&c.Out.Writer, found)
	return nil
}

func pageOf(options [][]byte) (holds.Page, error) {
	page := holds.Page{Match: "*", Count: mostScanned}
	for option := range slices.Chunk(options, 2) {
		switch {
		case len(option) < 2:
			return page, errHoldsSyntax
		case catalog.Is(option[0], "MATCH"):
			if len(option[1]) > longestGlob {
				return page, errs.Bad("MATCH must be at most " + strconv.Itoa(longestGlob) + " bytes")
			}
			page.Match = string(option[1])
		case catalog.Is(option[0], "COUNT"):
			count, ok := resp.ParseInt(option[1])
			if !ok || count < 1 {
				return page, errs.Bad("COUNT " + errs.Quote(option[1]) + " must be a positive integer")
			}
			page.Count = min(count, mostScanned)
		default:
			return page, errHoldsSyntax
		}
	}
	return page, nil
}

// finderOf returns one that sends by the client's batch, so that the replies are charged to the client.
func finderOf(c *session.Session) holds.Finder {
	finder := holds.Finder{Table: c.Snapshot.Table}
	if c.User != nil && c.User.Limited {
		finder.Shows = c.User.Owns
	}
	finder.Send = func(calls ...*call.Call) error {
		c.Scratch.Batch.Reset()
		for _, one := range calls {
			c.Scratch.Batch.Add(one)
		}
		c.SendBatch(nil)
		for range calls {
			if _, ok := c.Await(); !ok {
				return errs.Unavailable("the holds of this page are too many for one reply")
			}
		}
		return nil
	}
	return finder
}

// scanHolds goes through all masters in turn, whichever port the client came to.
func scanHolds(c *session.Session, page holds.Page, cursor uint64) (found []holds.Hold, next uint64, err error) {
	at, err := c.Services.Cursors.Read(cursor)
	if err != nil {
		return nil, 0, err
	}
	topology := c.Services.Upstream.Topology.Map()
	masters := topology.Masters()
	switch {
	case len(masters) == 0:
		return nil, 0, errs.Unavailable(c.Services.Upstream.Trouble())
	case at.Place >= len(masters):
		return nil, 0, cursors.ErrInvalid
	case topology.IsCluster():
		page.Addr = masters[at.Place].Addr
	}
	page.Cursor = at.Own
	if found, at.Own, err = finderOf(c).Scan(page); err != nil {
		return nil, 0, err
	}
	if at.Own == "0" {
		at.Place = (at.Place + 1) % len(masters)
	}
	return found, c.Services.Cursors.Next(cursor, at), nil
}

func writeHolders(w *resp.Writer, found []holds.Hold) {
	rows := 0
	for _, hold := range found {
		rows += len(hold.Holders)
	}
	w.Array(rows)
	for _, hold := range found {
		for _, holder := range hold.Holders {
			w.Map(7)
			writeText(w, "kind", hold.Kind)
			writeText(w, "name", hold.Name)
			writeInt(w, "fence", holder.Fence)
			writeText(w, "owner", holder.Owner)
			writeInt(w, "held_ms", holder.Held.Milliseconds())
			writeInt(w, "ttl_ms", holder.TTL.Milliseconds())
			writeInt(w, "waiting", hold.Waiting)
		}
	}
}

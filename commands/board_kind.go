package commands

import (
	"bytes"
	"fmt"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/calendar"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/glob"
)

// boundaryMargin is how near a period's edge both periods' keys are declared.
// It covers the error of the tracked clock and the time that a call may queue.
const boundaryMargin = 30 * time.Second

// clockJumped is not TRYAGAIN, because a retry would offer the same periods.
var clockJumped = errs.Unavailable("Redis's clock has jumped").Error()

// board is how one kind of board behaves.
type board struct {
	match       string
	asc, shared bool
	maxSize     int64
	periods     *periods
	keep        int
}

var plainBoard board

func (t *Table) declareBoards(declared []config.Board) error {
	for i, cfg := range declared {
		b := &board{match: cfg.Match, asc: cfg.Order == "asc", shared: cfg.Ties == "shared", maxSize: int64(cfg.MaxSize), keep: 1}
		if cfg.Keep != nil {
			b.keep = int(*cfg.Keep)
		}
		if cfg.Period != "" {
			var err error
			if b.periods, err = t.calendars.of(calendar.Unit(cfg.Period), cfg.Timezone); err != nil {
				return fmt.Errorf("boards[%d].timezone %w", i, err)
			}
		}
		t.boards = append(t.boards, b)
	}
	return nil
}

func (t *Table) boardOf(name []byte) *board {
	for _, b := range t.boards {
		if glob.Match(b.match, name) {
			return b
		}
	}
	return &plainBoard
}

// choose returns the first on a board where the highest score is best, else the second.
func (b *board) choose(desc, asc string) string {
	if b.asc {
		return asc
	}
	return desc
}

// boardRef is the board that a caller named.
type boardRef struct {
	*board
	key []byte
	// period is set when the name ended in @label.
	period *calendar.Period
}

func (p *Planner) board() boardRef {
	name := p.id("board")
	if at := bytes.LastIndexByte(name, '@'); at > 0 {
		if b := p.table.boardOf(name[:at]); b.periods != nil {
			key := p.mainKey(p.table.layout.board, name[:at])
			period, ok := b.periods.Find(string(name[at+1:]))
			if !ok {
				example := b.periods.Label(b.periods.around(p.clock(key)).current)
				p.reject("period label", name[at+1:], "must be a "+string(b.periods.Unit)+" such as "+example)
			}
			return boardRef{b, key, &period}
		}
	}
	return boardRef{board: p.table.boardOf(name), key: p.mainKey(p.table.layout.board, name)}
}

// openBoard adds the keys and arguments that lib/board.lua reads.
func (p *Planner) openBoard(b boardRef) {
	p.args.AddString(b.choose("desc", "asc"))
	if b.shared {
		p.args.AddString("shared")
	} else {
		p.args.AddString("")
	}
	p.args.AddInt(b.maxSize)
	if b.periods == nil || p.err != nil {
		p.keys.Add(b.key)
		p.args.AddString("", "")
		return
	}
	var spans []byte
	offer := func(period calendar.Period, whileKept bool) {
		expires, until := b.periods.Shift(period, b.keep).End, period.End
		if whileKept {
			until = expires
		}
		p.keys.Add(p.companion(b.key, periodKind, []byte(b.periods.Label(period))))
		spans = fmt.Appendf(spans, "%d %d %d ", period.Start.UnixMilli(), until.UnixMilli(), expires.UnixMilli())
	}
	if b.period != nil {
		offer(*b.period, true)
		p.args.AddString(string(spans), errs.Bad(fmt.Sprintf("period %s has not begun or is no longer kept; this board keeps the current %s and %d before it",
			b.periods.Label(*b.period), b.periods.Unit, b.keep)).Error())
		return
	}
	now := p.clock(b.key)
	near := b.periods.around(now)
	offer(near.current, false)
	if now.Sub(near.current.Start) < boundaryMargin {
		offer(near.previous, false)
	} else if near.current.End.Sub(now) < boundaryMargin {
		offer(near.next, false)
	}
	p.args.AddString(string(spans), clockJumped)
}

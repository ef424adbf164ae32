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
	// first and data need companions.
	first, data bool
	maxSize     int64
	periods     *periods
	keep        int
	// grace is nil where an ended period takes scores for as long as it is kept.
	grace *config.Delay
}

var plainBoard board

func (t *Table) declareBoards(declared []config.Board) error {
	for i, cfg := range declared {
		b := &board{
			match: cfg.Match, asc: cfg.Order == "asc", shared: cfg.Ties == "shared", first: cfg.Ties == "first", data: cfg.Data,
			maxSize: int64(cfg.MaxSize), keep: 1, grace: cfg.Grace,
		}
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

func (p boardPlanner) board() boardRef {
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

func (b *board) hasCompanions() bool { return b.first || b.data }

// final returns when a period stops taking scores, in ms since 1970, or 0 if it does not.
func (b *board) final(period calendar.Period) int64 {
	if b.grace == nil {
		return 0
	}
	return period.End.Add(time.Duration(*b.grace)).UnixMilli()
}

func (p boardPlanner) addBoardKeys(b boardRef, key []byte) {
	p.keys.Add(key)
	if b.hasCompanions() {
		for _, kind := range [...]string{indexKind, placesKind, dataKind} {
			p.keys.Add(p.companion(key, kind, nil))
		}
	}
}

func (p boardPlanner) addTraits(b boardRef) {
	// Only the first use looks, since a key that is absent would keep every call from following a slot that moves.
	inspects := b.periods != nil && p.table.inspected.isNew(b.key)
	if inspects {
		p.keys.Add(b.key)
	}
	var room [4]byte
	traits := room[:0]
	for i, has := range [...]bool{b.shared, b.first, b.data, inspects} {
		if has {
			traits = append(traits, "sfdh"[i])
		}
	}
	p.args.Add(traits)
}

// openBoard adds the keys and arguments that lib/board.lua reads.
func (p boardPlanner) openBoard(plan *Plan, b boardRef) {
	plan.mayWarn = true
	plan.NeedsRedis62 = plan.NeedsRedis62 || b.first
	p.args.AddString(b.choose("desc", "asc"))
	p.addTraits(b)
	p.args.AddInt(b.maxSize)
	if b.periods == nil || p.err != nil {
		p.addBoardKeys(b, b.key)
		p.args.AddString("", "")
		return
	}
	var spans []byte
	offer := func(period calendar.Period, whileKept bool) {
		expires, until := b.periods.Shift(period, b.keep).End, period.End
		if whileKept {
			until = expires
		}
		p.addBoardKeys(b, p.companion(b.key, periodKind, []byte(b.periods.Label(period))))
		spans = fmt.Appendf(spans, "%d %d %d %d ", period.Start.UnixMilli(), until.UnixMilli(), expires.UnixMilli(), b.final(period))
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

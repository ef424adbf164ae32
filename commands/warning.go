package commands

import (
	"fmt"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/glob"
)

// Warning is a use that runs as it is, but is unlikely to do what was meant.
type Warning struct{ Rule, Fix string }

var memberNamedID = &Warning{"member_named_id",
	"this adds a member named ID. BOARD.ADD and BOARD.SET take no request id, and are safe to resend without one"}

// scriptWarnings go by the status that lib/board.lua puts before a result.
var scriptWarnings = map[string]*Warning{
	"HIDDEN": {"board_hidden",
		"this board has members from before it had a period, which no command now shows; read them with ZRANGE, or take the period off"},
	"UNINDEXED": {"board_unindexed",
		"this board ranks ties as distinct, since it had members before ties: first, or other code has written to it; " +
			"that lasts until its next period or BOARD.CLEAR"},
}

func (p *Plan) takeWarning() {
	n, fields := p.Call.Reply.Open()
	if n == 2 && fields[0] == '+' {
		p.Warning = scriptWarnings[string(fields.Next().Text())]
		p.Call.Reply = fields.Next()
	}
}

// inspectedBoards remembers, in fixed memory, which boards have been looked at for members that their periods hide.
type inspectedBoards [4096]atomic.Uint64

var inspectionSeed = maphash.MakeSeed()

func (b *inspectedBoards) isNew(key []byte) bool {
	hash := maphash.Bytes(inspectionSeed, key)
	slot := &b[hash%uint64(len(b))]
	return slot.Load() != hash && slot.Swap(hash) != hash
}

func (t *Table) warnOfHiddenRules(cfg *config.Config) {
	warn := func(section string, matches []string) {
		for i, match := range matches {
			if at := slices.IndexFunc(matches[:i], func(earlier string) bool { return glob.Covers(earlier, match) }); at >= 0 {
				t.warnings = append(t.warnings, fmt.Sprintf("%[1]s[%[2]d] (%[3]q) never applies, since %[1]s[%[4]d] (%[5]q) matches first; move it above that",
					section, i, match, at, matches[at]))
			}
		}
	}
	var boards, semaphores []string
	for _, board := range cfg.Boards {
		boards = append(boards, board.Match)
	}
	for _, semaphore := range cfg.Semaphores {
		semaphores = append(semaphores, semaphore.Match)
	}
	warn("boards", boards)
	warn("semaphores", semaphores)
}

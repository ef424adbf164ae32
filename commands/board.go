package commands

import (
	"fmt"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/scripts"
)

const (
	// maxMembers bounds the members that one call reads or writes.
	maxMembers = 1000
	// mergeMembers bounds the members of a call that may be merged, so that a merged call stays short.
	mergeMembers = 2
)

var (
	boardPut    = scripts.Builtin("board_put")
	boardIncr   = scripts.Builtin("board_incr")
	boardRange  = scripts.Builtin("board_range")
	boardAmong  = scripts.Builtin("board_among")
	boardNative = scripts.Builtin("board_native")
	boardRemove = scripts.Builtin("board_remove")
	boardSubmit = scripts.Builtin("board_submit")
	boardData   = scripts.Builtin("board_data")
	boardClear  = scripts.Builtin("board_clear")
)

var (
	boardArg   = text("board")
	memberArg  = text("member")
	scoresArgs = []Arg{boardArg, block("entry", memberArg, double("score")).repeated()}
)

var boardCommands = []Command{
	{
		Name: "BOARD.ADD", Group: "board", Writes: true, Args: scoresArgs,
		Summary: "Records scores; each member keeps its best.",
		plan:    ofBoards(func(p boardPlanner, plan *Plan) { planPut(p, plan, true) }),
	},
	{
		Name: "BOARD.SUBMIT", Group: "board", Writes: true, plan: ofBoards(planSubmit),
		Summary: "Records one score, and returns whether it improved, its rank, the best score and the board's size.",
		Args:    []Arg{boardArg, memberArg, double("score"), option("DATA", text("bytes"))},
	},
	{
		Name: "BOARD.SET", Group: "board", Writes: true, Args: scoresArgs,
		Summary: "Overwrites scores.",
		plan:    ofBoards(func(p boardPlanner, plan *Plan) { planPut(p, plan, false) }),
	},
	{
		Name: "BOARD.INCR", Group: "board", Writes: true, plan: ofBoards(planBoardIncr),
		Summary: "Adds to a member's score.",
		Args:    []Arg{boardArg, memberArg, double("delta"), requestID},
	},
	{
		Name: "BOARD.DATA", Group: "board", Writes: true, plan: ofBoards(planData),
		Summary: "Replaces a member's data.",
		Args:    []Arg{boardArg, memberArg, text("bytes")},
	},
	{
		Name: "BOARD.TOP", Group: "board", Unbounded: true, plan: ofBoards(planTop),
		Summary: "Returns the best entries.",
		Args:    []Arg{boardArg, integer("count").optional(), option("OFFSET", integer("n"))},
	},
	{
		Name: "BOARD.RANK", Group: "board", plan: ofBoards(planRank),
		Summary: "Returns a member's rank, from 0.",
		Args:    []Arg{boardArg, memberArg},
	},
	{
		Name: "BOARD.SCORE", Group: "board", plan: ofBoards(planScore),
		Summary: "Returns a member's score.",
		Args:    []Arg{boardArg, memberArg},
	},
	{
		Name: "BOARD.AROUND", Group: "board", Unbounded: true, plan: ofBoards(planAround),
		Summary: "Returns the entries near a member.",
		Args:    []Arg{boardArg, memberArg, integer("radius").optional()},
	},
	{
		Name: "BOARD.AMONG", Group: "board", Unbounded: true, plan: ofBoards(planAmong),
		Summary: "Returns the entries of some members, best first.",
		Args:    []Arg{boardArg, memberArg.repeated()},
	},
	{
		Name: "BOARD.SIZE", Group: "board", Args: []Arg{boardArg},
		Summary: "Returns the number of members.",
		plan:    ofBoards(func(p boardPlanner, plan *Plan) { p.onBoard(plan, p.board(), "ZCARD") }),
	},
	{
		Name: "BOARD.REMOVE", Group: "board", Writes: true, plan: ofBoards(planRemove),
		Summary: "Removes members.",
		Args:    []Arg{boardArg, memberArg.repeated()},
	},
	{
		Name: "BOARD.PERIOD", Group: "board", plan: ofBoards(planPeriod),
		Summary: "Returns the label of a board's period and the time until it ends.",
		Args:    []Arg{boardArg, option("AGO", integer("n"))},
	},
	{
		Name: "BOARD.CLEAR", Group: "board", Writes: true, plan: ofBoards(planClear),
		Summary: "Removes a board.",
		Args:    []Arg{boardArg},
	},
}

func mergeFor(members int) call.Merge {
	if members > mergeMembers {
		return call.Alone
	}
	return call.Share
}

func (p *parser) atMostMembers(n int) {
	if n > maxMembers {
		p.fail(errs.Bad(fmt.Sprintf("one call reads or writes at most %d members, not %d; split it", maxMembers, n)))
	}
}

// extent reads a count or radius, of which most is the largest that stays within maxMembers.
func (p *parser) extent(name string, most int64) int64 {
	arg := p.next(name)
	n, ok := resp.ParseInt(arg)
	if !ok || n < 0 || n > most {
		p.reject(name, arg, fmt.Sprintf("must be an integer from 0 to %d: one call reads at most %d members", most, maxMembers))
		return 0
	}
	return n
}

// members reads the remaining arguments, without repeats.
func (p *parser) members() [][]byte {
	p.atMostMembers(len(p.rest))
	var members [][]byte
	seen := map[string]bool{}
	for p.more() {
		if member := p.word("member"); !seen[string(member)] {
			seen[string(member)] = true
			members = append(members, member)
		}
	}
	return members
}

// onBoard plans one sorted-set command: natively, unless Redis's clock must pick the key.
func (p boardPlanner) onBoard(plan *Plan, b boardRef, command string, args ...[]byte) {
	if b.periods != nil {
		p.openBoard(plan, b)
		p.args.AddString(command)
	}
	for _, arg := range args {
		p.args.Add(arg)
	}
	if b.periods != nil {
		p.script(&plan.Call, boardNative, mergeFor(len(args)))
		return
	}
	p.keys.Add(b.key)
	p.redisCommand(&plan.Call, command)
}

// boardPlanner is a Planner at work on this family's commands.
type boardPlanner struct{ *Planner }

func ofBoards(plan func(boardPlanner, *Plan)) func(*Planner, *Plan) {
	return func(p *Planner, into *Plan) { plan(boardPlanner{p}, into) }
}

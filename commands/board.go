package commands

import (
	"fmt"
	"time"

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
		plan:    func(p *Planner, plan *Plan) { planPut(p, plan, true) },
	},
	{
		Name: "BOARD.SET", Group: "board", Writes: true, Args: scoresArgs,
		Summary: "Overwrites scores.",
		plan:    func(p *Planner, plan *Plan) { planPut(p, plan, false) },
	},
	{
		Name: "BOARD.INCR", Group: "board", Writes: true, plan: planBoardIncr,
		Summary: "Adds to a member's score.",
		Args:    []Arg{boardArg, memberArg, double("delta"), requestID},
	},
	{
		Name: "BOARD.TOP", Group: "board", Unbounded: true, plan: planTop,
		Summary: "Returns the best entries.",
		Args:    []Arg{boardArg, integer("count").optional(), option("OFFSET", integer("n"))},
	},
	{
		Name: "BOARD.RANK", Group: "board", plan: planRank,
		Summary: "Returns a member's rank, from 0.",
		Args:    []Arg{boardArg, memberArg},
	},
	{
		Name: "BOARD.SCORE", Group: "board", plan: planScore,
		Summary: "Returns a member's score.",
		Args:    []Arg{boardArg, memberArg},
	},
	{
		Name: "BOARD.AROUND", Group: "board", Unbounded: true, plan: planAround,
		Summary: "Returns the entries near a member.",
		Args:    []Arg{boardArg, memberArg, integer("radius").optional()},
	},
	{
		Name: "BOARD.AMONG", Group: "board", Unbounded: true, plan: planAmong,
		Summary: "Returns the entries of some members, best first.",
		Args:    []Arg{boardArg, memberArg.repeated()},
	},
	{
		Name: "BOARD.SIZE", Group: "board", Args: []Arg{boardArg},
		Summary: "Returns the number of members.",
		plan:    func(p *Planner, plan *Plan) { p.onBoard(plan, p.board(), "ZCARD") },
	},
	{
		Name: "BOARD.REMOVE", Group: "board", Writes: true,
		Summary: "Removes members.",
		Args:    []Arg{boardArg, memberArg.repeated()},
		plan:    func(p *Planner, plan *Plan) { p.onBoard(plan, p.board(), "ZREM", p.members()...) },
	},
	{
		Name: "BOARD.PERIOD", Group: "board", plan: planPeriod,
		Summary: "Returns the label of a board's period and the time until it ends.",
		Args:    []Arg{boardArg, option("AGO", integer("n"))},
	},
	{
		Name: "BOARD.CLEAR", Group: "board", Writes: true, plan: planClear,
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
func (p *Planner) onBoard(plan *Plan, b boardRef, command string, args ...[]byte) {
	if b.periods != nil {
		p.openBoard(b)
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
	p.native(&plan.Call, command)
}

func (p *Planner) addNumber(n float64) {
	var digits [32]byte
	p.args.Add(appendNumber(digits[:0], n))
}

type scored struct {
	member []byte
	score  float64
}

// scores reads member and score pairs. A member that is given twice is written, and counted, once.
func (p *Planner) scores(list []scored, b boardRef, keepBest bool) []scored {
	if len(p.rest)%2 != 0 {
		p.fail(errs.Arity(p.command.Name))
	}
	p.atMostMembers(len(p.rest) / 2)
	places := map[string]int{}
	for p.more() {
		next := scored{p.word("member"), p.number("score")}
		if at, seen := places[string(next.member)]; !seen {
			if p.more() {
				places[string(next.member)] = len(list)
			}
			list = append(list, next)
		} else if better := (next.score < list[at].score) == b.asc; better || !keepBest {
			list[at] = next
		}
	}
	return list
}

func planPut(p *Planner, plan *Plan, keepBest bool) {
	b := p.board()
	list := p.scores(make([]scored, 0, 4), b, keepBest)
	only := ""
	if keepBest {
		only = b.choose("GT", "LT")
		plan.NeedsRedis62 = true
	}
	native := b.periods == nil && b.maxSize == 0
	switch {
	case !native:
		p.openBoard(b)
		p.args.AddString(only)
	case keepBest:
		p.args.AddString(only, "CH")
	default:
		p.args.AddString("CH")
	}
	for _, entry := range list {
		p.addNumber(entry.score)
		p.args.Add(entry.member)
	}
	if native {
		p.keys.Add(b.key)
		p.native(&plan.Call, "ZADD")
	} else {
		p.script(&plan.Call, boardPut, b.mergeWrite(len(list)))
	}
}

// mergeWrite keeps writes to a capped board apart: after the cap is lowered, each trims 1,000 members.
func (b *board) mergeWrite(members int) call.Merge {
	if b.maxSize > 0 {
		return call.Alone
	}
	return mergeFor(members)
}

func planBoardIncr(p *Planner, plan *Plan) {
	b := p.board()
	p.openBoard(b)
	asked := len(p.args.Buf)
	p.args.Add(p.word("member"))
	p.addNumber(p.number("delta"))
	meaning := p.args.Buf[asked:]
	if b.period != nil {
		meaning = append([]byte(b.periods.Label(*b.period)), meaning...)
	}
	p.receipt(b.key, p.onlyRequestID(), meaning)
	p.script(&plan.Call, boardIncr, b.mergeWrite(1))
	plan.read = readScore
}

func planTop(p *Planner, plan *Plan) {
	b := p.board()
	count, offset := int64(10), int64(0)
	if p.more() && !p.nextIs("OFFSET") {
		count = p.extent("count", maxMembers)
	}
	for p.option() != "" {
		offset = p.integer("OFFSET", 0, maxExact-maxMembers)
	}
	if count == 0 { // Redis reads a last place of -1 as the bottom of the board.
		offset = 1
	}
	if b.periods != nil || b.shared {
		p.planRange(plan, b, nil, offset, offset+count-1)
		return
	}
	p.keys.Add(b.key)
	p.args.AddInt(offset, offset+count-1)
	p.args.AddString("WITHSCORES")
	p.native(&plan.Call, b.choose("ZREVRANGE", "ZRANGE"))
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		return writeEntries(w, reply, offset, offset, false)
	}
}

func planAround(p *Planner, plan *Plan) {
	b := p.board()
	member := p.word("member")
	radius := int64(5)
	if p.more() {
		radius = p.extent("radius", (maxMembers-1)/2)
	}
	p.planRange(plan, b, member, -radius, radius)
}

func (p *Planner) planRange(plan *Plan, b boardRef, member []byte, first, last int64) {
	p.openBoard(b)
	p.args.AddInt(first, last)
	p.args.Add(member)
	p.script(&plan.Call, boardRange, mergeFor(int(last-first+1)))
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		_, fields := reply.Open()
		place, rank := fields.Next().Int(), fields.Next().Int()
		return writeEntries(w, fields.Next(), place, rank, b.shared)
	}
}

func planRank(p *Planner, plan *Plan) {
	if b := p.board(); b.shared {
		p.planLookUp(plan, b, p.word("member"))
		plan.read = readSharedRank
	} else {
		p.onBoard(plan, b, b.choose("ZREVRANK", "ZRANK"), p.word("member"))
	}
}

func planScore(p *Planner, plan *Plan) {
	p.onBoard(plan, p.board(), "ZSCORE", p.word("member"))
	plan.read = readScore
}

func planAmong(p *Planner, plan *Plan) {
	p.planLookUp(plan, p.board(), p.members()...)
	plan.read = readAmong
}

func (p *Planner) planLookUp(plan *Plan, b boardRef, members ...[]byte) {
	p.openBoard(b)
	for _, member := range members {
		p.args.Add(member)
	}
	p.script(&plan.Call, boardAmong, mergeFor(len(members)))
}

func planClear(p *Planner, plan *Plan) {
	p.openBoard(p.board())
	p.script(&plan.Call, boardClear, call.Share)
}

func planPeriod(p *Planner, plan *Plan) {
	b := p.board()
	ago := int64(0)
	for p.option() != "" {
		ago = p.integer("AGO", 0, 1000)
	}
	if b.periods == nil {
		p.fail(errs.Bad("this board has no period; declare one under boards in the config"))
	}
	p.native(&plan.Call, "TIME")
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		now := time.UnixMicro(reply.Micros())
		period := b.periods.around(now).current
		if b.period != nil {
			period = *b.period
		}
		period = b.periods.Shift(period, -int(ago))
		w.Array(2)
		w.String(b.periods.Label(period))
		w.Int(max(period.End.UnixMilli()-now.UnixMilli(), 0))
		return Done
	}
}

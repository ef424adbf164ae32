package commands

import (
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

func planTop(p boardPlanner, plan *Plan) {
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
	if b.periods != nil || b.shared || b.hasCompanions() {
		p.planRange(plan, b, nil, offset, offset+count-1)
		return
	}
	p.keys.Add(b.key)
	p.args.AddInt(offset, offset+count-1)
	p.args.AddString("WITHSCORES")
	p.redisCommand(&plan.Call, b.choose("ZREVRANGE", "ZRANGE"))
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		return b.writeEntries(w, reply, nil, offset, offset)
	}
}

func planAround(p boardPlanner, plan *Plan) {
	b := p.board()
	member := p.word("member")
	radius := int64(5)
	if p.more() {
		radius = p.extent("radius", (maxMembers-1)/2)
	}
	p.planRange(plan, b, member, -radius, radius)
}

func (p boardPlanner) planRange(plan *Plan, b boardRef, member []byte, first, last int64) {
	p.openBoard(plan, b)
	p.args.AddInt(first, last)
	p.args.Add(member)
	p.script(&plan.Call, boardRange, mergeFor(int(last-first+1)))
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		_, fields := reply.Open()
		place, rank := fields.Next().Int(), fields.Next().Int()
		members, data := fields.Next(), fields.Next()
		return b.writeEntries(w, members, data, place, rank)
	}
}

func planRank(p boardPlanner, plan *Plan) {
	if b := p.board(); b.shared || b.first {
		p.planLookUp(plan, b, p.word("member"))
		plan.read = readRank
	} else {
		p.onBoard(plan, b, b.choose("ZREVRANK", "ZRANK"), p.word("member"))
	}
}

func planScore(p boardPlanner, plan *Plan) {
	p.onBoard(plan, p.board(), "ZSCORE", p.word("member"))
	plan.read = readScore
}

func planAmong(p boardPlanner, plan *Plan) {
	b := p.board()
	p.planLookUp(plan, b, p.members()...)
	plan.read = b.readAmong
}

func (p boardPlanner) planLookUp(plan *Plan, b boardRef, members ...[]byte) {
	p.openBoard(plan, b)
	for _, member := range members {
		p.args.Add(member)
	}
	p.script(&plan.Call, boardAmong, mergeFor(len(members)))
}

func planPeriod(p boardPlanner, plan *Plan) {
	b := p.board()
	ago := int64(0)
	for p.option() != "" {
		ago = p.integer("AGO", 0, 1000)
	}
	if b.periods == nil {
		p.fail(errs.Bad("this board has no period; declare one under boards in the config"))
	}
	p.redisCommand(&plan.Call, "TIME")
	plan.read = func(w *resp.Writer, reply resp.Raw, _ int) Outcome {
		now := time.UnixMicro(reply.Micros())
		period := b.periods.around(now).current
		if b.period != nil {
			period = *b.period
		}
		period = b.periods.Shift(period, -int(ago))
		times := []int64{period.End.UnixMilli()}
		if b.grace != nil {
			times = append(times, b.final(period))
		}
		w.Array(1 + len(times))
		w.String(b.periods.Label(period))
		for _, at := range times {
			w.Int(max(at-now.UnixMilli(), 0))
		}
		return Done
	}
}

package commands

import (
	"fmt"
	"strings"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
)

const maxData = 1 << 10

func (p boardPlanner) addNumber(n float64) {
	var digits [32]byte
	p.args.Add(appendNumber(digits[:0], n))
}

type scored struct {
	member []byte
	score  float64
}

// scores reads member and score pairs. A member that is given twice is written, and counted, once.
func (p boardPlanner) scores(list []scored, b boardRef, keepBest bool) []scored {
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

func planPut(p boardPlanner, plan *Plan, keepBest bool) {
	b := p.board()
	list := p.scores(make([]scored, 0, 4), b, keepBest)
	only := ""
	if keepBest {
		only = b.choose("GT", "LT")
		plan.NeedsRedis62 = true
	}
	if len(list) > 1 && strings.EqualFold(string(list[len(list)-1].member), "ID") {
		plan.Warning = memberNamedID
	}
	native := b.periods == nil && b.maxSize == 0 && !b.hasCompanions()
	switch {
	case !native:
		p.openBoard(plan, b)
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
		p.redisCommand(&plan.Call, "ZADD")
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

func planBoardIncr(p boardPlanner, plan *Plan) {
	b := p.board()
	p.openBoard(plan, b)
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

func (p boardPlanner) memberData(b boardRef, name string) []byte {
	data := p.next(name)
	switch {
	case !b.data:
		p.fail(errs.Bad("this board keeps no data; declare it under boards in the config with data: true"))
	case len(data) > maxData:
		p.fail(errs.Bad(fmt.Sprintf("a member's data must be at most %d bytes, not %d", maxData, len(data))))
		return nil
	}
	return data
}

func planSubmit(p boardPlanner, plan *Plan) {
	b := p.board()
	member := p.word("member")
	p.openBoard(plan, b)
	p.args.AddString(b.choose("GT", "LT"))
	p.addNumber(p.number("score"))
	p.args.Add(member)
	for p.option() != "" {
		p.args.Add(p.memberData(b, "DATA"))
	}
	p.script(&plan.Call, boardSubmit, b.mergeWrite(1))
	plan.NeedsRedis62 = true
	plan.read = readSubmit
}

func planData(p boardPlanner, plan *Plan) {
	b := p.board()
	p.openBoard(plan, b)
	p.args.Add(p.word("member"))
	p.args.Add(p.memberData(b, "bytes"))
	p.script(&plan.Call, boardData, call.Share)
}

func planRemove(p boardPlanner, plan *Plan) {
	b := p.board()
	members := p.members()
	p.openBoard(plan, b)
	for _, member := range members {
		p.args.Add(member)
	}
	p.script(&plan.Call, boardRemove, mergeFor(len(members)))
}

func planClear(p boardPlanner, plan *Plan) {
	p.openBoard(plan, p.board())
	p.script(&plan.Call, boardClear, call.Share)
}

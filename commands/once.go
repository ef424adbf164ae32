package commands

import (
	"fmt"
	"math"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/scripts"
)

const maxResult = 1 << 20

var (
	onceDone  = scripts.Builtin("once_done")
	onceReset = scripts.Builtin("once_reset")

	onces = &holdKind{
		Waiting: &Waiting{Noun: "run", Read: readBeginning, InMulti: inMulti("ONCE.BEGIN")},
		acquire: scripts.Builtin("once_begin"), release: scripts.Builtin("once_abort"), extend: scripts.Builtin("once_extend"),
		breaks: scripts.Builtin("once_break"), list: scripts.Builtin("once_list"),
		name: "once", mainKind: onceKind, recordKind: recordKind, tellsQueue: true, remembers: true,
		merge: call.Alone, // Each reply may hold a whole result.
	}
	finishing = &Waiting{Noun: "result", Read: readFinish, InMulti: errs.Bad("ONCE.DONE cannot wait inside MULTI; give REPLICAS 0")}
)

var onceCommands = []Command{
	{
		Name: "ONCE.BEGIN", Group: "once", Writes: true, Unbounded: true, plan: planBegin,
		Summary: "Says whether to run a piece of work, or that it is running or done.",
		Args:    acquireArgs(option("CHECK", text("fingerprint"))),
	},
	{
		Name: "ONCE.DONE", Group: "once", Writes: true, plan: planDone,
		Summary: "Marks the work as done, and keeps its result.",
		Args:    ofHolder(text("keep"), Arg{Name: "result", Type: "string", Secret: true}.optional(), replicasOption),
	},
	{
		Name: "ONCE.EXTEND", Group: "once", Writes: true, plan: extending((*Planner).once),
		Summary: "Replaces the ttl of a run.",
		Args:    ofHolder(text("ttl")),
	},
	{
		Name: "ONCE.ABORT", Group: "once", Writes: true, plan: releasing((*Planner).once),
		Summary: "Gives up a run, so that the next caller starts one.",
		Args:    holderArgs,
	},
	{
		Name: "ONCE.RESET", Group: "once", Writes: true, plan: planOnceReset,
		Summary: "Forgets work that is done.",
		Args:    []Arg{text("name")},
	},
	{
		Name: "ONCE.BREAK", Group: "once", Writes: true, Privileged: true, plan: breaking((*Planner).once),
		Summary: "Ends the run that has this fence, whoever has it.",
		Args:    breakArgs,
	},
}

func (p *Planner) once() hold { return p.holdOn(onces, p.id("name")) }

func planBegin(p *Planner, plan *Plan) {
	h := p.once()
	a := p.acquiring(&h)
	var check []byte
	if a.check != nil {
		hash := fingerprint(a.check)
		check = hash[:]
	}
	p.acquire(plan, h, a, func() {
		p.args.Add(check)
		p.args.AddInt(p.table.receiptTTL)
	})
	plan.read = readBegin
}

// resultOf returns the result in a reply of once_begin.lua.
func resultOf(reply resp.Raw) (result []byte, done bool) {
	_, fields := reply.Open()
	done = fields.Next().Int() < 0
	return fields.Next().Text(), done
}

func readBeginning(reply resp.Raw) Attempt {
	if _, done := resultOf(reply); done {
		fields, _ := reply.Open()
		return Attempt{Won: true, Partial: fields == 1, Spare: math.MaxInt64}
	}
	return ReadAttempt(reply)
}

func readBegin(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	w.Array(2)
	if result, done := resultOf(reply); done {
		w.String("done")
		w.Bulk(result)
	} else if attempt := ReadAttempt(reply); attempt.Won {
		w.String("run")
		w.Int(attempt.Fence)
	} else {
		w.String("busy")
		w.Int(max(attempt.Left.Milliseconds(), 0))
	}
	return Done
}

func planDone(p *Planner, plan *Plan) {
	h := p.once()
	p.args.Add(p.word("token"))
	p.args.AddInt(units.Millis(p.duration("keep")))
	p.args.Add(h.channel)
	var result []byte
	if len(p.rest)%2 == 1 { // A result may be any text, but an option comes with its value.
		result = p.next("result")
	}
	if len(result) > maxResult {
		p.fail(errs.Bad(fmt.Sprintf("result must be at most 1 MiB, not %d bytes; keep a reference to it", len(result))))
		return
	}
	p.args.Add(result)
	replicas := int64(p.table.locks.Replicas)
	for p.option() != "" {
		replicas = p.replicas()
	}
	p.onHold(&plan.Call, onceDone, h, true)
	plan.read = readHeld
	if replicas > 0 {
		plan.Wait = &Wait{Waiting: finishing, Replicas: replicas}
	}
}

func readFinish(reply resp.Raw) Attempt {
	kept := reply.Int() == 1
	return Attempt{Won: kept, Wrote: kept}
}

func planOnceReset(p *Planner, plan *Plan) { p.onHold(&plan.Call, onceReset, p.once(), false) }

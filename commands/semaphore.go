package commands

import (
	"fmt"
	"slices"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/glob"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/scripts"
)

const (
	// maxHolders is WHOLE in lib/semaphore_places.lua.
	maxHolders = config.MaxHolders
	// allPlaces is the cost of ALL.
	allPlaces = maxHolders + 1
)

var (
	semaphoreInfo = scripts.Builtin("sem_info")

	semaphores = &holdKind{
		Waiting: &Waiting{Noun: "semaphore", Read: ReadAttempt, InMulti: inMulti("SEM.ACQUIRE")},
		acquire: scripts.Builtin("sem_acquire"), release: scripts.Builtin("sem_release"), extend: scripts.Builtin("sem_extend"),
		breaks: scripts.Builtin("sem_break"), list: scripts.Builtin("sem_list"),
		name: "semaphore", mainKind: semaphoreKind, recordKind: recordKind, tellsQueue: true, merge: call.Share,
	}
)

var semaphoreCommands = []Command{
	{
		Name: "SEM.ACQUIRE", Group: "semaphore", Writes: true, plan: planSemaphoreAcquire,
		Summary: "Takes places of a semaphore and returns a fence, or nil if too few are free.",
		Args:    acquireArgs(option("MAX", integer("n")), option("COST", text("n|ALL"))),
	},
	{
		Name: "SEM.RELEASE", Group: "semaphore", Writes: true, plan: releasing((*Planner).semaphore),
		Summary: "Gives up a token's place.",
		Args:    holderArgs,
	},
	{
		Name: "SEM.EXTEND", Group: "semaphore", Writes: true, plan: extending((*Planner).semaphore),
		Summary: "Replaces the ttl of a token's place.",
		Args:    ofHolder(text("ttl")),
	},
	{
		Name: "SEM.INFO", Group: "semaphore", plan: planSemaphoreInfo,
		Summary: "Returns how many places of a semaphore are held and how many callers wait.",
		Args:    []Arg{text("name")},
	},
	{
		Name: "SEM.BREAK", Group: "semaphore", Writes: true, Privileged: true, plan: breaking((*Planner).semaphore),
		Summary: "Ends the hold that has this fence, whoever has it.",
		Args:    breakArgs,
	},
}

func (p *Planner) semaphore() hold { return p.holdOn(semaphores, p.id("name")) }

// places reads a COST.
func (p *Planner) places() int64 {
	if p.nextIs("ALL") {
		p.next("COST")
		return allPlaces
	}
	arg := p.next("COST")
	n, ok := resp.ParseInt(arg)
	if !ok || n < 1 || n > maxHolders {
		p.reject("COST", arg, fmt.Sprintf("must be ALL, or an integer from 1 to %d", maxHolders))
	}
	return n
}

// declaredMax returns -1 for a semaphore that the config does not declare.
func (t *Table) declaredMax(name []byte) int64 {
	for _, declared := range t.semaphores {
		if glob.Match(declared.Match, name) {
			return int64(*declared.Max)
		}
	}
	return -1
}

func planSemaphoreAcquire(p *Planner, plan *Plan) {
	name := p.rest[0]
	h := p.semaphore()
	a := p.acquiring(&h)
	switch declared := p.table.declaredMax(name); {
	case declared < 0 && a.most < 0:
		p.fail(errs.Bad("semaphore " + errs.Quote(name) + " is not declared in the config, so it needs MAX"))
	case declared < 0:
		plan.InlineMax = true
	case a.most >= 0 && a.most != declared:
		p.fail(errs.Policy("declared_semaphore", fmt.Sprintf("semaphore %s is declared with a max of %d", errs.Quote(name), declared), "leave out MAX"))
	default:
		a.most = declared
	}
	p.acquire(plan, h, a, func() { p.args.AddInt(a.cost, a.most) })
	if w := plan.Wait; w != nil {
		w.Lookout = Lookout{Key: w.Lookout.Key, turns: a.most, semaphore: slices.Clone(name)}
		if a.cost > 1 {
			w.idSuffix = fmt.Sprintf("*%d", a.cost)
		}
	}
	plan.read = readFence
}

func planSemaphoreInfo(p *Planner, plan *Plan) {
	p.onHold(&plan.Call, semaphoreInfo, p.semaphore(), true)
}

package commands

import (
	"fmt"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/glob"
	"github.com/atomgate/atomgate/scripts"
)

const maxHolders = config.MaxHolders

var (
	semaphoreInfo = scripts.Builtin("sem_info")

	semaphores = &holdKind{
		Waiting: &Waiting{Noun: "semaphore", Read: ReadAttempt, InMulti: inMulti("SEM.ACQUIRE")},
		acquire: scripts.Builtin("sem_acquire"), release: scripts.Builtin("sem_release"), extend: scripts.Builtin("sem_extend"),
		tellsQueue: true, merge: call.Share,
	}
)

var semaphoreCommands = []Command{
	{
		Name: "SEM.ACQUIRE", Group: "semaphore", Writes: true, plan: planSemaphoreAcquire,
		Summary: "Takes one of a semaphore's places and returns a fence, or nil if all are held.",
		Args:    acquireArgs(option("MAX", integer("n"))),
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
		Summary: "Returns how many hold a semaphore and how many wait for it.",
		Args:    []Arg{text("name")},
	},
}

func (p *Planner) semaphore() hold { return p.holdOn(semaphores, semaphoreKind, recordKind) }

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
	p.acquire(plan, h, a, func() { p.args.AddInt(a.most) })
	plan.read = readFence
}

func planSemaphoreInfo(p *Planner, plan *Plan) {
	p.onHold(&plan.Call, semaphoreInfo, p.semaphore(), true)
}

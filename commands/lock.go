package commands

import (
	"crypto/sha1"
	"encoding/hex"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/scripts"
)

var (
	lockAcquire = scripts.Builtin("lock_acquire")
	lockInfo    = scripts.Builtin("lock_info")

	locks = &holdKind{
		Waiting: &Waiting{Noun: "lock", Read: ReadAttempt, InMulti: inMulti("LOCK.ACQUIRE")},
		acquire: scripts.Builtin("lock_queue"), release: scripts.Builtin("lock_release"), extend: scripts.Builtin("lock_extend"),
		breaks: scripts.Builtin("lock_break"), list: scripts.Builtin("lock_list"),
		name: "lock", recordKind: fenceKind, merge: call.Share,
	}
)

var lockCommands = []Command{
	{
		Name: "LOCK.ACQUIRE", Group: "lock", Writes: true, plan: planAcquire,
		Summary: "Takes a lock and returns its fence, or nil if someone else holds it.",
		Args:    acquireArgs(),
	},
	{
		Name: "LOCK.RELEASE", Group: "lock", Writes: true, plan: releasing((*Planner).lock),
		Summary: "Releases a lock, only for its holder.",
		Args:    holderArgs,
	},
	{
		Name: "LOCK.EXTEND", Group: "lock", Writes: true, plan: extending((*Planner).lock),
		Summary: "Replaces a lock's ttl, only for its holder.",
		Args:    ofHolder(text("ttl")),
	},
	{
		Name: "LOCK.INFO", Group: "lock", plan: planLockInfo,
		Summary: "Returns a lock's fence and the time that it has left.",
		Args:    []Arg{text("name")},
	},
	{
		Name: "LOCK.BREAK", Group: "lock", Writes: true, Privileged: true, plan: breaking((*Planner).lock),
		Summary: "Ends the hold that has this fence, whoever has it.",
		Args:    breakArgs,
	},
}

// LockWait is the Wait of a LOCK.ACQUIRE.
type LockWait = Wait

func (p *Planner) lock() hold { return p.holdOn(locks, p.id("name")) }

func planAcquire(p *Planner, plan *Plan) {
	h := p.lock()
	a := p.acquiring(&h)
	if !a.overtakes || !a.isOneCall() || len(a.label) > 0 {
		p.acquire(plan, h, a, func() {})
		plan.read = readFence
		return
	}
	var owner [2 * sha1.Size]byte
	sum := sha1.Sum(h.token)
	hex.Encode(owner[:], sum[:])
	p.args.Add(h.token)
	p.args.Add(owner[:])
	p.args.AddInt(units.Millis(a.ttl))
	p.onHold(&plan.Call, lockAcquire, h, false)
	plan.read = readIntOrNil
}

func planLockInfo(p *Planner, plan *Plan) { p.onHold(&plan.Call, lockInfo, p.lock(), false) }

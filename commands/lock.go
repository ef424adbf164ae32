package commands

import (
	"crypto/rand"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/scripts"
)

var (
	lockAcquire = scripts.Builtin("lock_acquire")
	lockRelease = scripts.Builtin("lock_release")
	lockExtend  = scripts.Builtin("lock_extend")
	lockInfo    = scripts.Builtin("lock_info")
)

var tokenArg = Arg{Name: "token", Type: "string", Secret: true}

var lockCommands = []Command{
	{
		Name: "LOCK.ACQUIRE", Group: "lock", Writes: true, plan: planAcquire,
		Summary: "Takes a lock and returns its fence, or nil if someone else holds it.",
		Args:    []Arg{text("name"), tokenArg, text("ttl"), option("WAIT", text("duration")), option("REPLICAS", integer("n"))},
	},
	{
		Name: "LOCK.RELEASE", Group: "lock", Writes: true, plan: planRelease,
		Summary: "Releases a lock, only for its holder.",
		Args:    []Arg{text("name"), tokenArg},
	},
	{
		Name: "LOCK.EXTEND", Group: "lock", Writes: true, plan: planExtend,
		Summary: "Replaces a lock's ttl, only for its holder.",
		Args:    []Arg{text("name"), tokenArg, text("ttl")},
	},
	{
		Name: "LOCK.INFO", Group: "lock", plan: planLockInfo,
		Summary: "Returns a lock's fence and the time that it has left.",
		Args:    []Arg{text("name")},
	},
}

// LockWait is the Wait of a LOCK.ACQUIRE that waits for the lock, for replicas, or both.
type LockWait = Wait

var lockWaiting = &Waiting{
	Noun:    "lock",
	Read:    ReadAttempt,
	InMulti: errs.Bad("LOCK.ACQUIRE cannot wait inside MULTI; leave out WAIT, and give REPLICAS 0 if locks.replicas is set"),
}

// ReadAttempt reads the reply of an acquiring call.
func ReadAttempt(reply resp.Raw) Attempt {
	_, fields := reply.Open()
	fence := fields.Next().Int()
	detail := fields.Next().Int()
	won := fence > 0
	return Attempt{Won: won, Fence: fence, Fresh: won && detail == 1, Left: time.Duration(detail) * time.Millisecond}
}

type lockKeys struct{ main, fence, channel []byte }

func (p *Planner) lock() lockKeys {
	main := p.mainKey(p.table.layout.lock, p.id("name"))
	return lockKeys{main, p.companion(main, fenceKind, nil), p.companion(main, wakeKind, nil)}
}

// onLock makes c the call of a lock script, on the args gathered.
func (p *Planner) onLock(c *call.Call, script *scripts.Script, lock lockKeys) {
	p.keys.Add(lock.main)
	p.keys.Add(lock.fence)
	p.script(c, script, call.Share)
	c.Key = lock.main
}

func (p *Planner) lockDuration(name string) time.Duration {
	d := p.duration(name)
	if most := time.Duration(p.table.locks.MaxTTL); d > most {
		p.fail(errs.Bad(name + " must be at most " + units.FormatDuration(most) + " (locks.max_ttl)"))
	}
	return d
}

func planAcquire(p *Planner, plan *Plan) {
	lock := p.lock()
	token := p.word("token")
	ttl := units.Millis(p.lockDuration("ttl"))
	replicas := int64(p.table.locks.Replicas)
	var timeout time.Duration
	for option := p.option(); option != ""; option = p.option() {
		if option == "WAIT" {
			timeout = p.lockDuration(option)
		} else {
			replicas = p.integer(option, 0, 100)
		}
	}
	acquire := func(c *call.Call, claim, mayTake string) {
		p.args.Add(token)
		p.args.AddInt(ttl)
		p.args.Add(lock.channel)
		p.args.AddString(claim, mayTake)
		p.onLock(c, lockAcquire, lock)
	}
	plan.read = readFence
	if timeout == 0 && replicas == 0 {
		acquire(&plan.Call, "-", "1")
		return
	}
	claim := rand.Text()
	plan.Wait = &Wait{Waiting: lockWaiting, Timeout: timeout, Replicas: replicas, Channel: string(lock.channel), Token: string(token)}
	acquire(&plan.Call, claim, "1")
	acquire(&plan.Wait.Reacquire, claim, "0")
	p.release(&plan.Wait.Abandon, lock, token, claim)
}

func (p *Planner) release(c *call.Call, lock lockKeys, token []byte, claim string) {
	p.args.Add(token)
	p.args.Add(lock.channel)
	p.args.AddString(claim)
	p.onLock(c, lockRelease, lock)
}

func planRelease(p *Planner, plan *Plan) {
	p.release(&plan.Call, p.lock(), p.word("token"), "")
	plan.read = readHeld
}

func planExtend(p *Planner, plan *Plan) {
	lock := p.lock()
	p.args.Add(p.word("token"))
	p.args.AddInt(units.Millis(p.lockDuration("ttl")))
	p.args.Add(lock.channel)
	p.onLock(&plan.Call, lockExtend, lock)
	plan.read = readHeld
}

func planLockInfo(p *Planner, plan *Plan) { p.onLock(&plan.Call, lockInfo, p.lock()) }

func readFence(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	if fence := ReadAttempt(reply).Fence; fence > 0 {
		w.Int(fence)
	} else {
		w.Nil()
	}
	return Done
}

func readHeld(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	w.Raw(reply)
	if reply.Int() == 0 {
		return LockLost
	}
	return Done
}

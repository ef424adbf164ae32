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

// LockWait is the rest of the plan of a LOCK.ACQUIRE that waits for the lock, for replicas, or both.
type LockWait struct {
	Timeout  time.Duration
	Replicas int64
	// Channel is where releases of this lock are announced.
	Channel string
	Token   string
	// Reacquire is Plan.Call for a waiter whose turn has not come: it succeeds only for the holder.
	Reacquire call.Call
	// Abandon releases the lock if Plan.Call took it and no resend has claimed it since.
	// It answers 1 if it did, 0 if the token does not hold the lock, and -1 if it still does.
	Abandon call.Call
}

// Attempt is what one try for a lock came to.
type Attempt struct {
	// Fence is 0 if the lock was not won.
	Fence int64
	// Fresh is false when the token already held the lock.
	Fresh bool
	// Left is how long the other holder's lock lasts, negative if that is not known.
	Left time.Duration
}

// ReadAttempt reads the reply of an acquiring call.
func ReadAttempt(reply resp.Raw) Attempt {
	_, fields := reply.Open()
	fence, detail := fields.Next().Int(), fields.Next().Int()
	return Attempt{Fence: fence, Fresh: fence > 0 && detail == 1, Left: time.Duration(detail) * time.Millisecond}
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
	d, most := p.duration(name), time.Duration(p.table.locks.MaxTTL)
	if d > most {
		p.fail(errs.Bad(name + " must be at most " + units.FormatDuration(most) + " (locks.max_ttl)"))
	}
	return d
}

func planAcquire(p *Planner, plan *Plan) {
	lock, token, ttl := p.lock(), p.word("token"), units.Millis(p.lockDuration("ttl"))
	timeout, replicas := time.Duration(0), int64(p.table.locks.Replicas)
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
	plan.Wait = &LockWait{Timeout: timeout, Replicas: replicas, Channel: string(lock.channel), Token: string(token)}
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

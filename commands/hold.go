package commands

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/scripts"
)

// leastRenewed is the shortest ttl that the sidecar can be trusted to keep fresh.
const leastRenewed = 100 * time.Millisecond

var (
	tokenArg       = Arg{Name: "token", Type: "string", Secret: true}
	holderArgs     = []Arg{text("name"), tokenArg}
	replicasOption = option("REPLICAS", integer("n"))
)

func ofHolder(args ...Arg) []Arg { return slices.Concat(holderArgs, args) }

// acquireArgs are those of a command that takes a hold, with its own options.
func acquireArgs(own ...Arg) []Arg {
	shared := []Arg{option("WAIT", text("duration")), replicasOption, option("RENEW", text("duration")), option("OWNER", text("label"))}
	return slices.Concat(ofHolder(text("ttl")), own, shared)
}

func inMulti(command string) error {
	return errs.Bad(command + " cannot wait inside MULTI; leave out WAIT and RENEW, and give REPLICAS 0")
}

// holdKind is a family whose things a token holds for a ttl: locks, semaphores and once-records.
type holdKind struct {
	*Waiting
	// name is the family's in GATE.HOLDS.
	name string
	// mainKind is the companion that stands for the lock's key, or "", and recordKind the one of that with the fence.
	mainKind, recordKind string
	// acquire and list take the keys of a queue. release and breaks do so if they tell it of a free turn.
	acquire, release, extend, breaks, list *scripts.Script
	tellsQueue                             bool
	// remembers is set if acquire and extend take receipts.ttl.
	remembers bool
	merge     call.Merge
}

// hold is one token's use of one name.
type hold struct {
	*holdKind
	// main shows whether a turn is free, and record has the fence.
	main, record   []byte
	channel, token []byte
}

func (p *Planner) holdOn(family *holdKind, name []byte) hold {
	main := p.mainKey(p.table.layout.lock, name)
	if family.mainKind != "" {
		main = p.companion(main, family.mainKind, nil)
	}
	return hold{holdKind: family, main: main, record: p.companion(main, family.recordKind, nil), channel: p.companion(main, wakeKind, nil)}
}

// onHold makes c the call of a script, on the args gathered.
func (p *Planner) onHold(c *call.Call, script *scripts.Script, h hold, withQueue bool) {
	p.keys.Add(h.main)
	p.keys.Add(h.record)
	if withQueue {
		p.keys.Add(p.companion(h.main, queueKind, nil))
		p.keys.Add(p.companion(h.main, seenKind, nil))
	}
	p.script(c, script, call.Share)
	c.Key = h.main
}

func (p *Planner) lockDuration(name string) time.Duration {
	d := p.duration(name)
	if most := time.Duration(p.table.locks.MaxTTL); d > most {
		p.fail(errs.Bad(name + " must be at most " + units.FormatDuration(most) + " (locks.max_ttl)"))
	}
	return d
}

// acquiring is what a caller asked of a hold.
type acquiring struct {
	ttl, timeout, renewal time.Duration
	replicas              int64
	// overtakes is set while no WAIT was given.
	overtakes bool
	// most is -1 unless MAX was given.
	most, cost   int64
	check, label []byte
}

func (a acquiring) isOneCall() bool { return a.timeout == 0 && a.replicas == 0 && a.renewal == 0 }

func (p *Planner) acquiring(h *hold) acquiring {
	h.token = p.word("token")
	a := acquiring{ttl: p.lockDuration("ttl"), replicas: int64(p.table.locks.Replicas), overtakes: true, most: -1, cost: 1}
	for option := p.option(); option != ""; option = p.option() {
		switch option {
		case "WAIT":
			a.overtakes = false
			a.timeout = p.timeout(option)
		case "REPLICAS":
			a.replicas = p.replicas()
		case "RENEW":
			a.renewal = p.lockDuration(option)
		case "MAX":
			a.most = p.integer(option, 0, maxHolders)
		case "COST":
			a.cost = p.places()
		case "OWNER":
			a.label = p.label()
		case "CHECK":
			a.check = p.next(option)
		}
	}
	if a.renewal > 0 && a.ttl < leastRenewed {
		p.fail(errs.Bad("RENEW needs a ttl of at least " + units.FormatDuration(leastRenewed)))
	}
	return a
}

// label reads an OWNER. An empty one is none, so that an unset variable costs no job its hold.
func (p *Planner) label() []byte {
	label := p.next("OWNER")
	if len(label) > maxNameBytes {
		p.fail(errs.Bad(fmt.Sprintf("OWNER must be at most %d bytes, not %d", maxNameBytes, len(label))))
		return nil
	}
	return label
}

func (p *Planner) replicas() int64 { return p.integer("REPLICAS", 0, 100) }

// timeout is a lockDuration that may be zero.
func (p *Planner) timeout(name string) time.Duration {
	if p.more() && units.IsZero(string(p.rest[0])) {
		p.next(name)
		return 0
	}
	return p.lockDuration(name)
}

// acquire plans the taking of a hold. addOwn adds the family's arguments.
func (p *Planner) acquire(plan *Plan, h hold, a acquiring, addOwn func()) {
	try := func(c *call.Call, claim, mayTake string) {
		p.args.Add(h.token)
		p.args.AddInt(units.Millis(a.ttl))
		p.args.Add(h.channel)
		p.args.AddString(claim, mayTake)
		p.args.Add(a.label)
		addOwn()
		// While a slot migrates, Redis turns away a call that names an absent key.
		usesQueue := h.holdKind != locks || mayTake == "1"
		p.onHold(c, h.acquire, h, usesQueue)
		c.Merge = h.merge
	}
	mayTake := "1"
	if h.holdKind == locks && a.overtakes {
		mayTake = "2"
	}
	if a.isOneCall() {
		try(&plan.Call, "-", mayTake)
		return
	}
	w := &Wait{
		Waiting: h.Waiting, Timeout: a.timeout, Replicas: a.replicas, TTL: a.ttl, Renewal: a.renewal,
		Channel: string(h.channel), Token: string(h.token), queue: p.companion(h.main, queueKind, nil),
	}
	plan.Wait = w
	claim := rand.Text()
	try(&plan.Call, claim, mayTake)
	try(&w.Reacquire, claim, "0")
	p.release(&w.Abandon, h, claim)
	p.extend(&w.extend, h, a.ttl)
	w.Lookout = Lookout{Key: slices.Clone(h.main), ByKey: true, turns: 1}
}

func (p *Planner) release(c *call.Call, h hold, claim string) {
	p.args.Add(h.token)
	p.args.Add(h.channel)
	p.args.AddString(claim)
	p.onHold(c, h.release, h, h.tellsQueue)
}

func (p *Planner) extend(c *call.Call, h hold, ttl time.Duration) {
	p.args.Add(h.token)
	p.args.AddInt(units.Millis(ttl))
	p.args.Add(h.channel)
	if h.remembers {
		p.args.AddInt(p.table.receiptTTL)
	}
	p.onHold(c, h.extend, h, false)
}

// releasing returns the plan of a family's release.
func releasing(name func(*Planner) hold) func(*Planner, *Plan) {
	return func(p *Planner, plan *Plan) {
		h := name(p)
		h.token = p.word("token")
		p.release(&plan.Call, h, "")
		plan.read = readHeld
	}
}

// extending returns the plan of a family's extend.
func extending(name func(*Planner) hold) func(*Planner, *Plan) {
	return func(p *Planner, plan *Plan) {
		h := name(p)
		h.token = p.word("token")
		p.extend(&plan.Call, h, p.lockDuration("ttl"))
		plan.read = readHeld
	}
}

var (
	breakArgs = []Arg{text("name"), integer("fence")}

	errFenceZero = errs.Bad("fence 0 is no hold's own: every lock that other code has set shows it. " +
		"Such a lock ends by LOCK.RELEASE, with the value of its key as the token")
)

// breaking returns the plan of a family's break.
func breaking(name func(*Planner) hold) func(*Planner, *Plan) {
	return func(p *Planner, plan *Plan) {
		h := name(p)
		if p.nextIs("0") {
			p.fail(errFenceZero)
		}
		p.args.AddInt(p.integer("fence", 1, maxExact))
		p.args.Add(h.channel)
		p.onHold(&plan.Call, h.breaks, h, h.tellsQueue)
		plan.Call.Merge = call.Alone // A semaphore's looks through all holders.
		plan.Breaks = true
	}
}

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

package upstream

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

var (
	keyLeft    = regexp.MustCompile(`non local key|hash slot is being migrated`)
	errKeyLeft = errors.New("it stopped the script because the key's slot is migrating")
)

// pipeline is the jobs of one write to a link. It reads their replies, and finishes each job exactly once.
type pipeline struct {
	merger
	node *node
	link *link
	// life is the node's at the time of the write.
	life context.Context
	// byTime is false when Redis refuses TIME, and round trips must do.
	byTime bool
	sentAt time.Time
	// afterIdle is set if the link had been unused for long enough to have been cut in silence.
	afterIdle bool
	// The write is size bytes, from where the link had written start.
	start int64
	size  int

	// next is the unit being read, and atReply is set once all that precedes its own reply has been.
	next    int
	atReply bool
	clock   int64
	// took is the time of the last unit that was measured.
	took time.Duration
	// objection is the first error in that lead: the witness's, or Redis's to MULTI or to a queued command.
	objection resp.Raw
	// ranOutside is set if MULTI was refused and its commands were not.
	ranOutside bool
}

var pipelines = sync.Pool{New: func() any { return new(pipeline) }}

func newPipeline(n *node, l *link, groups ...*group) *pipeline {
	p := pipelines.Get().(*pipeline)
	*p = pipeline{merger: p.merger, node: n, link: l, life: n.life(), byTime: !n.timeRefused.Load(), sentAt: time.Now(), start: l.written.Load()}
	calls := 0
	for _, g := range groups {
		g.runID = l.runID
		calls += len(g.jobs)
		p.enqueue(g.jobs, !n.up.keysApart.Load())
	}
	n.up.metrics.BatchSize.Observe(float64(calls))
	return p
}

func (p *pipeline) recycle() {
	p.reset()
	*p = pipeline{merger: p.merger}
	pipelines.Put(p)
}

// current returns the first job of the unit being read.
func (p *pipeline) current() *job { return p.units[p.next].jobs[0] }

// awaited reports whether a reply may still come, and an unhurried client is there to take it.
func (p *pipeline) awaited() bool {
	waits := func(j *job) bool { return j.group.batch.unhurried && !j.group.batch.Caller.Client.Left() }
	return p.life.Err() == nil && slices.ContainsFunc(p.units[p.next:], func(u unit) bool { return slices.ContainsFunc(u.jobs, waits) })
}

// receive reads the remaining replies. After errLarge, the current job's reply is next on the link.
func (p *pipeline) receive() error {
	for p.next < len(p.units) {
		u := &p.units[p.next]
		if err := p.readLead(u); err != nil {
			return err
		}
		if err := p.readReply(u); err != nil {
			return err
		}
		if err := p.complete(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) readReply(u *unit) error {
	if u.native {
		return p.receiveNative(u)
	}
	limit := unlimited // Only calls with short replies merge.
	if len(u.jobs) == 1 {
		limit = u.jobs[0].group.room()
	}
	reply, err := p.link.replyUpTo(limit)
	if err == nil {
		p.deliver(u, reply)
	}
	return err
}

// complete finishes the current unit, whose reply has been read.
func (p *pipeline) complete() (err error) {
	u := &p.units[p.next]
	if u.jobs[0].call.Timed {
		err = p.measure(u)
	}
	p.next++
	p.atReply = false
	if p.objection != nil {
		p.objection = nil
		p.ranOutside = false
	}
	for _, j := range u.jobs {
		j.finish()
	}
	return err
}

// abandon finishes the units from the given one on without a reply. Those past the link's first written bytes surely did not run.
func (p *pipeline) abandon(from int, written int64, cause error) {
	for i := from; i < len(p.units); i++ {
		u := &p.units[i]
		state := lost
		if p.start+int64(u.offset) >= written {
			state = notRun
		}
		for _, j := range u.jobs {
			j.miss(state, cause)
		}
	}
	p.units = p.units[:from]
}

// readLead reads the replies that come before u's own, unless that is done.
func (p *pipeline) readLead(u *unit) error {
	if p.atReply {
		return nil
	}
	p.atReply = true
	j := u.jobs[0]
	for range u.loads {
		reply, err := p.link.reply()
		if err != nil {
			return err
		}
		if string(reply.Word()) == "NOPERM" {
			p.node.pinsScripts.Store(false)
		}
	}
	if u.startsClock {
		if err := p.readClock(); err != nil {
			return err
		}
	}
	if u.witnessed {
		if err := p.skipAsking(j); err != nil {
			return err
		}
		if _, err := p.readObjection(); err != nil {
			return err
		}
	}
	if u.saysCaching {
		if _, err := p.link.reply(); err != nil {
			return err
		}
	}
	if err := p.skipAsking(j); err != nil || !u.inMulti {
		return err
	}
	return p.readQueuing(j)
}

func (p *pipeline) skipAsking(j *job) (err error) {
	if j.asking {
		_, err = p.link.reply()
	}
	return err
}

func (p *pipeline) readObjection() (objects bool, err error) {
	reply, err := p.link.reply()
	if reply.IsError() && p.objection == nil {
		p.objection = slices.Clone(reply)
	}
	return reply.IsError(), err
}

func (p *pipeline) readQueuing(j *job) error {
	multiRefused, err := p.readObjection()
	queued := 1
	if tx := j.call.Transaction; tx != nil {
		queued = tx.Queued
	}
	if j.watched != nil {
		queued++
	}
	for ; queued > 0 && err == nil; queued-- {
		var refused bool
		refused, err = p.readObjection()
		p.ranOutside = p.ranOutside || (multiRefused && (j.call.UserScript || !refused))
	}
	if !multiRefused && p.link.watching {
		p.link.watching = false
	}
	return err
}

func (p *pipeline) readClock() error {
	reply, err := p.link.reply()
	p.clock = reply.Micros()
	return err
}

func (p *pipeline) measure(u *unit) error {
	switch {
	case u.likeLast:
	case p.byTime:
		before := p.clock
		if err := p.readClock(); err != nil || before == 0 || p.clock < before {
			return err
		}
		p.took = time.Duration(p.clock-before) * time.Microsecond
	default:
		p.took = time.Since(p.sentAt)
	}
	for i, j := range u.jobs {
		if j.state == answered {
			j.call.Took = p.took
			j.call.Sharers = len(u.jobs)
			j.call.Leads = i == 0 && !u.likeLast
			j.call.Doubtful = u.deep
		}
	}
	return nil
}

// deliver gives the jobs of u their replies.
func (p *pipeline) deliver(u *unit, reply resp.Raw) {
	switch j := u.jobs[0]; {
	case j.call.Script != nil:
		p.distribute(u, reply)
	case u.inMulti:
		p.deliverExec(j, reply)
	case u.witnessed:
		p.answer(j, reply, bytes.Equal(reply, p.objection))
	default:
		p.answer(j, reply, !j.call.UserScript)
	}
}

// answer gives j its reply. An error that Redis itself made, and no script, may prove that j did not run.
func (p *pipeline) answer(j *job, reply resp.Raw, fromRedis bool) {
	j.call.Reply = j.group.keep(reply)
	j.state = answered
	if !reply.IsError() {
		return
	}
	if !fromRedis {
		// This is no reason to resend, but clients that send only scripts must not be kept on a replica.
		if bytes.Contains(reply, []byte("READONLY You can't write")) && !p.node.staysReplica() {
			p.link.spent.Store(true)
		}
		return
	}
	switch string(reply.Word()) {
	case "READONLY":
		// A drop-in client that is closed instead would come back with the same write, and never learn why.
		relayed := j.group.batch.unhurried && j.call.OnlyOrdinary() && p.node.longReplica()
		if !relayed {
			j.state = turnedAway
		}
		if !p.node.staysReplica() {
			p.link.spent.Store(true)
		}
	case "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "MASTERDOWN":
		j.state = turnedAway
	case "ERR":
		if bytes.HasPrefix(reply, []byte("-ERR Protocol error")) { // Redis hangs up after it.
			p.link.spent.Store(true)
		}
		// A key that is deleted or expires during a script, while its slot migrates, counts as moved from then on.
		if j.call.Script != nil && !j.call.UserScript && keyLeft.Match(reply) {
			j.state, j.cause = lost, errKeyLeft
		}
	}
}

// distribute hands out the reply of a script call: one element a step, or an error for the call as a whole.
func (p *pipeline) distribute(u *unit, reply resp.Raw) {
	up := p.node.up
	if len(u.jobs) > 1 {
		up.metrics.MergedCalls.Add(float64(len(u.jobs)))
	}
	if j := u.jobs[0]; len(u.jobs) == 1 && j.call.Script.Alone() != nil && !reply.IsError() {
		j.call.Nth = 0
		p.answer(j, reply, true)
		return
	}
	if n, replies := reply.Open(); n == len(u.steps) {
		jobs := u.jobs
		for _, step := range u.steps {
			own := call.PlainError(replies.Next())
			for nth, j := range jobs[:step.Times] {
				j.call.Nth = nth
				p.answer(j, own, !j.call.UserScript)
			}
			jobs = jobs[step.Times:]
		}
		return
	}
	if !reply.IsError() {
		for _, j := range u.jobs {
			j.state = answered
			j.call.Fail(call.Unknown, "Redis gave a script call a reply of the wrong shape")
		}
		return
	}
	reply = call.PlainError(reply)
	word := string(reply.Word())
	// Redis checks slots and permissions before it runs a script, and one caller's key must not fail the others.
	onlyMerged := len(u.steps) > 1 && (word == "CROSSSLOT" || word == "NOPERM")
	if onlyMerged && word == "CROSSSLOT" && !up.keysApart.Swap(true) {
		up.log.Info("the upstream keeps slots apart, so calls on different slots are no longer merged")
	}
	for _, j := range u.jobs {
		j.merged = len(u.steps) > 1
		p.answer(j, reply, true)
		if onlyMerged || word == "NOSCRIPT" {
			j.state = turnedAway
		}
	}
}

func (p *pipeline) deliverExec(j *job, reply resp.Raw) {
	n, replies := reply.Open()
	switch {
	case p.ranOutside:
		j.state, j.cause = lost, errors.New("it refused MULTI: "+string(p.objection.Text()))
	case p.objection != nil:
		p.answer(j, p.objection, true)
		if j.state == answered && j.call.Transaction != nil {
			j.call.Reply = resp.Error(errs.ExecAbort(string(p.objection.Text())).Error())
		} else if string(p.objection.Word()) == "OOM" { // The script by itself may be allowed.
			p.node.outOfMemory.Store(true)
			j.state = turnedAway
		}
	case n > 0 && j.call.Transaction == nil:
		p.answer(j, replies.Next(), false)
	case n > 0 && j.watched != nil:
		replies.Next()
		p.answer(j, append(resp.AppendHeader(nil, '*', int64(n-1)), replies...), true)
	default:
		p.answer(j, reply, true)
	}
}

func isFull(reply resp.Raw) bool { return bytes.Contains(reply, []byte("max number of clients")) }

package upstream

import (
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// pipeline is the jobs of one write to a link. It reads their replies, and finishes each job exactly once.
type pipeline struct {
	merger
	up     *Upstream
	master *master.Master
	link   *link.Link
	// holdsAll is set where no reply can be left on the link for its client.
	holdsAll bool
	// byTime is false when Redis refuses TIME, and round trips must do.
	byTime bool
	sentAt time.Time
	// idleBefore is how long the link had been unused.
	idleBefore time.Duration
	// The write is size bytes, from where the link had written start.
	start int64
	size  int

	// next is the unit being read, and atReply is set once all that precedes its own reply has been.
	next    int
	atReply bool
	clock   int64
	// took is the time of the last unit that was measured.
	took time.Duration
	// firstError is that of the lead: to the read before a script, to MULTI or to a queued command.
	firstError resp.Raw
	// ranOutside is set if MULTI was refused and its commands were not.
	ranOutside bool
}

var pipelines = sync.Pool{New: func() any { return new(pipeline) }}

func newPipeline(up *Upstream, m *master.Master, l *link.Link, groups ...*group) *pipeline {
	p := pipelines.Get().(*pipeline)
	*p = pipeline{merger: p.merger, up: up, master: m, link: l, byTime: !m.TimeRefused.Load(), sentAt: time.Now(), start: l.Written()}
	calls := 0
	for _, g := range groups {
		g.runID = l.RunID
		calls += len(g.jobs)
		p.enqueue(g.jobs, !up.keysApart.Load())
	}
	up.metrics.BatchSize.Observe(float64(calls))
	return p
}

func (p *pipeline) recycle() {
	p.reset()
	*p = pipeline{merger: p.merger}
	pipelines.Put(p)
}

// current returns the first job of the unit being read.
func (p *pipeline) current() *job { return p.units[p.next].jobs[0] }

// awaited reports whether a reply may still come, and a patient client is there to take it.
func (p *pipeline) awaited() bool {
	return p.link.Life.Err() == nil && p.anyLeft(func(j *job) bool { return j.group.batch.Patience.lasts() })
}

// anyLeft reports whether a job that still awaits its reply passes a test.
func (p *pipeline) anyLeft(test func(*job) bool) bool {
	for i := p.next; i < len(p.units); i++ {
		for j := range p.units[i].everyJob {
			if test(j) {
				return true
			}
		}
	}
	return false
}

// receive reads the remaining replies. After link.ErrLarge, the current job's reply is next on the link.
func (p *pipeline) receive() (err error) {
	defer p.link.Recover(&err)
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
	var room link.Room
	if len(u.jobs) == 1 && !p.holdsAll { // Only calls with short replies merge.
		room = u
	}
	reply, err := p.link.ReplyInto(room)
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
	if p.firstError != nil {
		p.firstError = nil
		p.ranOutside = false
	}
	for _, t := range u.twins {
		t.copyResult()
	}
	for j := range u.everyJob {
		j.finish()
	}
	return err
}

// noteBroken tells the master of an error of the link. One that this side has closed says nothing of its server.
func (p *pipeline) noteBroken(cause error) {
	if !p.link.Closed() {
		p.master.LinkBroke(cause, p.sentAt, p.idleBefore)
	}
}

// isOnlyOf reports whether all the remaining replies are for one group.
func (p *pipeline) isOnlyOf(g *group) bool {
	return !p.anyLeft(func(j *job) bool { return j.group != g })
}

// abandon finishes the remaining units without a reply. Those past the link's first written bytes surely did not run.
func (p *pipeline) abandon(written int64, cause error) {
	for i := p.next; i < len(p.units); i++ {
		u := &p.units[i]
		state := lost
		if p.start+int64(u.offset) >= written {
			state = notRun
		}
		for j := range u.everyJob {
			j.miss(state, cause)
		}
	}
}

// readLead reads the replies that come before u's own, unless that is done.
func (p *pipeline) readLead(u *unit) error {
	if p.atReply {
		return nil
	}
	p.atReply = true
	j := u.jobs[0]
	for range u.loads {
		reply, err := p.link.Reply()
		if err != nil {
			return err
		}
		if string(reply.Word()) == "NOPERM" {
			p.master.PinsScripts.Store(false)
		}
	}
	if u.startsClock {
		if err := p.readClock(); err != nil {
			return err
		}
	}
	if u.readsFirst {
		if err := p.skipAsking(j); err != nil {
			return err
		}
		if _, err := p.readCheck(); err != nil {
			return err
		}
	}
	if u.saysCaching {
		reply, err := p.link.Reply()
		if err != nil {
			return err
		}
		if reply.IsError() { // Redis withholds it, and so may not track what the client is about to cache.
			j.group.batch.Caller.Tracker.Flush()
		}
	}
	if err := p.skipAsking(j); err != nil || !u.inMulti {
		return err
	}
	return p.readQueuing(j)
}

func (p *pipeline) skipAsking(j *job) (err error) {
	if j.asking {
		_, err = p.link.Reply()
	}
	return err
}

func (p *pipeline) readCheck() (failed bool, err error) {
	reply, err := p.link.Reply()
	if reply.IsError() && p.firstError == nil {
		p.firstError = slices.Clone(reply)
	}
	return reply.IsError(), err
}

func (p *pipeline) readQueuing(j *job) error {
	multiRefused, err := p.readCheck()
	queued := 1
	if tx := j.call.Transaction; tx != nil {
		queued = tx.Queued
	}
	if j.watched != nil {
		queued++
	}
	for ; queued > 0 && err == nil; queued-- {
		var refused bool
		refused, err = p.readCheck()
		p.ranOutside = p.ranOutside || (multiRefused && (j.call.UserScript || !refused))
	}
	if !multiRefused && p.link.Watching {
		p.link.Watching = false
	}
	return err
}

func (p *pipeline) readClock() error {
	reply, err := p.link.Reply()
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
		p.clock = p.sentAt.Add(p.took).UnixMicro()
	}
	for i, j := range u.jobs {
		if j.state == answered {
			j.call.Took = p.took
			j.call.Ended = p.clock
			j.call.Sharers = len(u.jobs) + len(u.twins)
			j.call.Leads = i == 0 && !u.likeLast
			j.call.Doubtful = u.deep
		}
	}
	return nil
}

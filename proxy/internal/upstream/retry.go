package upstream

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

// maxLosses is how often a read may be sent and get no reply: it may be what breaks its link.
const maxLosses = 2

// retry gives jobs that have no answer another try, or their final outcome. Two rules hold: a write that
// may have run is never sent again, and no job is sent again once a later one of its slot may have run.
func (b *Batch) retry() {
	b.renewDeadline()
	masters := b.up.Topology.Map()
	var open []*job
	for i := range b.jobs[b.awaited:] {
		j := &b.jobs[b.awaited+i]
		j.slot = masters.SlotOf(j.call.Key) // The first try may have come before the cluster was known.
		if j.state == lost && !errors.Is(j.cause, errDisplaced) {
			b.Caller.noteHeavy()
		}
		open = append(open, j)
	}
	b.round = b.round[:0]
	for _, queue := range triage(open) {
		b.choose(queue)
	}
	if b.dropIn {
		b.halt()
	}
	if len(b.round) == 0 {
		return
	}
	if b.stalls > 1 {
		wake.Sleep(b.context(), b.pause())
	}
	b.retries++
	b.stalls++
	b.sendRound()
}

// pause grows with the rounds that got no answer, but leaves time for a last one.
func (b *Batch) pause() time.Duration {
	pause := time.Millisecond << min(b.stalls, 5)
	if left := time.Until(b.deadline); left >= time.Millisecond {
		return min(pause, left/2)
	}
	return pause
}

// halt gives up the jobs behind an ordinary one that has failed, since its client is about to be closed.
func (b *Batch) halt() {
	halted := false
	for i := range b.jobs {
		j := &b.jobs[i]
		if halted && j.state != answered && j.state != failed {
			j.fail(call.NotRun, "an earlier command of this connection got no reply")
		}
		halted = halted || j.call.Outage() != nil
	}
	b.round = slices.DeleteFunc(b.round, func(j *job) bool { return j.state == failed })
}

// renewDeadline makes upstream.timeout measure a lack of progress: not a long first try, nor a long pipeline that is sent again call by call.
func (b *Batch) renewDeadline() {
	var progressed, timedOut bool
	for _, j := range b.round {
		progressed = progressed || j.state == answered
		timedOut = timedOut || (j.state != answered && j.state != turnedAway && isSlow(j.cause))
	}
	if b.Lease != nil && b.Lease.blocking {
		// The wait before a redirect was Redis's. A blocked read that is lost is not sent again, since it would miss what came between.
		j := b.round[0]
		progressed = j.state == turnedAway && b.Lease.waited
		timedOut = timedOut || j.state == lost
	}
	if progressed {
		b.stalls = 0
	}
	if (progressed || b.retries == 0) && !timedOut {
		b.deadline = time.Now().Add(b.up.Timeout())
	}
}

// triage concludes the jobs that get no other try, and returns the rest by slot, in order.
func triage(jobs []*job) map[int][]*job {
	queues := map[int][]*job{}
	overtaken := map[int]bool{}
	for _, j := range slices.Backward(jobs) {
		switch {
		case j.state == failed:
		case j.state == answered:
			overtaken[j.slot] = true
		case j.state == lost && !j.call.ReadOnly:
			overtaken[j.slot] = true
			j.fail(call.Unknown, j.why())
		case overtaken[j.slot]:
			j.fail(call.NotRun, j.why()+", and a later command of this connection has already run")
		case j.losses == maxLosses:
			j.fail(call.NotRun, j.why()+", twice; if its reply is large, see Redis's client-output-buffer-limit")
		default:
			queues[j.slot] = append(queues[j.slot], j)
		}
	}
	for _, queue := range queues {
		slices.Reverse(queue)
	}
	return queues
}

// choose adds the earliest job of a slot to the round, so that none can overtake another. Reads that
// Redis has not objected to go together, as on their first try.
func (b *Batch) choose(queue []*job) {
	p := b.prospectOf(queue[0])
	if !p.worthATry() {
		b.giveUp(queue)
		return
	}
	if p.slow {
		b.grace = time.Now().Add(b.up.Timeout())
	}
	if slices.ContainsFunc(queue, func(j *job) bool { return !j.call.ReadOnly || j.state == turnedAway }) {
		queue = queue[:1]
	}
	for _, j := range queue {
		b.prepare(j)
	}
	b.round = append(b.round, queue...)
}

func (j *job) fail(outcome call.Outcome, cause string) {
	j.state = failed
	j.call.Fail(outcome, cause)
}

// prospect is what decides whether a job gets another try.
type prospect struct {
	// barred is set if the job can go nowhere else: it is pinned, its tracking is lost, or the client or the sidecar is ending.
	barred bool
	// patient is set while the batch's Patience lasts, and slow if the job's master is silent or has no link to spare.
	patient, slow bool
	// timeLeft is set before the batch's deadline, and graceLeft before its grace.
	timeLeft, graceLeft bool
	// futile is set if the next try would meet what has already lasted for longer than upstream.timeout.
	futile bool
}

func (p prospect) worthATry() bool {
	inTime := p.timeLeft || (p.patient && p.graceLeft)
	return !p.barred && ((p.patient && p.slow) || (inTime && !p.futile))
}

func (b *Batch) prospectOf(j *job) prospect {
	u := b.up
	next := u.Topology.Map().Owner(j.slot, j.call.Addr, b.Caller.view())
	p := prospect{
		barred:    b.pinned() || errors.Is(j.cause, ErrTrackingLost) || errors.Is(j.cause, link.ErrLeft) || b.context().Err() != nil || u.common.Running.Err() != nil,
		patient:   b.Patience.lasts(),
		slow:      next != nil && (next.Stalled() || (j.state != turnedAway && isSlow(j.cause))),
		timeLeft:  time.Until(b.deadline) >= time.Millisecond,
		graceLeft: time.Now().Before(b.grace),
	}
	switch next {
	case nil:
		p.futile = u.Topology.Health.DownFor(u.Timeout())
	case j.master:
		readOnly := j.state == turnedAway && string(j.call.Reply.Word()) == "READONLY"
		p.futile = !next.Alive() || (readOnly && next.RefusesWrites())
	}
	return p
}

// giveUp ends the jobs of a slot, for the reason that the first has.
func (b *Batch) giveUp(queue []*job) {
	first := queue[0]
	switch {
	case first.master == nil:
		first.cause = cmp.Or(b.up.Topology.Health.Err(), first.cause)
	case first.state == notRun && first.call.Reply.IsError() && first.master.Usable() == nil:
		// A last try that had no time left to be sent must not hide why the earlier ones were turned away.
		first.state = turnedAway
	}
	why := first.why()
	for _, j := range queue {
		j.fail(call.NotRun, why)
	}
}

// prepare readies a job for another try.
func (b *Batch) prepare(j *job) {
	u, merged := b.up, j.merged
	j.retried = true
	j.target = nil
	j.asking, j.merged = false, false
	if j.state != turnedAway {
		return
	}
	kind := "refused"
	words := strings.Fields(string(j.call.Reply.Text()))
	// Redis 6.2 answers ASK if any key has left. Following it with a key that has not would make a second copy.
	if len(words) == 3 && (words[0] == "MOVED" || words[0] == "ASK" && !merged) {
		kind = "redirect"
		j.target = u.Topology.Redirected(words[2], j.master)
		j.asking = j.target != nil && words[0] == "ASK"
	}
	u.metrics.UpstreamErrors.WithLabelValues(kind).Inc()
	j.master.Doubt()
}

package upstream

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
)

// maxLosses is how often a read may be sent and get no reply: it may be what breaks its link.
const maxLosses = 2

// retry gives jobs that have no answer another try, or their final outcome. Two rules hold: a write that
// may have run is never sent again, and no job is sent again once a later one of its slot may have run.
func (b *Batch) retry() {
	b.renewDeadline()
	masters := b.up.masters.Load()
	var open []*job
	for i := range b.jobs[b.awaited:] {
		j := &b.jobs[b.awaited+i]
		j.slot = masters.slotOf(j.call.Key) // The first try may have come before the cluster was known.
		if j.state == lost {
			b.Caller.noteHeavy()
		}
		open = append(open, j)
	}
	b.round = b.round[:0]
	for _, queue := range triage(open) {
		b.choose(queue)
	}
	if b.unhurried {
		b.halt()
	}
	if len(b.round) == 0 {
		return
	}
	if b.stalls > 1 {
		sleep(b.context(), min(time.Millisecond<<min(b.stalls, 5), time.Until(b.deadline)/2))
	}
	b.retries++
	b.stalls++
	b.sendRound()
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
		timedOut = timedOut || (j.state != answered && j.state != turnedAway && isTimeout(j.cause))
	}
	if b.Session != nil && b.Session.blocking {
		// The wait before a redirect was Redis's. A blocked read that is lost is not sent again, since it would miss what came between.
		j := b.round[0]
		progressed = j.state == turnedAway && b.Session.waited
		timedOut = timedOut || j.state == lost
	}
	if progressed {
		b.stalls = 0
	}
	if (progressed || b.retries == 0) && !timedOut {
		b.deadline = time.Now().Add(b.up.target.timeout)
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
	first := queue[0]
	if !b.mayRetry(first) {
		why := first.why()
		for _, j := range queue {
			j.fail(call.NotRun, why)
		}
		return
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

func (b *Batch) mayRetry(j *job) bool {
	u := b.up
	if o := u.discoveryHealth.Load(); j.node == nil && o != nil {
		j.cause = o.cause
	}
	next := u.masters.Load().owner(j.slot, j.call.Addr)
	if b.Patient && next != nil && next.stalled() {
		b.deadline = time.Now().Add(u.target.timeout)
		return b.context().Err() == nil
	}
	if errors.Is(j.cause, errTrackingLost) {
		return false
	}
	if b.unhurried && next != nil && (next.stalled() || j.state == notRun && isTimeout(j.cause)) {
		b.deadline = time.Now().Add(u.target.timeout)
		return b.context().Err() == nil && !b.Caller.Client.Left() && !b.pinned()
	}
	timeIsUp := time.Until(b.deadline) < time.Millisecond
	// A last try that had no time left to be sent must not hide why the earlier ones were turned away.
	if timeIsUp && j.state == notRun && j.call.Reply.IsError() && j.node != nil && j.node.usable() == nil {
		j.state = turnedAway
	}
	switch {
	case timeIsUp, b.context().Err() != nil, u.ctx.Err() != nil, b.pinned():
		return false
	case next == nil:
		return !u.discoveryHealth.hopeless(u.target.timeout)
	case j.state == turnedAway && string(j.call.Reply.Word()) == "READONLY" && next == j.node:
		return next.alive() && !next.refusesWrites()
	}
	return next != j.node || next.alive()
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
		j.target = u.member(words[2], j.node)
		j.asking = j.target != nil && words[0] == "ASK"
	}
	u.metrics.UpstreamErrors.WithLabelValues(kind).Inc()
	u.lookAgain.raise()
	j.node.kick.raise()
}

// why says what happened to a job's last try.
func (j *job) why() string {
	if j.state == turnedAway {
		return "Redis answered " + errs.Quote(j.call.Reply.Text()) + redirectAdvice(j.call.Reply)
	}
	where := "Redis"
	if j.node != nil {
		where += " at " + j.node.addr
	}
	switch {
	case j.state == lost:
		return "no reply came from " + where + " (" + plain(j.cause) + ")"
	case j.node != nil && j.node.usable() == nil && !isTimeout(j.cause):
		return "no connection could be opened to " + where + " (" + plain(j.cause) + ")"
	case isTimeout(j.cause):
		return where + " does not answer (" + plain(j.cause) + ")"
	}
	return where + " cannot be reached (" + plain(j.cause) + ")"
}

// plain words a network error without its addresses.
func plain(err error) string {
	switch {
	case isTimeout(err):
		return "upstream.timeout passed"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrClosedPipe), errors.Is(err, net.ErrClosed):
		return errLinkClosed.Error()
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return err.Error()
}

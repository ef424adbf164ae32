package upstream

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
)

// recover finishes a batch whose first try left jobs without an answer. Two
// rules hold: a write that may have run is never sent again, and no job is sent
// again once a later one of its slot may have run.
func (b *Batch) recover() {
	masters := b.up.masters.Load()
	for _, j := range b.round {
		j.slot = masters.slotOf(j.call.Key) // The first try may have come before the cluster was known.
	}
	queues := triage(b.round)

	// Each round tries the earliest job of each slot, the last of its queue, so none can overtake another.
	var round []*job
	for stalls := 0; ; stalls++ {
		round = round[:0]
		for slot, queue := range queues {
			if next := queue[len(queue)-1]; b.prepare(next) {
				round = append(round, next)
			} else {
				for _, j := range queue {
					j.giveUp(next.why())
				}
				delete(queues, slot)
			}
		}
		if len(round) == 0 {
			return
		}
		if stalls > 1 {
			sleep(b.context(), min(time.Millisecond<<min(stalls, 5), time.Until(b.deadline)/2))
		}
		b.send(round)
		for slot, queue := range queues {
			if j := queue[len(queue)-1]; j.mayHaveRun() {
				j.conclude()
				if j.state == answered { // A long pipeline, sent again call by call, must not run out of time while Redis answers.
					b.deadline = time.Now().Add(b.up.target.timeout)
				}
				queues[slot] = queue[:len(queue)-1]
				stalls = -1
				if len(queue) == 1 {
					delete(queues, slot)
				}
			}
		}
	}
}

// triage concludes the jobs that get no other try, and returns the rest by slot, the latest first.
func triage(jobs []*job) map[int][]*job {
	queues := map[int][]*job{}
	overtaken := map[int]bool{}
	for _, j := range slices.Backward(jobs) {
		switch {
		case j.mayHaveRun():
			overtaken[j.slot] = true
			j.conclude()
		case overtaken[j.slot]:
			j.giveUp(j.why() + ", and a later command of this connection has already run")
		default:
			queues[j.slot] = append(queues[j.slot], j)
		}
	}
	return queues
}

func (b *Batch) context() context.Context {
	if b.session != nil {
		return b.session.ctx
	}
	return b.up.ctx
}

func (j *job) mayHaveRun() bool { return j.state == answered || (j.state == lost && !j.call.ReadOnly) }

func (j *job) conclude() {
	if j.state == lost {
		j.call.Fail(call.Unknown, j.why())
	}
}

func (j *job) giveUp(cause string) { j.call.Fail(call.NotRun, cause) }

// prepare readies a job that did not run for another try, or reports that it gets none.
func (b *Batch) prepare(j *job) bool {
	u := b.up
	if j.node == nil {
		if o := u.discoveryHealth.Load(); o != nil {
			j.cause = o.cause
		}
	}
	// A last try that had no time left to be sent must not hide why the earlier ones were turned away.
	if j.state == notRun && j.call.Reply.IsError() && j.node != nil && j.node.usable() == nil && time.Now().After(b.deadline) {
		j.state = turnedAway
	}
	next := u.masters.Load().owner(j.slot, j.call.Addr)
	switch {
	case b.context().Err() != nil, u.ctx.Err() != nil, time.Until(b.deadline) < time.Millisecond, b.session != nil && b.session.pinned:
		return false
	case next == nil && u.discoveryHealth.hopeless(u.target.timeout), next != nil && next == j.node && !next.alive():
		return false
	}
	shared := j.shared
	j.retried, j.target, j.asking, j.shared = true, nil, false, false
	if j.state != turnedAway {
		return true
	}
	kind, words := "refused", strings.Fields(string(j.call.Reply.Text()))
	// Redis 6.2 answers ASK if any key has left. Following it with a key that has not would make a second copy.
	if len(words) == 3 && (words[0] == "MOVED" || words[0] == "ASK" && !shared) {
		kind, j.target = "redirect", u.member(words[2], j.node)
		j.asking = j.target != nil && words[0] == "ASK"
	}
	u.metrics.UpstreamErrors.WithLabelValues(kind).Inc()
	u.lookAgain.raise()
	j.node.kick.raise()
	return true
}

// why says what happened to a job's last try.
func (j *job) why() string {
	if j.state == turnedAway {
		return "Redis answered " + errs.Quote(j.call.Reply.Text())
	}
	where := "Redis"
	if j.node != nil {
		where += " at " + j.node.addr
	}
	if j.state == lost {
		return "no reply came from " + where + " (" + plain(j.cause) + ")"
	}
	return where + " cannot be reached (" + plain(j.cause) + ")"
}

// plain words a network error without its addresses.
func plain(err error) string {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return "upstream.timeout passed"
	case errors.Is(err, io.EOF), errors.Is(err, net.ErrClosed):
		return "the connection was closed"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return err.Error()
}

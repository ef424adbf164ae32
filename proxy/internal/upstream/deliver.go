package upstream

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

var (
	keyLeft    = regexp.MustCompile(`non local key|hash slot is being migrated`)
	errKeyLeft = errors.New("it stopped the script because the key's slot is migrating")
)

// deliver gives the jobs of u their replies.
func (p *pipeline) deliver(u *unit, reply resp.Raw) {
	if sharers := len(u.jobs) + len(u.twins); sharers > 1 {
		p.up.metrics.MergedCalls.Add(float64(sharers))
	}
	switch j := u.jobs[0]; {
	case j.call.Script != nil:
		p.distribute(u, reply)
	case u.inMulti:
		p.deliverExec(j, reply)
	case u.readsFirst:
		p.answer(j, reply, bytes.Equal(reply, p.firstError))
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
		if bytes.Contains(reply, []byte("READONLY You can't write")) {
			p.master.NoteReadOnly(p.link)
		}
		return
	}
	switch string(reply.Word()) {
	case "READONLY":
		// A drop-in client that is closed instead would come back with the same write, and never learn why.
		relayed := j.group.batch.dropIn && j.call.OnlyOrdinary() && p.master.LongReplica()
		if !relayed {
			j.state = turnedAway
		}
		p.master.NoteReadOnly(p.link)
	case "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "MASTERDOWN":
		j.state = turnedAway
	case "ERR":
		if bytes.HasPrefix(reply, []byte("-ERR Protocol error")) { // Redis hangs up after it.
			p.link.Spend()
		}
		// A key that is deleted or expires during a script, while its slot migrates, counts as moved from then on.
		if j.call.Script != nil && !j.call.UserScript && keyLeft.Match(reply) {
			j.state, j.cause = lost, errKeyLeft
		}
	}
}

// distribute hands out the reply of a script call: one element a step, or an error for the call as a whole.
func (p *pipeline) distribute(u *unit, reply resp.Raw) {
	up := p.up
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
	if bytes.HasPrefix(reply, []byte("-ERR CROSSSLOT")) { // Older Redis Enterprise words it so.
		word = "CROSSSLOT"
	}
	// Redis checks slots and permissions before it runs a script, and one caller's key must not fail the others.
	onlyMerged := len(u.steps) > 1 && (word == "CROSSSLOT" || word == "NOPERM")
	if onlyMerged && word == "CROSSSLOT" && !up.keysApart.Swap(true) {
		up.common.Log.Info("the upstream keeps slots apart, so calls on different slots are no longer merged")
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
		j.state, j.cause = lost, errors.New("it refused MULTI: "+string(p.firstError.Text()))
	case p.firstError != nil:
		p.answer(j, p.firstError, true)
		if j.state == answered && j.call.Transaction != nil {
			j.call.Reply = resp.Error(errs.ExecAbort(string(p.firstError.Text())).Error())
		} else if string(p.firstError.Word()) == "OOM" { // The script by itself may be allowed.
			p.master.OutOfMemory.Store(true)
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

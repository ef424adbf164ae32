package upstream

import (
	"bytes"
	"errors"
	"os"
	"regexp"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

// oneRead is how much Redis takes from a socket before it serves other clients.
// A timed call that reached past it would be blamed for their time.
const oneRead = 16<<10 - 64

var (
	timeFrame   = resp.Command("TIME")
	askingFrame = resp.Command("ASKING")
	multiFrame  = resp.Command("MULTI")
	execFrame   = resp.Command("EXEC")

	keyLeft    = regexp.MustCompile(`non local key|hash slot is being migrated`)
	errKeyLeft = errors.New("it stopped the script because the key's slot is migrating")
)

// pipeline sends enqueued jobs over one link as a pipeline, and finishes each exactly once.
type pipeline struct {
	merger
	encoder call.Encoder
	buf     []byte

	node *node
	link *link
	// byTime is false when Redis refuses TIME, and round trips must do.
	byTime bool
	sentAt time.Time
	clock  int64
	// demoted is set when the link leads to a replica; a new one may find the master behind the same name.
	demoted bool
}

// run reports whether the link can be used again.
func (p *pipeline) run(n *node, l *link) bool {
	p.node, p.link, p.byTime, p.demoted = n, l, !n.timeRefused.Load(), false
	var err error
	rest := p.units
	for len(rest) > 0 && err == nil {
		count := p.encode(rest)
		p.sentAt = time.Now()
		var written int
		if written, err = l.write(p.buf); err != nil && written == 0 {
			break
		}
		for i := range rest[:count] {
			if err == nil {
				err = p.receive(&rest[i])
			}
			rest[i].finish(lost, err)
		}
		rest = rest[count:]
	}
	for i := range rest {
		rest[i].finish(notRun, err)
	}
	p.reset()
	if cap(p.buf) > 2*keptBuffer {
		p.buf, p.encoder = nil, call.Encoder{}
	}
	l.lastUsed = time.Now()
	if err != nil && l.keepWaiting == nil {
		n.up.metrics.UpstreamErrors.WithLabelValues("link").Inc()
		n.up.lookAgain.raise()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			n.markDown(err)
		}
	}
	return err == nil && !p.demoted
}

// finish hands u's jobs back, those without a reply in the given state.
func (u *unit) finish(otherwise state, cause error) {
	for _, j := range u.jobs {
		if j.state == inTransit {
			j.state, j.cause = otherwise, cause
		}
		j.finish()
	}
}

// queued returns how many commands a job sends between MULTI and EXEC, or -1 for no transaction.
// A client's script on a cluster gets one: only there does a true redirect differ from the script's own error.
func (p *pipeline) queued(c *call.Call) int {
	switch {
	case c.Transaction:
		return c.Queued
	case c.UserScript && c.Script == nil && p.node.up.Cluster():
		return 1
	}
	return -1
}

// encode fills p.buf with as many units as should go in one write, and returns how many.
func (p *pipeline) encode(units []unit) int {
	p.buf = p.buf[:0]
	clockRuns := false
	for i := range units {
		u, before := &units[i], len(p.buf)
		j := u.jobs[0]
		timed := j.call.Timed && p.byTime
		u.startsClock = timed && !clockRuns
		if u.startsClock {
			p.buf = append(p.buf, timeFrame...)
		}
		if j.asking {
			p.buf = append(p.buf, askingFrame...)
		}
		switch {
		case j.call.Script != nil:
			p.buf = p.encoder.Append(p.buf, u.steps, u.body)
		case p.queued(j.call) >= 0:
			p.buf = append(append(append(p.buf, multiFrame...), j.call.Frame...), execFrame...)
		default:
			p.buf = append(p.buf, j.call.Frame...)
		}
		clockRuns = timed
		if timed {
			p.buf = append(p.buf, timeFrame...)
		}
		if i > 0 && len(p.buf) > oneRead && (timed || len(p.buf) > keptBuffer) {
			p.buf = p.buf[:before]
			return i
		}
	}
	return len(units)
}

func (p *pipeline) receive(u *unit) error {
	j := u.jobs[0]
	if u.startsClock {
		if err := p.readClock(); err != nil {
			return err
		}
	}
	if j.asking {
		if _, err := p.link.reply(); err != nil {
			return err
		}
	}
	if queued := p.queued(j.call); queued >= 0 {
		if err := p.receiveTransaction(j, queued); err != nil {
			return err
		}
	} else if reply, err := p.link.reply(); err != nil {
		return err
	} else if j.call.Script != nil {
		p.distribute(u, reply)
	} else {
		p.answer(j, reply, !j.call.UserScript)
	}
	if j.call.Timed {
		return p.measure(u)
	}
	return nil
}

func (p *pipeline) readClock() error {
	reply, err := p.link.reply()
	p.clock = reply.Micros()
	return err
}

func (p *pipeline) measure(u *unit) error {
	var took time.Duration
	if before := p.clock; !p.byTime {
		took = time.Since(p.sentAt)
	} else if err := p.readClock(); err != nil || before == 0 || p.clock < before {
		return err
	} else {
		took = time.Duration(p.clock-before) * time.Microsecond
	}
	for i, j := range u.jobs {
		if j.state == answered {
			j.call.Took, j.call.Sharers, j.call.Leads = took, len(u.jobs), i == 0
		}
	}
	return nil
}

// answer gives j its reply. An error that Redis itself made, and no script, may prove that j did not run.
func (p *pipeline) answer(j *job, reply resp.Raw, fromRedis bool) {
	j.call.Reply, j.state = j.group.keep(reply), answered
	if !reply.IsError() {
		return
	} else if !fromRedis {
		// This is no reason to resend, but clients that send only scripts must not be kept on a replica.
		p.demoted = p.demoted || bytes.Contains(reply, []byte("READONLY You can't write"))
		return
	}
	switch string(reply.Word()) {
	case "READONLY":
		j.state, p.demoted = turnedAway, true
	case "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "MASTERDOWN":
		j.state = turnedAway
	case "ERR":
		// A key that is deleted or expires during a script, while its slot migrates, counts as moved from then on.
		if j.call.Script != nil && !j.call.UserScript && keyLeft.Match(reply) {
			j.state, j.cause = lost, errKeyLeft
		}
	}
}

// distribute hands out the reply of a script call: one element a step, or an error for the call as a whole.
func (p *pipeline) distribute(u *unit, reply resp.Raw) {
	if len(u.jobs) > 1 {
		p.node.up.metrics.MergedCalls.Add(float64(len(u.jobs)))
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
	if onlyMerged && word == "CROSSSLOT" && !p.node.up.keysApart.Swap(true) {
		p.node.up.log.Info("the upstream keeps slots apart, so calls on different slots are no longer merged")
	}
	for _, j := range u.jobs {
		j.shared = len(u.steps) > 1
		p.answer(j, reply, true)
		if onlyMerged || word == "NOSCRIPT" {
			j.state = turnedAway
		}
	}
}

func (p *pipeline) receiveTransaction(j *job, queued int) error {
	var firstError resp.Raw
	opened, ranOutside := false, false
	for i := range 1 + queued {
		reply, err := p.link.reply()
		if err != nil {
			return err
		}
		if reply.IsError() && firstError == nil {
			firstError = bytes.Clone(reply)
		}
		opened = opened || (i == 0 && !reply.IsError())
		ranOutside = ranOutside || (!opened && i > 0 && (j.call.UserScript || !reply.IsError()))
	}
	reply, err := p.link.reply()
	if err != nil {
		return err
	}
	p.link.watching = p.link.watching && !opened
	switch {
	case ranOutside:
		j.state, j.cause = lost, errors.New("it refused MULTI: "+string(firstError.Text()))
	case firstError != nil:
		p.answer(j, firstError, true)
		if j.state == answered && j.call.Transaction {
			j.call.Reply = resp.Error(errs.ExecAbort(string(firstError.Text())).Error())
		}
	case reply.IsList() && !j.call.Transaction:
		_, replies := reply.Open()
		p.answer(j, replies.Next(), false)
	default:
		p.answer(j, reply, true)
	}
	return nil
}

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

// flight sends boarded jobs over one link as a pipeline, and settles each exactly once.
type flight struct {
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

// fly reports whether the link can be used again.
func (f *flight) fly(n *node, l *link) bool {
	f.node, f.link, f.byTime, f.demoted = n, l, !n.timeRefused.Load(), false
	var err error
	rest := f.units
	for len(rest) > 0 && err == nil {
		count := f.encode(rest)
		f.sentAt = time.Now()
		var written int
		if written, err = l.write(f.buf); err != nil && written == 0 {
			break
		}
		for i := range rest[:count] {
			if err == nil {
				err = f.receive(&rest[i])
			}
			rest[i].settle(lost, err)
		}
		rest = rest[count:]
	}
	for i := range rest {
		rest[i].settle(notRun, err)
	}
	f.reset()
	if cap(f.buf) > 2*keptBuffer {
		f.buf, f.encoder = nil, call.Encoder{}
	}
	if l.lastUsed = time.Now(); err != nil && l.keepWaiting == nil {
		n.up.metrics.UpstreamErrors.WithLabelValues("link").Inc()
		n.up.lookAgain.raise()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			n.markDown(err)
		}
	}
	return err == nil && !f.demoted
}

// settle hands u's jobs back, those without a reply in the given state.
func (u *unit) settle(otherwise state, cause error) {
	for _, j := range u.jobs {
		if j.state == inFlight {
			j.state, j.cause = otherwise, cause
		}
		j.settle()
	}
}

// queued returns how many commands a job sends between MULTI and EXEC, or -1 for no transaction.
// A client's script on a cluster gets one: only there does a true redirect differ from the script's own error.
func (f *flight) queued(c *call.Call) int {
	switch {
	case c.Transaction:
		return c.Queued
	case c.Foreign && c.Script == nil && f.node.up.Cluster():
		return 1
	}
	return -1
}

// encode fills f.buf with as many units as should go in one write, and returns how many.
func (f *flight) encode(units []unit) int {
	f.buf = f.buf[:0]
	clockRuns := false
	for i := range units {
		u, before := &units[i], len(f.buf)
		j := u.jobs[0]
		timed := j.call.Timed && f.byTime
		if u.startsClock = timed && !clockRuns; u.startsClock {
			f.buf = append(f.buf, timeFrame...)
		}
		if j.asking {
			f.buf = append(f.buf, askingFrame...)
		}
		switch {
		case j.call.Script != nil:
			f.buf = f.encoder.Append(f.buf, u.steps, u.body)
		case f.queued(j.call) >= 0:
			f.buf = append(append(append(f.buf, multiFrame...), j.call.Frame...), execFrame...)
		default:
			f.buf = append(f.buf, j.call.Frame...)
		}
		if clockRuns = timed; timed {
			f.buf = append(f.buf, timeFrame...)
		}
		if i > 0 && len(f.buf) > oneRead && (timed || len(f.buf) > keptBuffer) {
			f.buf = f.buf[:before]
			return i
		}
	}
	return len(units)
}

func (f *flight) receive(u *unit) error {
	j := u.jobs[0]
	if u.startsClock {
		if err := f.readClock(); err != nil {
			return err
		}
	}
	if j.asking {
		if _, err := f.link.reply(); err != nil {
			return err
		}
	}
	if queued := f.queued(j.call); queued >= 0 {
		if err := f.receiveTransaction(j, queued); err != nil {
			return err
		}
	} else if reply, err := f.link.reply(); err != nil {
		return err
	} else if j.call.Script != nil {
		f.distribute(u, reply)
	} else {
		f.answer(j, reply, !j.call.Foreign)
	}
	if j.call.Timed {
		return f.measure(u)
	}
	return nil
}

func (f *flight) readClock() error {
	reply, err := f.link.reply()
	f.clock = reply.Micros()
	return err
}

func (f *flight) measure(u *unit) error {
	var took time.Duration
	if before := f.clock; !f.byTime {
		took = time.Since(f.sentAt)
	} else if err := f.readClock(); err != nil || before == 0 || f.clock < before {
		return err
	} else {
		took = time.Duration(f.clock-before) * time.Microsecond
	}
	for i, j := range u.jobs {
		if j.state == answered {
			j.call.Took, j.call.Sharers, j.call.Leads = took, len(u.jobs), i == 0
		}
	}
	return nil
}

// answer gives j its reply. An error that Redis itself made, and no script, may prove that j did not run.
func (f *flight) answer(j *job, reply resp.Raw, fromRedis bool) {
	j.call.Reply, j.state = j.group.keep(reply), answered
	if !reply.IsError() {
		return
	} else if !fromRedis {
		// This is no reason to resend, but clients that send only scripts must not be kept on a replica.
		f.demoted = f.demoted || bytes.Contains(reply, []byte("READONLY You can't write"))
		return
	}
	switch string(reply.Word()) {
	case "READONLY":
		j.state, f.demoted = turnedAway, true
	case "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "MASTERDOWN":
		j.state = turnedAway
	case "ERR":
		// A key that is deleted or expires during a script, while its slot migrates, counts as moved from then on.
		if j.call.Script != nil && !j.call.Foreign && keyLeft.Match(reply) {
			j.state, j.cause = lost, errKeyLeft
		}
	}
}

// distribute hands out the reply of a script call: one element a step, or an error for the call as a whole.
func (f *flight) distribute(u *unit, reply resp.Raw) {
	if len(u.jobs) > 1 {
		f.node.up.metrics.MergedCalls.Add(float64(len(u.jobs)))
	}
	if n, replies := reply.Open(); n == len(u.steps) {
		jobs := u.jobs
		for _, step := range u.steps {
			own := call.PlainError(replies.Next())
			for nth, j := range jobs[:step.Times] {
				j.call.Nth = nth
				f.answer(j, own, !j.call.Foreign)
			}
			jobs = jobs[step.Times:]
		}
		return
	}
	if !reply.IsError() {
		reply = resp.Error(errs.Uncertain("Redis gave a script call a reply of the wrong shape").Error())
	}
	reply = call.PlainError(reply)
	word := string(reply.Word())
	// Redis checks slots and permissions before it runs a script, and one caller's key must not fail the others.
	onlyMerged := len(u.steps) > 1 && (word == "CROSSSLOT" || word == "NOPERM")
	if onlyMerged && word == "CROSSSLOT" && !f.node.up.keysApart.Swap(true) {
		f.node.up.log.Info("the upstream keeps slots apart, so calls on different slots are no longer merged")
	}
	for _, j := range u.jobs {
		j.shared = len(u.steps) > 1
		if f.answer(j, reply, true); onlyMerged || word == "NOSCRIPT" {
			j.state = turnedAway
		}
	}
}

func (f *flight) receiveTransaction(j *job, queued int) error {
	var firstError resp.Raw
	opened, ranOutside := false, false
	for i := range 1 + queued {
		reply, err := f.link.reply()
		if err != nil {
			return err
		}
		if reply.IsError() && firstError == nil {
			firstError = bytes.Clone(reply)
		}
		opened = opened || (i == 0 && !reply.IsError())
		ranOutside = ranOutside || (!opened && i > 0 && (j.call.Foreign || !reply.IsError()))
	}
	reply, err := f.link.reply()
	if err != nil {
		return err
	}
	f.link.watching = f.link.watching && !opened
	switch {
	case ranOutside:
		j.state, j.cause = lost, errors.New("it refused MULTI: "+string(firstError.Text()))
	case firstError != nil:
		if f.answer(j, firstError, true); j.state == answered && j.call.Transaction {
			j.call.Reply = resp.Error(errs.ExecAbort(string(firstError.Text())).Error())
		}
	case reply.IsList() && !j.call.Transaction:
		_, replies := reply.Open()
		f.answer(j, replies.Next(), false)
	default:
		f.answer(j, reply, true)
	}
	return nil
}

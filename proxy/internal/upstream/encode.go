package upstream

import (
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/scripts"
)

const (
	// oneRead is how much Redis takes from a socket before it may serve other clients.
	// The time of a call that reaches past it may include theirs.
	oneRead = 16<<10 - 64
	// lentFrame is the size from which a frame is written from where it lies, and not copied.
	lentFrame = 64 << 10
	// keptBuffer is the most that a buffer may have grown to and still be kept.
	keptBuffer = 256 << 10
)

var (
	timeFrame   = resp.Command("TIME")
	askingFrame = resp.Command("ASKING")
	multiFrame  = resp.Command("MULTI")
	execFrame   = resp.Command("EXEC")
	loadPrefix  = []byte("*3\r\n$6\r\nSCRIPT\r\n$4\r\nLOAD\r\n")
)

// encoder turns the units of a pipeline into the bytes of one write.
type encoder struct {
	// lends allows pieces that point into the calls, which must then outlast the write.
	lends bool
	// The write is pieces, and then buf from cut on.
	pieces    [][]byte
	buf       []byte
	cut, lent int

	script call.Encoder
	// carried holds the scripts whose text is in this write.
	carried map[*scripts.Script]bool
}

func (e *encoder) size() int { return len(e.buf) + e.lent }

func (e *encoder) writeTo(l *link.Link) error {
	e.pieces = append(e.pieces, e.buf[e.cut:])
	return l.Write(e.pieces...)
}

func (e *encoder) reset() {
	clear(e.pieces)
	clear(e.carried)
	e.pieces = e.pieces[:0]
	e.buf = poison.Reset(e.buf)
	e.cut, e.lent = 0, 0
	if cap(e.buf) > keptBuffer {
		*e = encoder{lends: e.lends}
	}
}

func (e *encoder) frame(frame []byte) {
	if !e.lends || len(frame) < lentFrame {
		e.buf = append(e.buf, frame...)
		return
	}
	e.pieces = append(e.pieces, e.buf[e.cut:], frame)
	e.cut = len(e.buf)
	e.lent += len(frame)
}

// encode adds p's units, and notes in each what surrounds it. Redis may not have read the ahead bytes before them.
func (e *encoder) encode(p *pipeline, ahead int) {
	if e.carried == nil {
		e.carried = map[*scripts.Script]bool{}
	}
	clockRuns := false
	var lastTimed *scripts.Script
	for i := range p.units {
		u := &p.units[i]
		c := u.jobs[0].call
		u.offset = e.size()
		if u.isPlain() {
			e.frame(c.Frame)
			clockRuns = false
			continue
		}
		u.native = goesNative(p.master, u)
		withText := !u.native && e.introduce(p, u)
		// A reading costs a fifth of such a call, so the first of a run stands for all.
		u.likeLast = lastTimed != nil && lastTimed == u.fixedCost()
		timed := c.Timed && p.byTime && !u.likeLast
		if timed {
			lastTimed = u.fixedCost()
		}
		u.startsClock = timed && (!clockRuns || u.loads > 0)
		if u.startsClock {
			e.frame(timeFrame)
		}
		e.command(p, u, withText)
		if timed {
			e.frame(timeFrame)
		}
		clockRuns = timed
		u.deep = ahead+e.size() > oneRead
		if c.FlushesScripts {
			clear(e.carried)
		}
	}
	p.size = e.size()
}

// isPlain reports the common case, in which nothing surrounds the command.
func (u *unit) isPlain() bool {
	j := u.jobs[0]
	c := j.call
	return c.Script == nil && c.Transaction == nil && !c.Timed && !c.FlushesScripts && !c.Caching && !j.asking
}

// fixedCost returns u's script if u is one short call of a built-in command, and otherwise nil.
func (u *unit) fixedCost() *scripts.Script {
	c := u.jobs[0].call
	if len(u.jobs) > 1 || c.UserScript || c.Unbounded || c.Merge == call.Alone {
		return nil
	}
	return c.Script
}

// introduce sees to it that Redis has u's script where a NOSCRIPT could not be retried in order, or
// is likely. It reports whether u itself must carry the text, which goes at most once with a write.
func (e *encoder) introduce(p *pipeline, u *unit) (withText bool) {
	c, known := u.jobs[0].call, p.link.Scripts
	pins := p.master.PinsScripts.Load()
	if c.Transaction != nil && pins {
		for _, script := range c.Transaction.Carries {
			if !known[script] {
				e.load(u, script)
				known[script] = true
			}
		}
	}
	if c.Script == nil {
		return false
	}
	script := call.ScriptOf(u.steps)
	switch {
	case u.jobs[0].retried && len(p.units) == 1: // This try must not depend on SCRIPT LOAD.
		return true
	case e.carried[script], known[script] && !u.needsScript:
		return false
	}
	e.carried[script] = true
	known[script] = true
	if pins {
		e.load(u, script)
	}
	return !pins
}

// load sends a script in the way that Redis never evicts.
func (e *encoder) load(u *unit, script *scripts.Script) {
	e.buf = resp.AppendBulk(append(e.buf, loadPrefix...), script.Body())
	u.loads++
}

func (e *encoder) command(p *pipeline, u *unit, withText bool) {
	j := u.jobs[0]
	c := j.call
	// A client's script on a cluster needs a check that tells a true redirect from the script's own error. MULTI is
	// an exact one. But a Redis that is out of memory refuses to queue anything, and an EXEC would end
	// a WATCH on the link, so there a read of the same keys must do.
	needsCheck := c.UserScript && c.Script == nil && p.up.Cluster()
	u.readsFirst = needsCheck && (p.master.OutOfMemory.Load() || p.link.Watching)
	if u.readsFirst {
		e.asking(j)
		e.frame(resp.Command(append([][]byte{[]byte("EXISTS")}, c.Declared...)...))
	}
	if c.Caching && p.link.HasPushes() {
		e.caching(u, j.group.batch.Caller.Tracker)
	}
	e.asking(j)
	switch {
	case u.native:
		for _, each := range u.jobs {
			e.buf = c.Native.Append(e.buf, each.call)
		}
	case c.Script != nil:
		e.buf = e.script.Append(e.buf, u.steps, withText)
	case c.Transaction != nil || (needsCheck && !u.readsFirst):
		u.inMulti = true
		e.frame(multiFrame)
		if j.watched != nil {
			e.frame(resp.Command([]byte("EXISTS"), j.watched))
		}
		e.frame(c.Frame)
		e.frame(execFrame)
	default:
		e.frame(c.Frame)
	}
}

// caching puts the client's CLIENT CACHING before its call. An ASKING in between would use it up, so then the reply must not stay cached.
func (e *encoder) caching(u *unit, t Tracker) {
	if u.jobs[0].asking {
		t.Flush()
		return
	}
	e.frame(t.Caching())
	u.saysCaching = true
}

func (e *encoder) asking(j *job) {
	if j.asking {
		e.frame(askingFrame)
	}
}

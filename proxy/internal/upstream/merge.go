package upstream

import (
	"bytes"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/scripts"
)

// These keep a merged call to a millisecond or two inside Redis, and within one read of its socket.
const (
	maxSteps = 256
	// maxWords bounds the keys and arguments of all steps, since a step with more of them does more work.
	maxWords     = 768
	maxStepBytes = 14 << 10
	maxSharers   = 2048
)

// unit is what goes to Redis as one command: one job, or jobs that share a script call.
type unit struct {
	jobs  []*job
	twins []twin
	steps []call.Step
	bytes int
	words int
	// needsScript is set when a later command of some caller is on its way too, so that NOSCRIPT could not be retried in order.
	needsScript bool
	framing
}

// framing is what the encoder has put around a unit's command, in the order of the replies.
type framing struct {
	// offset is where in its write the unit starts, and deep is set if it ends past Redis's first read.
	offset int
	deep   bool
	// likeLast is set if it is not timed, and is taken to last as long as the last unit that was.
	likeLast bool
	// native is set if each job went as its Native command.
	native bool
	// loads counts the SCRIPT LOADs before it, and startsClock is set if no TIME would otherwise precede it.
	loads                                         int
	startsClock, readsFirst, saysCaching, inMulti bool
}

type mergeKey struct {
	script *scripts.Script
	slot   int
}

// merger turns groups into a list of units that keeps each group's order within each slot.
type merger struct {
	units []unit
	// open is the place of the latest unit of each script that takes more jobs.
	open map[mergeKey]int
	// lastOpen is that for lastKey, since most calls are of the script before them.
	lastKey  mergeKey
	lastOpen int
	// latest is the place of the latest unit in each slot, for the group being enqueued.
	latest map[int]int
	// reads has the latest job that may have twins, by its hash.
	reads map[uint64]placed
}

func (m *merger) reset() {
	for i := range m.units {
		clear(m.units[i].jobs)
		clear(m.units[i].twins)
		clear(m.units[i].steps)
	}
	m.units = m.units[:0]
	clear(m.open)
	clear(m.reads)
	m.lastKey = mergeKey{}
}

// enqueue adds the jobs of one group. With acrossKeys, calls on different slots may merge.
func (m *merger) enqueue(jobs []*job, acrossKeys bool) {
	if m.open == nil {
		m.open = map[mergeKey]int{}
		m.latest = map[int]int{}
		m.reads = map[uint64]placed{}
	}
	clear(m.latest)
	// Most groups stay in one slot, so latest is used only when that changes.
	slot, last := jobs[0].slot, placed{at: -1}
	for _, j := range jobs {
		if j.slot != slot {
			m.latest[slot] = last.at + 1
			slot, last = j.slot, placed{at: m.latest[j.slot] - 1}
		}
		var at int
		if j.mayBeTwin() {
			at = m.placeRead(j, last, acrossKeys)
		} else {
			at = m.place(j, last.at, acrossKeys)
		}
		if last.at >= 0 && last.at != at {
			m.units[last.at].needsScript = true
		}
		last = placed{j, at}
	}
}

// placeRead is place for a job that may be a twin.
func (m *merger) placeRead(j *job, last placed, acrossKeys bool) int {
	hash := j.hash()
	earlier := m.reads[hash]
	at := earlier.at
	if j.isTwin(earlier, last) {
		m.units[at].twins = append(m.units[at].twins, twin{j, earlier.job})
	} else {
		at = m.place(j, last.at, acrossKeys)
	}
	m.reads[hash] = placed{j, at}
	return at
}

// place puts j in the unit at earliest or a later one, and returns where.
func (m *merger) place(j *job, earliest int, acrossKeys bool) int {
	if j.call.Merge == call.Alone || j.retried || j.call.Caching {
		return m.add(j)
	}
	if key := (mergeKey{j.call.Script, j.mergeSlot(acrossKeys)}); key != m.lastKey {
		m.lastKey, m.lastOpen = key, m.open[key]-1
	}
	if m.lastOpen < max(earliest, 0) || !m.units[m.lastOpen].join(j) {
		m.lastOpen = m.add(j)
		m.open[m.lastKey] = m.lastOpen + 1
	}
	return m.lastOpen
}

func (m *merger) add(j *job) int {
	at := len(m.units)
	m.units = slices.Grow(m.units, 1)[:at+1]
	u := &m.units[at]
	u.jobs, u.twins, u.steps = u.jobs[:0], u.twins[:0], u.steps[:0]
	u.bytes, u.words = 0, 0
	u.needsScript = j.retried
	u.framing = framing{}
	if j.call.Script != nil {
		u.join(j)
	} else {
		u.jobs = append(u.jobs, j)
	}
	return at
}

// join adds j unless u is full.
func (u *unit) join(j *job) bool {
	c := j.call
	size, words := len(c.Keys.Buf), c.Keys.N+c.Args.N
	if len(u.jobs) == maxSharers {
		return false
	}
	if len(u.steps) > 0 {
		last := &u.steps[len(u.steps)-1]
		sameArgs := bytes.Equal(c.Args.Buf, last.Call.Args.Buf)
		if sameArgs && c.Merge == call.Fold && bytes.Equal(c.Keys.Buf, last.Call.Keys.Buf) {
			last.Times++
			u.jobs = append(u.jobs, j)
			return true
		}
		if !sameArgs || last.Times > 1 {
			size += len(c.Args.Buf) - c.Saves(last.Call) + 32
		}
		if len(u.steps) == maxSteps || u.words+words > maxWords || u.bytes+size > maxStepBytes {
			return false
		}
	}
	u.jobs = append(u.jobs, j)
	u.steps = append(u.steps, call.Step{Call: c, Times: 1})
	u.bytes += size
	u.words += words
	return true
}

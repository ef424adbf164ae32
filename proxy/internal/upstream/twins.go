package upstream

import "hash/maphash"

// twin is a read that is not sent, since an identical one goes in the same write. Both were asked for
// before that write began, so the one reply is as fresh for each as its own would be.
type twin struct {
	*job
	// of is the identical job before it, which may be a twin too.
	of *job
}

// placed is a job and the place of its unit.
type placed struct {
	job *job
	at  int
}

var seed = maphash.MakeSeed()

func (j *job) mayBeTwin() bool { return j.call.Repeatable && !j.retried && !j.call.Caching }

func (j *job) hash() uint64 {
	c := j.call
	if c.Script == nil {
		return maphash.Bytes(seed, c.Frame)
	}
	return maphash.Bytes(seed, c.Keys.Buf) + 3*maphash.Bytes(seed, c.Args.Buf)
}

// isTwin reports whether j may have the reply of an earlier read. That must not run before
// the last call of j's own client, and within a merged call only its twins are known not to.
func (j *job) isTwin(earlier, last placed) bool {
	inOrder := earlier.at > last.at || earlier.job == last.job
	return earlier.job != nil && inOrder && j.call.Same(earlier.job.call)
}

// copyResult gives the twin all that the other's try has come to.
func (t twin) copyResult() {
	t.state, t.cause, t.merged = t.of.state, t.of.cause, t.of.merged
	t.call.CopyResult(t.of.call)
	if t.group != t.of.group { // Each client frees its replies at its own time.
		t.call.Reply = t.group.keep(t.call.Reply)
	}
}

// everyJob yields those that are sent, and then their twins.
func (u *unit) everyJob(yield func(*job) bool) {
	for _, j := range u.jobs {
		if !yield(j) {
			return
		}
	}
	for _, t := range u.twins {
		if !yield(t.job) {
			return
		}
	}
}

// Fits implements link.Room. A reply lies in the link's buffer first, and is then copied for each client.
func (u *unit) Fits(size int) bool {
	for j := range u.everyJob {
		if !j.group.fits(size, 2+len(u.twins)) {
			return false
		}
	}
	return true
}

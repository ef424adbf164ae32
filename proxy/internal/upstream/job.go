package upstream

import (
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// state is what is known of a job's last try.
type state uint8

const (
	inTransit state = iota
	answered
	// notRun jobs were never sent.
	notRun
	// turnedAway jobs got an error, in their Reply, which proves that they did not run.
	turnedAway
	// lost jobs were sent and got no reply.
	lost
	// failed jobs get no other try, and their call has its Outcome.
	failed
)

// jobSize is about the memory of a job, with the lists that point to it.
const jobSize = 128

// job is a call on its way.
type job struct {
	call  *call.Call
	group *group
	// slot is what order is kept within: 0 for all calls on a single server.
	slot  int
	state state
	cause error
	// master is where the last try went, and target where a redirect sends the next.
	master, target  *master.Master
	asking, retried bool
	// merged is set when the last try was one call with other keys, so that an ASK may have been about those.
	merged bool
	// followsUp is set when its native command has asked for a FollowUp.
	followsUp bool
	// losses counts the tries that were sent and got no reply.
	losses uint8
	// watched is a key that a transaction must name, on a node that is importing its slot. Such a node takes any lone
	// key on trust, but several only if it holds them all, so this keeps the transaction off keys that have not arrived.
	watched []byte
}

// mergeSlot is what jobs must have in common to share a script call.
func (j *job) mergeSlot(acrossKeys bool) int {
	if acrossKeys || j.slot != 0 {
		return j.slot
	}
	return keyslot.Of(j.call.Key)
}

func (j *job) mayHaveWritten() bool {
	return !j.call.ReadOnly && j.state != notRun && j.state != turnedAway
}

// miss finishes a try that got no reply.
func (j *job) miss(state state, cause error) {
	j.state, j.cause = state, cause
	if state == lost {
		j.losses++
	}
	j.finish()
}

// finish ends a try. The client may reuse j as soon as the last job of its group is finished.
func (j *job) finish() {
	g := j.group
	g.unfinished--
	if g.unfinished == 0 {
		g.leaveLane()
	}
}

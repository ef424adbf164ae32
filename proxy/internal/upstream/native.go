package upstream

import (
	"bytes"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

// mayRun asks whether the user may run a command on a key. Trying the command would hang while Redis pauses writes.
const mayRun = "#!lua flags=no-writes,allow-stale\nreturn redis.acl_check_cmd(ARGV[1], ARGV[2])"

// findNatives asks each new process, since the nodes of a cluster differ during an upgrade.
func (p *prober) findNatives() error {
	var usable []*call.Native
	for _, native := range p.up.Natives {
		info, err := p.link.ask(resp.Command("COMMAND", "INFO", native.Name))
		if err != nil {
			return err
		}
		if n, entries := info.Open(); n != 1 || !bytes.Contains(bytes.ToUpper(entries), []byte(native.Name)) {
			continue
		}
		may, err := p.link.ask(resp.Command("EVAL", mayRun, "0", native.Name, p.up.SampleKey))
		if err != nil {
			return err
		}
		if !may.IsNil() && !refusedForGood(may) {
			usable = append(usable, native)
		}
	}
	p.natives.Store(&usable)
	return nil
}

func lacksCommand(reply resp.Raw) bool {
	return reply.IsError() && (bytes.Contains(reply, []byte("unknown command")) || bytes.HasPrefix(reply, []byte("-NOPERM")) && bytes.Contains(reply, []byte("to run")))
}

// goesNative reports whether each job of u is to be a command of its own. Calls that fold are cheaper as a script,
// and one that a later command of its connection follows must leave nothing to mend.
func (n *node) goesNative(u *unit) bool {
	native := u.jobs[0].call.Native
	if native == nil || u.needsScript || len(u.jobs) > 2*len(u.steps) {
		return false
	}
	usable := n.natives.Load()
	return usable != nil && slices.Contains(*usable, native) &&
		!slices.ContainsFunc(u.jobs, func(j *job) bool { return j.call.Native != native || j.call.Caching })
}

// receiveNative reads a reply for each job of u.
func (p *pipeline) receiveNative(u *unit) error {
	for _, j := range u.jobs {
		reply, err := p.link.reply()
		if err != nil {
			return err
		}
		var own resp.Raw
		own, j.mends = j.call.Native.Read(reply)
		j.call.Nth = 0
		p.answer(j, own, true)
		if lacksCommand(reply) {
			p.node.natives.Store(nil)
			j.state = turnedAway
		}
	}
	return nil
}

// mend sends what the native commands have left undone. Nobody waits for it, which would cost each refusal a round trip.
func (b *Batch) mend() {
	mends := new(Batch)
	for i := range b.jobs {
		if j := &b.jobs[i]; j.mends {
			j.mends = false
			mends.Add(j.call.Native.FollowUp(j.call))
		}
	}
	mends.begin(b.up, Route{Mode: b.Mode})
	mends.dispatchRound()
	b.up.Go(func() {
		mends.collectRound()
		for range mends.jobs {
			mends.Await()
		}
		mends.Reset()
	})
}

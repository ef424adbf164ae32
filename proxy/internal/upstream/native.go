package upstream

import (
	"bytes"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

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
		trial, err := p.link.ask(native.Trial)
		if err != nil {
			return err
		}
		if !lacksCommand(trial) {
			usable = append(usable, native)
		}
	}
	p.natives.Store(&usable)
	return nil
}

func lacksCommand(reply resp.Raw) bool {
	return reply.IsError() && (bytes.Contains(reply, []byte("unknown command")) || bytes.HasPrefix(reply, []byte("-NOPERM")) && bytes.Contains(reply, []byte("to run")))
}

// goesNative reports whether each job of u is to be a command of its own. Calls that fold are cheaper as a script.
func (n *node) goesNative(u *unit) bool {
	native := u.jobs[0].call.Native
	if native == nil || len(u.jobs) > 2*len(u.steps) {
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

// mend sends what the native commands of the last round have left undone. It is on its way before
// their client is answered, so the client's next command comes after it, but nobody waits for its reply.
func (b *Batch) mend() {
	var mends *Batch
	for _, j := range b.round {
		if !j.mends {
			continue
		}
		j.mends = false
		if mends == nil {
			mends = new(Batch)
		}
		mends.Add(j.call.Native.Mend(j.call))
	}
	if mends == nil {
		return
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

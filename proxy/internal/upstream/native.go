package upstream

import (
	"slices"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// goesNative reports whether each job of u is to be a command of its own. Calls that fold are cheaper as a script,
// and one that a later command of its connection follows must leave nothing to follow up.
func goesNative(m *master.Master, u *unit) bool {
	native := u.jobs[0].call.Native
	if native == nil || u.needsScript || len(u.jobs) > 2*len(u.steps) {
		return false
	}
	return m.Runs(native) && !slices.ContainsFunc(u.jobs, func(j *job) bool { return j.call.Native != native || j.call.Caching })
}

// receiveNative reads a reply for each job of u.
func (p *pipeline) receiveNative(u *unit) error {
	for _, j := range u.jobs {
		reply, err := p.link.Reply()
		if err != nil {
			return err
		}
		var own resp.Raw
		own, j.followsUp = j.call.Native.Read(reply)
		j.call.Nth = 0
		p.answer(j, own, true)
		if master.IsWithheld(reply) {
			p.master.ForgetNatives()
			j.state = turnedAway
		}
	}
	return nil
}

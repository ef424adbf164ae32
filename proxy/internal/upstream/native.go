package upstream

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/wake"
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

// followUpDelay is how long follow-ups are gathered, so that a flood of refusals costs Redis one for each key.
const followUpDelay = 20 * time.Millisecond

// followUps is what native commands have left undone. Nobody waits for it, which would cost each refusal a round trip.
type followUps struct {
	mu sync.Mutex
	// gathering has the calls that are yet to be sent, by key.
	gathering map[link.Mode]map[string]*call.Call
}

func (u *Upstream) followUp(mode link.Mode, done *call.Call) {
	f := &u.followUps
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.gathering[mode] == nil {
		f.gathering[mode] = map[string]*call.Call{}
		u.Go(func() { u.sendFollowUps(mode) })
	}
	if calls := f.gathering[mode]; calls[string(done.Key)] == nil {
		calls[string(done.Key)] = done.Native.FollowUp(done)
	}
}

func (u *Upstream) sendFollowUps(mode link.Mode) {
	wake.Sleep(u.common.Running, followUpDelay)
	f := &u.followUps
	f.mu.Lock()
	calls := f.gathering[mode]
	delete(f.gathering, mode)
	f.mu.Unlock()
	u.Do(mode, slices.Collect(maps.Values(calls))...)
}

package upstream

import (
	"cmp"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

// learnEvery is how soon a module that was loaded into a running server is noticed.
const learnEvery = time.Minute

const withoutTable = "Redis gives no COMMAND table, so a built-in one is used, which lacks the commands of modules"

// Facts is what the upstream says about itself. A new value is made only when one of them changes.
type Facts struct {
	Version, EvictionPolicy string
	// Outdated is the version of a master that is older than Redis 6.2, or "".
	Outdated string
	// Commands is the RESP2 reply of COMMAND, which is an error or empty if the upstream withholds it.
	Commands resp.Raw
}

// HasTable reports whether the upstream has described its commands.
func (f *Facts) HasTable() bool {
	n, _ := f.Commands.Open()
	return n > 0
}

// Facts returns nil until the upstream has been reached.
func (u *Upstream) Facts() *Facts { return u.facts.Load() }

// AwaitFacts gives an upstream that has never been reached the time that a call would.
func (u *Upstream) AwaitFacts() {
	deadline := time.Now().Add(u.Timeout())
	for u.facts.Load() == nil && u.common.Running.Err() == nil && time.Now().Before(deadline) && !u.Topology.Health.DownFor(u.Timeout()) {
		wake.Sleep(u.common.Running, master.HurriedEvery/5)
	}
}

func (u *Upstream) keepLearning() {
	for u.common.Running.Err() == nil {
		if u.facts.Load() == nil {
			u.common.LearnAgain.Wait(u.common.Running, master.HurriedEvery)
		} else {
			u.common.LearnAgain.Wait(u.common.Running, learnEvery)
		}
		u.learn()
	}
}

func (u *Upstream) learn() {
	if u.Topology.Map() == nil {
		return
	}
	ask := func(args ...string) *call.Call { return &call.Call{Frame: resp.Command(args...), ReadOnly: true} }
	hello, info, table := ask("HELLO", "2"), ask("INFO"), ask("COMMAND")
	u.Do(u.FirstMode(), hello, info, table)
	if table.Outcome != call.Answered || string(table.Reply.Word()) == "BUSY" {
		return
	}
	// A user without admin rights may be refused INFO.
	facts := &Facts{
		Version:        cmp.Or(info.Reply.InfoField("redis_version"), string(hello.Reply.Field("version").Text()), "unknown"),
		EvictionPolicy: cmp.Or(info.Reply.InfoField("maxmemory_policy"), "unknown"),
		Outdated:       u.outdated(),
		Commands:       table.Reply,
	}
	before := cmp.Or(u.facts.Load(), &Facts{})
	if policy := facts.EvictionPolicy; policy != before.EvictionPolicy && (strings.HasPrefix(policy, "allkeys") || strings.HasPrefix(policy, "volatile")) {
		u.common.Log.Warn("Redis may evict locks, quotas and receipts when it is full; set maxmemory-policy to noeviction", "maxmemory_policy", policy)
	}
	if facts.Outdated != "" && facts.Outdated != before.Outdated {
		u.common.Log.Warn("Redis is older than 6.2, so the commands of atomgate that need 6.2 are refused", "version", facts.Outdated)
	}
	if !facts.HasTable() && (before.Commands == nil || before.HasTable()) {
		u.common.Log.Warn(withoutTable)
	}
	sameVersions := facts.Version == before.Version && facts.Outdated == before.Outdated
	if !sameVersions || facts.EvictionPolicy != before.EvictionPolicy || len(facts.Commands) != len(before.Commands) {
		u.facts.Store(facts)
	}
}

// outdated waits for the first probe of only one master, so that a shard that hangs holds up no other.
func (u *Upstream) outdated() string {
	masters := u.Topology.Map()
	masters.OwnerOf(nil).AwaitProbe()
	for _, m := range masters.Masters() {
		if version := m.Outdated(); version != "" {
			return version
		}
	}
	return ""
}

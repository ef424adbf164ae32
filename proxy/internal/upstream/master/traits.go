package master

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	// evictingMajor is the first major version that may evict a script which came by EVAL.
	evictingMajor = 7
	// flagsMajor is the first in which a script can say that it does not write.
	flagsMajor = 7
	// mayRun asks whether the user may run a command. Trying the command would hang while Redis pauses writes.
	mayRun = "#!lua flags=no-writes,allow-stale\nreturn redis.acl_check_cmd(unpack(ARGV))"
)

var queueFrame = slices.Concat(resp.Command("MULTI"), resp.Command("TIME"), resp.Command("DISCARD"))

// Traits is what is known of a master's server. The probes find it out, and replies may correct it.
type Traits struct {
	// TimeRefused is set if calls must be timed by their round trips.
	TimeRefused atomic.Bool
	// RESP3Refused is set for a server that speaks only RESP2.
	RESP3Refused atomic.Bool
	// PinsScripts is set where SCRIPT LOAD is allowed, and better than sending a script by EVAL.
	PinsScripts atomic.Bool
	// OutOfMemory is set while Redis refuses to queue commands in MULTI.
	OutOfMemory atomic.Bool

	scriptsRefused           atomic.Bool
	runID, busy, outdated    atomic.Pointer[string]
	clockAhead, leastLatency atomic.Int64
	natives                  atomic.Pointer[[]*call.Native]
}

func text(p *atomic.Pointer[string]) string {
	if s := p.Load(); s != nil {
		return *s
	}
	return ""
}

// RunID tells the server's process from others. It is "" until INFO has told it.
func (t *Traits) RunID() string { return text(&t.runID) }

// Busy returns the error of a server that answers but does not serve, such as LOADING, or "".
func (t *Traits) Busy() string { return text(&t.busy) }

// Outdated returns the version of a server that lacks what came with Redis 6.2, or "".
func (t *Traits) Outdated() string { return text(&t.outdated) }

// Now returns the time on the server.
func (t *Traits) Now() time.Time { return time.Now().Add(time.Duration(t.clockAhead.Load())) }

// RoundTrip is the network's part of a round trip to the server.
func (t *Traits) RoundTrip() time.Duration { return time.Duration(t.leastLatency.Load()) }

// Runs reports whether the server has a native command, and lets the sidecar use it.
func (t *Traits) Runs(native *call.Native) bool {
	usable := t.natives.Load()
	return usable != nil && slices.Contains(*usable, native)
}

// ForgetNatives follows a refusal of one.
func (t *Traits) ForgetNatives() { t.natives.Store(nil) }

// learnTraits asks on each new link, since the nodes of a cluster differ during an upgrade.
func (p *prober) learnTraits() error {
	if err := p.findNatives(); err != nil {
		return err
	}
	version := p.version()
	if err := p.checkVersion(version); err != nil {
		return err
	}
	// Redis 6.2 evicts no script, and would copy each SCRIPT LOAD to its replicas.
	if isBefore(version, evictingMajor, 0) {
		p.PinsScripts.Store(false)
		return nil
	}
	loaded, err := p.link.Ask(resp.Command("SCRIPT", "LOAD", "return"))
	p.PinsScripts.Store(err == nil && !refusedForGood(loaded))
	return err
}

func (p *prober) version() string { return string(p.link.Hello.Field("version").Text()) }

func (p *prober) findNatives() error {
	var usable []*call.Native
	for _, native := range p.common.Natives {
		info, err := p.link.Ask(resp.Command("COMMAND", "INFO", native.Name))
		if err != nil {
			return err
		}
		if n, entries := info.Open(); n != 1 || !bytes.Contains(bytes.ToUpper(entries), []byte(native.Name)) {
			continue
		}
		may, err := p.link.Ask(resp.Command("EVAL", mayRun, "0", native.Name, p.common.SampleKey))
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

// checkVersion also asks for a command of Redis 6.2, since other servers have versions of their own.
func (p *prober) checkVersion(version string) error {
	var outdated *string
	if isBefore(version, 6, 2) {
		reply, err := p.link.Ask(resp.Command("GETEX"))
		if err != nil {
			return err
		}
		if bytes.Contains(reply, []byte("unknown command")) {
			outdated = &version
		}
	}
	if before := p.outdated.Swap(outdated); before != nil || outdated != nil {
		p.common.LearnAgain.Raise()
	}
	return nil
}

func isBefore(version string, major, minor int) bool {
	numbers := make([]int, 2)
	_, _ = fmt.Sscanf(version, "%d.%d", &numbers[0], &numbers[1]) // What is no number counts as 0.
	return slices.Compare(numbers, []int{major, minor}) < 0
}

func refusedForGood(reply resp.Raw) bool {
	word := string(reply.Word())
	return word == "NOPERM" || word == "ERR"
}

func (p *prober) tryQueuing() error {
	if _, err := p.link.Ask(queueFrame); err != nil {
		return err
	}
	queued, err := p.link.Read()
	if err != nil {
		return err
	}
	p.OutOfMemory.Store(string(queued.Word()) == "OOM")
	_, err = p.link.Read()
	return err
}

package replicas

import (
	"math/rand/v2"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

const (
	// markerTries allows for a marker whose slot happens to be migrating.
	markerTries = 3
	// markerSearch is enough keys to find one even for a master that has a single slot.
	markerSearch = 20 * keyslot.Count
)

// count is a WAIT or WAITAOF on one master, for the writes that a client has made there.
type count struct {
	up    *upstream.Upstream
	lease *upstream.Lease
	// of is nil for a client that has written nowhere. Its master is then the one at addr, or any if that is "".
	of   *written
	addr string
}

// run sends the command, and returns Redis's reply. That is nil if the master is gone, so that no replica is known to have
// the writes. Redis counts for one connection's writes, so this one first sets and deletes a key that marker makes of a number.
func (c *count) run(mode link.Mode, frame []byte, marker func(uint32) []byte) (resp.Raw, error) {
	defer c.lease.Close()
	if c.of != nil {
		there, err := c.reach(mode)
		if err != nil || !there {
			return nil, err
		}
		if err := c.mark(mode, marker); err != nil {
			return nil, err
		}
	}
	wait := call.Call{Frame: frame, ReadOnly: true, Addr: c.addr}
	c.lease.Do(mode, nil, &wait)
	return wait.Reply, wait.Err()
}

// reach pins the lease to the process that took the writes, and reports whether that is still there.
func (c *count) reach(mode link.Mode) (bool, error) {
	if c.of.gone() {
		return false, nil
	}
	runID, err := c.lease.PinTo(c.of.master, mode)
	if err != nil {
		return false, err
	}
	c.of.replaced = c.of.runID != runID && c.of.runID != "" && runID != ""
	return !c.of.replaced, nil
}

func (c *count) mark(mode link.Mode, marker func(uint32) []byte) error {
	var write call.Call
	for range markerTries {
		key := c.keyHere(marker)
		if key == nil {
			return errs.Unavailable("a master that this connection wrote to has no slot any more")
		}
		frames := slices.Concat(resp.Command([]byte("SET"), key, nil), resp.Command([]byte("DEL"), key))
		write = call.Call{Frame: frames, Transaction: &call.Transaction{Queued: 2}, Key: key}
		c.lease.Do(mode, nil, &write)
		if write.Outcome != call.NotRun {
			break
		}
	}
	switch {
	case write.Outcome != call.Answered:
		return errs.Unavailable(write.Cause)
	case write.Failed():
		return errs.Unsupported("atomgate could not write the key by which it finds this connection's writes: "+write.Problem(),
			"it writes a marker key, so let the upstream's user write that")
	}
	return nil
}

func (c *count) keyHere(marker func(uint32) []byte) []byte {
	masters := c.up.Topology.Map()
	start := rand.Uint32()
	for i := range uint32(markerSearch) {
		if key := marker(start + i); masters.OwnerOf(key) == c.of.master {
			return key
		}
	}
	return nil
}

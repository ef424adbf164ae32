package upstream

// A group with more calls or bytes than this would hold up the small callers on a shared link.
const (
	maxSharedCalls = 128
	maxSharedBytes = 32 << 10
)

// way is how a group travels. A reply of unknown size can make Redis close its
// connection, so it never shares one with another client's write.
type way uint8

const (
	// readLane carries reads that Redis never pauses. They can all be sent again.
	readLane way = iota
	// pausableLane carries the other reads, such as own scripts, which CLIENT PAUSE WRITE holds up.
	pausableLane
	// shortLane carries writes, and whatever comes with them, if all replies are short.
	shortLane
	// ownLink is borrowed for one group.
	ownLink
)

// wayOf goes by the calls alone, never by Redis's settings.
func wayOf(jobs []*job) (w way, size int) {
	var writes, unbounded, pausable, apart bool
	for _, j := range jobs {
		c := j.call
		size += len(c.Frame) + len(c.Keys.Buf) + len(c.Args.Buf)
		writes = writes || !c.ReadOnly
		unbounded = unbounded || c.Unbounded
		pausable = pausable || c.Pausable || c.Script != nil
		// A read that was lost may be what broke its link.
		apart = apart || c.UserScript || j.losses > 0
	}
	switch {
	case apart, writes && unbounded, len(jobs) > maxSharedCalls, size > maxSharedBytes:
		return ownLink, size
	case writes:
		return shortLane, size
	case pausable:
		return pausableLane, size
	}
	return readLane, size
}

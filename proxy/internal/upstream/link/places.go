package link

const (
	// A server at its maxclients has no place to give, so the pool always keeps keptLinks open that
	// are not Held: keptShared for the lanes, and one to lend. The push that frees a blocked client has those.
	keptShared = 2
	keptLinks  = keptShared + 1
	maxLent    = 256
)

// Use is what a link of a pool is for.
type Use uint8

// The uses. The first three can be asked for.
const (
	// Shared links carry a lane.
	Shared Use = iota
	// Lent links carry one batch.
	Lent
	// Held links block, watch, subscribe or track, for as long as their client likes.
	Held
	// paced links were Lent, and have a large reply that waits for its client.
	paced
	idle
	uses
)

// places counts a pool's links by their use.
type places [uses]int

// forLanes counts the links that the lanes have or could have, and spare those that will soon serve anyone.
func (p *places) forLanes() int { return p[Shared] + p[idle] }
func (p *places) spare() int    { return p.forLanes() + p[Lent] }

// allows reports whether one of the links that the lanes could have may go to a use.
func (p *places) allows(use Use) bool {
	left := p.forLanes() - 1
	switch use {
	case Held:
		return left >= keptShared && p.spare() > keptLinks
	case Lent:
		// One link is lent however few there are, or a server that has filled up would run no script.
		only := p[Lent] == 0 && left >= min(p[paced], 1)
		return only || (left >= keptShared && p[Lent] < maxLent)
	default:
		return true
	}
}

// surplus returns how many links there are beyond those that are kept. It is negative if some are missing.
func (p *places) surplus() int { return min(p.forLanes()-keptShared, p.spare()-keptLinks) }

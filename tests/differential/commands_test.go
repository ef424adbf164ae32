package differential

import (
	"slices"
	"time"
)

// These roles send commands that Redis answers at once.

// safeOutput is what one client may ask for at once under Redis's limit, which
// counts allocated blocks and not bytes.
const safeOutput = outputLimit / 4

func countOneByOne(c *client) error {
	m := c.newModel()
	c.begin()
	for range 20 {
		next := pick(c.random, m.incr, m.count)
		if err := c.exchange(next()); err != nil {
			return err
		}
	}
	return nil
}

func alternate(c *client) error {
	m := c.newModel()
	var steps []step
	for range pick(c.random, 16, 256, 300) {
		steps = append(steps, m.count(), m.incr())
	}
	c.begin()
	return c.exchange(steps...)
}

func mixedPipelines(c *client) error {
	m := c.newModel()
	c.begin()
	for range 2 {
		var steps []step
		if c.mix.limited {
			// A client's first oversized reply to a write may break a shared link.
			steps = m.several(24, safeOutput, large, medium)
		} else {
			steps = m.several(24, huge, huge, huge)
		}
		if err := c.exchange(steps...); err != nil {
			return err
		}
	}
	return nil
}

func transactions(c *client) error {
	m := c.newModel()
	most := huge
	if c.mix.limited {
		// The reply to EXEC is one to a write.
		most = medium
	}
	c.begin()
	for range 3 {
		if c.random.IntN(3) == 0 {
			if err := c.exchange(step{[]string{"WATCH", m.key("value")}, ok}); err != nil {
				return err
			}
		}
		steps := []step{{[]string{"MULTI"}, ok}}
		var results []reply
		for _, queued := range m.several(6, large, most, most) {
			steps = append(steps, step{queued.args, status("QUEUED")})
			results = append(results, queued.want)
		}
		steps = append(steps, step{[]string{"EXEC"}, array(results...)})
		if err := c.exchange(steps...); err != nil {
			return err
		}
	}
	return nil
}

// readLarge is far below Redis's limit, which its many copies pass together.
func readLarge(c *client) error {
	// A new connection has no past by which a sidecar could expect the size.
	if c.random.IntN(2) == 0 {
		c.hangUp()
	}
	c.begin()
	return c.exchange(getStock(large))
}

func readSlowly(c *client) error {
	m := c.newModel()
	gets := slices.Repeat([]step{getStock(large)}, safeOutput/large)
	pauses := []time.Duration{0, 20 * time.Millisecond, 20 * time.Millisecond}
	if !c.mix.limited && c.round.number == napRound {
		// More than the sockets on the way hold.
		gets = slices.Repeat([]step{getStock(huge)}, 6)
		pauses[c.random.IntN(2)] = timeout + timeout/4
	}
	steps := slices.Concat([]step{m.incr()}, gets, []step{m.count()})
	c.begin()
	return c.exchangeSlowly(pauses, steps)
}

func readTooMuch(c *client) error {
	c.begin()
	return c.exchange(getStock(huge))
}

func writeTooMuch(c *client) error {
	set := c.newModel().set(requestLimit + large)
	c.begin()
	return c.exchange(set)
}

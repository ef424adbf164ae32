package differential

import (
	"slices"
	"strconv"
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
			steps = m.several(24, safeOutput, large)
		} else {
			steps = m.several(24, huge, huge)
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
		most = large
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
		for _, queued := range m.several(6, large, most) {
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
	// A crowded Redis could see the new connection before the old one's close.
	if c.random.IntN(2) == 0 && !c.mix.crowded {
		c.hangUp()
	}
	c.begin()
	return c.exchange(getStock(large))
}

// readSmall asks during the stall, behind the writes that the others have begun.
func readSmall(c *client) error {
	c.begin()
	<-c.round.stalled
	for range 5 {
		time.Sleep(10 * time.Millisecond)
		if err := c.exchange(step{[]string{"STRLEN", stockKey(small)}, integer(small)}); err != nil {
			return err
		}
	}
	return nil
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

// returnTooMuch passes Redis's limit with a reply to a write, which cannot be asked for again.
func returnTooMuch(c *client) error {
	const repeat = "local value, all = redis.call('GET', KEYS[1]), {} for i = 1, ARGV[1] do all[i] = value end return all"
	copies := 1
	if c.mix.evicts {
		copies += clientMemory / huge
	}
	want := array(slices.Repeat([]reply{bulk(stockValue(huge))}, copies)...)
	c.begin()
	return c.exchange(step{[]string{"EVAL", repeat, "1", stockKey(huge), strconv.Itoa(copies)}, want})
}

func writeTooMuch(c *client) error {
	set := c.newModel().set(requestLimit + large)
	c.begin()
	return c.exchange(set)
}

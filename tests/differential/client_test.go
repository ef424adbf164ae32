package differential

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/atomgate/atomgate/internal/testredis"
)

// client is one role on one side.
type client struct {
	*side
	number int
	conn   *conn
	// direct leads to Redis on both sides, for what a role sets up or checks.
	direct *testredis.Conn

	round    round
	random   *rand.Rand
	prepared func()
}

// begin waits for the other clients. What comes before it in a role meets no stall of the mix's.
func (c *client) begin() {
	c.prepared()
	<-c.round.started
}

// name is new in each round, so that a write which runs late changes nothing that is looked at.
func (c *client) name() string { return fmt.Sprintf("c%d.r%d", c.number, c.round.number) }

func (c *client) speaksRESP3() bool { return c.number%3 == 0 }

func (c *client) database() int { return c.number % c.mix.databases }

func (c *client) dial() (*conn, error) {
	var greetings [][]string
	if c.speaksRESP3() {
		greetings = append(greetings, []string{"HELLO", "3"})
	}
	if c.database() != 0 {
		greetings = append(greetings, []string{"SELECT", strconv.Itoa(c.database())})
	}
	return dial(c.addr, greetings)
}

func (c *client) hangUp() {
	if c.conn != nil {
		c.conn.close()
		c.conn = nil
	}
}

// exchange sends a whole pipeline before it reads, as most client libraries do.
func (c *client) exchange(steps ...step) error { return c.exchangeSlowly(nil, steps) }

// exchangeSlowly sleeps before each reply for the pause of the same index, if there is one.
func (c *client) exchangeSlowly(pauses []time.Duration, steps []step) (err error) {
	if c.conn == nil {
		if c.conn, err = c.dial(); err != nil {
			return err
		}
	}
	commands := make([][]string, len(steps))
	for i, s := range steps {
		commands[i] = s.args
	}
	if err := c.conn.send(commands...); err != nil {
		return fmt.Errorf("sending %.24q and %d more: %w", steps[0].args, len(steps)-1, err)
	}
	for i, s := range steps {
		if i < len(pauses) {
			time.Sleep(pauses[i])
		}
		// Replies after a failure may depend on it, so the first one decides.
		if err := c.conn.expect(s.want); err != nil {
			return fmt.Errorf("%.24q, %d of %d: %w", s.args, i+1, len(steps), err)
		}
	}
	return nil
}

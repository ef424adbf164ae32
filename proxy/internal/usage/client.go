package usage

import (
	"fmt"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/access"
)

// Client is one connection's part in its user's counts.
type Client struct {
	// counts is nil without a user. commands are those that it has yet to be told of.
	counts   *User
	commands int
}

// Begin counts the connection as a user's, and no longer as an earlier one's.
func (c *Client) Begin(users *Users, user *access.User) error {
	counts := users.Of(user.Name)
	if counts == c.counts {
		return nil
	}
	if !counts.Join(user.MaxClients) {
		return errs.Bad(fmt.Sprintf("max number of clients reached: the user %s may have %d on this sidecar", user.Name, user.MaxClients))
	}
	c.End()
	c.counts = counts
	return nil
}

// End gives up the connection's place.
func (c *Client) End() {
	if c.counts != nil {
		c.Flush()
		c.counts.Leave()
		c.counts = nil
	}
}

// Flush passes on the commands that Count has counted.
func (c *Client) Flush() {
	if c.commands > 0 {
		c.counts.Commands.Add(float64(c.commands))
		c.commands = 0
	}
}

// Count counts a command of a user, and returns how long it must wait for its turn.
func (c *Client) Count(user *access.User, now time.Time) time.Duration {
	c.commands++
	if user.MaxRate == 0 {
		return 0
	}
	wait := c.counts.Reserve(user.MaxRate, now)
	if wait > 0 {
		c.counts.Slowed(wait)
	}
	return wait
}

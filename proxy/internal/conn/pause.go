package conn

import (
	"time"

	"github.com/atomgate/atomgate/internal/errs"
)

// Pause sends the replies so far and waits, unless a shutdown begins.
func (c *Conn) Pause(d time.Duration) {
	c.Out.Send()
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-c.Services.Draining.Done():
	}
}

// RefuseLogin records a failed login under a name, and returns its error once that is due.
func (c *Conn) RefuseLogin(name []byte) error {
	var known string
	if user := c.Snapshot.Users.Find(string(name)); user != nil {
		known = user.Name
	}
	c.failedLogins++
	c.Pause(c.Services.Users.Failed(known, c.Wire.RemoteAddr().String(), c.failedLogins))
	c.Out.BeginReply()
	return errs.ErrWrongPass
}

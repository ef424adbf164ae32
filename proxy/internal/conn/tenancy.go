package conn

import (
	"fmt"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/usage"
)

// Tenancy is a connection's share of its user's account.
type Tenancy struct {
	// account is nil without a user. commands are those that it has yet to be told of.
	account      *usage.Account
	commands     int
	failedLogins int
}

// Begin counts the connection as a user's, and no longer as an earlier one's.
func (t *Tenancy) Begin(ledger *usage.Ledger, user *access.User) error {
	account := ledger.Of(user.Name)
	if account == t.account {
		return nil
	}
	if !account.Join(user.MaxClients) {
		return errs.Bad(fmt.Sprintf("max number of clients reached: the user %s may have %d on this sidecar", user.Name, user.MaxClients))
	}
	t.End()
	t.account = account
	return nil
}

// End gives up the connection's place.
func (t *Tenancy) End() {
	if t.account != nil {
		t.Flush()
		t.account.Leave()
		t.account = nil
	}
}

// Flush passes on the commands that Count has counted.
func (t *Tenancy) Flush() {
	if t.commands > 0 {
		t.account.Commands.Add(float64(t.commands))
		t.commands = 0
	}
}

// Count counts a command of a user, and returns how long it must wait for its turn.
func (t *Tenancy) Count(user *access.User, now time.Time) time.Duration {
	t.commands++
	if user.MaxRate == 0 {
		return 0
	}
	wait := t.account.Reserve(user.MaxRate, now)
	if wait > 0 {
		t.account.Slowed(wait)
	}
	return wait
}

// Pause sends the replies so far and waits, unless a shutdown begins.
func (c *Conn) Pause(d time.Duration) {
	c.Send()
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-c.Draining.Done():
	}
}

// RefuseLogin records a failed login under a name, and returns its error once that is due.
func (c *Conn) RefuseLogin(name []byte) error {
	var known string
	if user := c.Snapshot.Users.Find(string(name)); user != nil {
		known = user.Name
	}
	c.Tenancy.failedLogins++
	c.Pause(c.Usage.Failed(known, c.Guard.RemoteAddr().String(), c.Tenancy.failedLogins))
	c.BeginReply()
	return errs.ErrWrongPass
}

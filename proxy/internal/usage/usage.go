// Package usage counts what each user does on this sidecar: connections, pace and failed logins. It outlives reloads.
package usage

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

const (
	// burst is how much of its rate a user may spend at once.
	burst = time.Second
	// leastPause lets a user that is over its rate still send its commands in batches.
	leastPause = 5 * time.Millisecond

	firstPenalty, longestPenalty = 100 * time.Millisecond, 2 * time.Second
	logFailuresEvery             = 10 * time.Second
)

// Users has the counts of every user.
type Users struct {
	log     *slog.Logger
	metrics *metrics.Metrics

	mu     sync.Mutex
	byName map[string]*User
	// failures are those since the time of the last line in the log.
	failures int
	logged   time.Time
}

// NewUsers returns an empty one.
func NewUsers(log *slog.Logger, m *metrics.Metrics) *Users {
	return &Users{log: log, metrics: m, byName: map[string]*User{}}
}

// User is the counts of one user.
type User struct {
	// Commands counts what it has sent.
	Commands prometheus.Counter

	clients          atomic.Int64
	gauge            prometheus.Gauge
	slowed, rejected prometheus.Counter
	// paidUntil is the time since start by which its commands so far would have passed at its rate.
	paidUntil atomic.Int64
}

var start = time.Now()

// Of returns the counts of a user of the config.
func (u *Users) Of(user string) *User {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byName[user] == nil {
		m := u.metrics.Users
		u.byName[user] = &User{
			Commands: m.Commands.WithLabelValues(user), gauge: m.Clients.WithLabelValues(user),
			slowed: m.Slowed.WithLabelValues(user), rejected: m.Rejected.WithLabelValues(user),
		}
		m.FailedLogins.WithLabelValues(user)
	}
	return u.byName[user]
}

// Join counts a connection, unless the user has that many. 0 is no limit.
func (u *User) Join(most int64) bool {
	for {
		clients := u.clients.Load()
		if most > 0 && clients >= most {
			u.rejected.Inc()
			return false
		}
		if u.clients.CompareAndSwap(clients, clients+1) {
			u.gauge.Inc()
			return true
		}
	}
}

// Leave undoes Join.
func (u *User) Leave() {
	u.clients.Add(-1)
	u.gauge.Dec()
}

// Reserve takes one command's turn at a rate, and returns how long that must wait. A now that is a little old does no harm.
func (u *User) Reserve(perSecond int64, now time.Time) time.Duration {
	gap := int64(time.Second) / perSecond
	elapsed := int64(now.Sub(start))
	for {
		paid := u.paidUntil.Load()
		next := max(paid, elapsed) + gap
		if !u.paidUntil.CompareAndSwap(paid, next) {
			continue
		}
		if time.Duration(next-elapsed) < burst+leastPause {
			return 0
		}
		return max(time.Duration(next)-time.Since(start)-burst, 0)
	}
}

// Slowed counts a wait that Reserve asked for.
func (u *User) Slowed(wait time.Duration) { u.slowed.Add(wait.Seconds()) }

// Failed records a connection's nth failed login, from 1, and returns how long its refusal must wait.
// user is "" unless the config has that name, since anything else may be a password.
func (u *Users) Failed(user, client string, nth int) time.Duration {
	if user == "" {
		user = "(unknown)"
	}
	u.metrics.Users.FailedLogins.WithLabelValues(user).Inc()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.failures++
	if time.Since(u.logged) >= logFailuresEvery {
		u.log.Warn("a login failed", "user", user, "client", client, "failures_since_last_logged", u.failures)
		u.failures = 0
		u.logged = time.Now()
	}
	return min(firstPenalty<<min(nth-1, 8), longestPenalty)
}

// Package usage keeps account of each user on this sidecar: connections, pace and failed logins. It outlives reloads.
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

// Ledger has the accounts.
type Ledger struct {
	log     *slog.Logger
	metrics *metrics.Metrics

	mu       sync.Mutex
	accounts map[string]*Account
	// failures are those since the time of the last line in the log.
	failures int
	logged   time.Time
}

// NewLedger returns an empty one.
func NewLedger(log *slog.Logger, m *metrics.Metrics) *Ledger {
	return &Ledger{log: log, metrics: m, accounts: map[string]*Account{}}
}

// Account is one user's.
type Account struct {
	// Commands counts what it has sent.
	Commands prometheus.Counter

	clients          atomic.Int64
	gauge            prometheus.Gauge
	slowed, rejected prometheus.Counter
	// paidUntil is the time since start by which its commands so far would have passed at its rate.
	paidUntil atomic.Int64
}

var start = time.Now()

// Of returns the account of a user of the config.
func (l *Ledger) Of(user string) *Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts[user] == nil {
		m := l.metrics.Users
		l.accounts[user] = &Account{
			Commands: m.Commands.WithLabelValues(user), gauge: m.Clients.WithLabelValues(user),
			slowed: m.Slowed.WithLabelValues(user), rejected: m.Rejected.WithLabelValues(user),
		}
		m.FailedLogins.WithLabelValues(user)
	}
	return l.accounts[user]
}

// Join counts a connection, unless the user has that many. 0 is no limit.
func (a *Account) Join(most int64) bool {
	for {
		clients := a.clients.Load()
		if most > 0 && clients >= most {
			a.rejected.Inc()
			return false
		}
		if a.clients.CompareAndSwap(clients, clients+1) {
			a.gauge.Inc()
			return true
		}
	}
}

// Leave undoes Join.
func (a *Account) Leave() {
	a.clients.Add(-1)
	a.gauge.Dec()
}

// Reserve takes one command's turn at a rate, and returns how long that must wait. A now that is a little old does no harm.
func (a *Account) Reserve(perSecond int64, now time.Time) time.Duration {
	gap := int64(time.Second) / perSecond
	elapsed := int64(now.Sub(start))
	for {
		paid := a.paidUntil.Load()
		next := max(paid, elapsed) + gap
		if !a.paidUntil.CompareAndSwap(paid, next) {
			continue
		}
		if time.Duration(next-elapsed) < burst+leastPause {
			return 0
		}
		return max(time.Duration(next)-time.Since(start)-burst, 0)
	}
}

// Slowed counts a wait that Reserve asked for.
func (a *Account) Slowed(wait time.Duration) { a.slowed.Add(wait.Seconds()) }

// Failed records a connection's nth failed login, from 1, and returns how long its refusal must wait.
// user is "" unless the config has that name, since anything else may be a password.
func (l *Ledger) Failed(user, client string, nth int) time.Duration {
	if user == "" {
		user = "(unknown)"
	}
	l.metrics.Users.FailedLogins.WithLabelValues(user).Inc()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures++
	if time.Since(l.logged) >= logFailuresEvery {
		l.log.Warn("a login failed", "user", user, "client", client, "failures_since_last_logged", l.failures)
		l.failures = 0
		l.logged = time.Now()
	}
	return min(firstPenalty<<min(nth-1, 8), longestPenalty)
}

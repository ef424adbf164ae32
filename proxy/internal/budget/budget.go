// Package budget keeps account of the time that scripts spend inside Redis,
// logs the slow calls, and quarantines scripts that keep overrunning.
package budget

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
)

// maxClientScripts bounds the accounts of clients' scripts. Past it, a new one replaces one with the fewest overruns.
const maxClientScripts = 1000

// noticeable is the least time that another client is blamed for.
const noticeable = time.Millisecond

// Origin says who wrote a script.
type Origin string

// The origins. Built-in scripts are never quarantined: a lock must stay releasable.
const (
	Builtin Origin = "builtin"
	Custom  Origin = "custom"
	Client  Origin = "client"
)

// Script is the account of one script.
type Script struct {
	Name   string
	Origin Origin
	// Owner is the client that first sent it.
	Owner  string
	text   atomic.Pointer[text]
	latest atomic.Pointer[Overrun]

	ownLimit                      atomic.Int64
	calls, total, worst, overruns atomic.Int64
	// lastWasQuick is set if the latest call was timed within its budget.
	lastWasQuick atomic.Bool

	mu     sync.Mutex
	byUser map[string]*record
}

// Sender is a client. Who is as in a finding, and Label has its whole name and its address.
type Sender struct{ User, Who, Label string }

// Overrun is a call that took longer than its budget.
type Overrun struct {
	Sender
	At time.Time
}

// record is one user's standing with one script.
type record struct {
	strikes int64
	until   time.Time
	// struck is when the overrun of the latest strike held Redis.
	struck Span
}

// Span is the time of one call. It Ended at some microseconds since 1970.
type Span struct {
	Took  time.Duration
	Ended int64
}

func (s Span) overlaps(other Span) bool {
	return s.Ended-s.Took.Microseconds() < other.Ended && other.Ended-other.Took.Microseconds() < s.Ended
}

// Budget holds the records of all scripts. It outlives reloads.
type Budget struct {
	Log SlowLog

	log *slog.Logger
	cfg atomic.Pointer[config.Budget]

	mu      sync.Mutex
	own     map[string]*Script
	clients map[string]*Script
}

// New returns a budget that needs Configure before use.
func New(log *slog.Logger) *Budget {
	return &Budget{log: log, own: map[string]*Script{}, clients: map[string]*Script{}}
}

// Configure applies settings. Unchanged ones leave what CONFIG SET did to the slow log.
func (b *Budget) Configure(cfg config.Budget) {
	if before := b.cfg.Swap(&cfg); before == nil || *before != cfg {
		b.Log.configured.Store(int64(cfg.Limit))
		b.Log.SetThreshold(time.Duration(cfg.Limit))
		b.Log.SetMaxLen(int(cfg.LogLen))
	}
}

// Own returns the account of an own command. A limit other than 0 replaces budget.limit.
func (b *Budget) Own(name string, origin Origin, limit time.Duration) *Script {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.own[name] == nil {
		b.own[name] = &Script{Name: name, Origin: origin}
	}
	b.own[name].ownLimit.Store(int64(limit))
	return b.own[name]
}

// ClientScript returns the account of a client's script or function.
func (b *Budget) ClientScript(name, owner string) *Script {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.clients[name] == nil {
		if len(b.clients) == maxClientScripts {
			b.forgetOne()
		}
		b.clients[name] = &Script{Name: name, Origin: Client, Owner: owner}
	}
	return b.clients[name]
}

func (b *Budget) forgetOne() {
	var least *Script
	for _, s := range b.clients {
		if least == nil || s.overruns.Load() < least.overruns.Load() {
			least = s
		}
		if least.overruns.Load() == 0 {
			break
		}
	}
	delete(b.clients, least.Name)
}

// Limit returns how long one call of s may take.
func (b *Budget) Limit(s *Script) time.Duration {
	return cmp.Or(time.Duration(s.ownLimit.Load()), time.Duration(b.cfg.Load().Limit))
}

func (b *Budget) quarantines(s *Script) bool {
	return s.Origin != Builtin && b.cfg.Load().Action == "quarantine"
}

// Admit refuses a script that is quarantined for this user.
func (b *Budget) Admit(s *Script, user string) error {
	if !b.quarantines(s) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.byUser[user]; r != nil && time.Now().Before(r.until) {
		return errs.Budget(s.Name, time.Until(r.until))
	}
	return nil
}

// Spend records n calls of s that took each as long.
func (s *Script) Spend(each time.Duration, n int) {
	s.calls.Add(int64(n))
	s.total.Add(int64(each) * int64(n))
}

// Believes reports whether a call's time is the script's own. A doubtful time may include that of Redis's other
// clients, and if it is long it is believed only of a user's script that was not quick the time before.
// A victim is hit once in hundreds of calls, and a hog every time.
func (b *Budget) Believes(s *Script, took time.Duration, doubtful bool) bool {
	quick := took < noticeable || took <= b.Limit(s)
	if s.Origin == Builtin {
		return quick || !doubtful
	}
	wasQuick := s.lastWasQuick.Swap(quick)
	return quick || !doubtful || !wasQuick
}

// Judge records how long one script call held Redis, and reports whether it
// overran. Only overruns in a row punish, since a single reading can be unlucky.
// Redis runs one script at a time, so overruns that overlap were held up by one cause, such as a pause, and are one strike.
func (b *Budget) Judge(s *Script, by Sender, span Span) (overran bool) {
	user, took := by.User, span.Took
	for worst := s.worst.Load(); int64(took) > worst && !s.worst.CompareAndSwap(worst, int64(took)); {
		worst = s.worst.Load()
	}
	if overran = took > b.Limit(s); overran {
		s.overruns.Add(1)
		s.latest.Store(&Overrun{by, time.Now()})
	}
	if !b.quarantines(s) {
		return overran
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.byUser[user]
	switch {
	case r == nil && !overran:
	case !overran:
		r.strikes = 0
	case r == nil:
		if r = new(record); s.byUser == nil {
			s.byUser = map[string]*record{}
		}
		s.byUser[user] = r
		fallthrough
	case time.Now().After(r.until) && !span.overlaps(r.struck):
		r.struck = span
		cfg := b.cfg.Load()
		if r.strikes++; r.strikes >= int64(cfg.Strikes) {
			*r = record{until: time.Now().Add(time.Duration(cfg.Cooldown))}
			b.log.Warn("script quarantined", "script", s.Name, "user", user, "took", took, "for", time.Duration(cfg.Cooldown))
		}
	}
	return overran
}

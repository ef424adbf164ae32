package waiters

import (
	"log/slog"
	"sync"
	"time"
)

// ending is a result of scripts/lib/ending.lua.
type ending int64

const (
	released   ending = 0
	broken     ending = -1
	gone       ending = -2
	unrecorded ending = -4
)

const (
	// recordGrace is how long the record of a hold surely outlives its release.
	recordGrace = time.Minute
	// lossesLogged is the most lines a second, since one failover can lose every hold.
	lossesLogged = 20
)

// loss words how a hold was lost, of which nothing had been heard for some time. It is "" if its holder may have released it.
func (e ending) loss(unheard, ttl time.Duration) string {
	switch {
	case e == released:
		return ""
	case e == broken:
		return "it was broken"
	case unheard >= ttl:
		return "its ttl passed before a renewal reached Redis"
	case e == gone, e == unrecorded && unheard < recordGrace:
		return "it is gone from Redis, and was not released"
	}
	return ""
}

// lossLog logs the holds that renewals find lost.
type lossLog struct {
	log *slog.Logger

	mu     sync.Mutex
	second int64
	lines  int
}

func (l *lossLog) add(one *renewal, cause string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now().Unix(); now != l.second {
		l.second, l.lines = now, 0
	}
	if l.lines++; l.lines <= lossesLogged {
		l.log.Warn("a renewed hold was lost", "key", string(one.call.Key), "fence", one.id.fence, "db", one.id.db, "cause", cause)
	}
}

package commands

import (
	"math"
	"strconv"

	"github.com/atomgate/atomgate/internal/resp"
)

func decision(allowed bool) Outcome {
	if allowed {
		return Allowed
	}
	return Denied
}

func readSpin(w *resp.Writer, granted resp.Raw, nth int) Outcome {
	allowed := int64(nth) < granted.Int()
	w.Bool(allowed)
	return decision(allowed)
}

func readSpinTake(w *resp.Writer, reply resp.Raw, nth int) Outcome {
	_, fields := reply.Open()
	return readSpin(w, fields.Next(), nth)
}

// standing is one quota as a take's reply describes it.
type standing struct{ limit, remaining, retry, reset int64 }

// wait orders denials: a cost that can never fit waits longest.
func (s standing) wait() int64 {
	if s.retry < 0 {
		return math.MaxInt64
	}
	return s.retry
}

// readTake gives the nth of the calls that one step of quota_take.lua served the reply it would have got alone.
func readTake(w *resp.Writer, reply resp.Raw, nth, cost int64, peek bool) Outcome {
	n, fields := reply.Open()
	granted := fields.Next().Int()
	allowed := nth < granted
	spent := min(nth+1, granted) * cost
	if peek {
		allowed = granted > 0
		spent = 0
	}
	var shown standing
	for i := range (n - 1) / 3 {
		limit := fields.Next().Int()
		// Other code may have stored any integer; a float cannot overflow, and is exact where it matters.
		stored, _ := strconv.ParseFloat(string(fields.Next().Text()), 64)
		used := int64(max(min(stored, 2*maxExact), -2*maxExact)) + spent
		s := standing{limit: limit, remaining: max(min(limit-used, limit), 0), reset: max(fields.Next().Int(), 0)}
		if !allowed && cost > limit {
			s.retry = -1
		} else if !allowed && used+cost > limit {
			s.retry = s.reset + 1 // A key is still alive when its PTTL is 0.
		}
		tighter := (allowed && s.remaining < shown.remaining) || (!allowed && s.wait() > shown.wait())
		if i == 0 || tighter {
			shown = s
		}
	}
	w.Array(5)
	w.Bool(allowed)
	w.Int(shown.limit)
	w.Int(shown.remaining)
	w.Int(shown.retry)
	w.Int(shown.reset)
	return decision(allowed)
}

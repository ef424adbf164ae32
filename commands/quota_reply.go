package commands

import (
	"bytes"
	"math"
	"slices"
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
	return verdict{allowed: int64(nth) < granted.Int()}.writeSpin(w)
}

// quotaStatus is one quota as a take's reply describes it.
type quotaStatus struct {
	name                           []byte
	limit, remaining, retry, reset int64
	// denies is set if the take does not fit, which for a shadow denies nothing.
	denies, shadow bool
}

// wait orders denials: a cost that can never fit waits longest.
func (s *quotaStatus) wait() int64 {
	if s.retry < 0 {
		return math.MaxInt64
	}
	return s.retry
}

func (s *quotaStatus) write(w *resp.Writer, allowed bool, age int64) {
	w.Bool(allowed)
	w.Int(s.limit)
	w.Int(s.remaining)
	w.Int(countDown(s.retry, age, 1)) // A wait of 0 would say that it is allowed.
	w.Int(countDown(s.reset, age, 0))
}

// countDown leaves 0 and -1 as they are, since they are not times.
func countDown(millis, age, least int64) int64 { return max(millis-age, min(millis, least)) }

// verdict is what a take came to.
type verdict struct {
	allowed bool
	rows    []quotaStatus
	// age is the ms since Redis gave it.
	age int64
}

// shown is the row that the reply describes.
func (v verdict) shown() *quotaStatus {
	shown := &v.rows[0]
	for i := range v.rows {
		s := &v.rows[i]
		if (v.allowed && s.remaining < shown.remaining) || (!v.allowed && s.wait() > shown.wait()) {
			shown = s
		}
	}
	return shown
}

// writeSpin gives the reply of TRYSPIN.
func (v verdict) writeSpin(w *resp.Writer) Outcome {
	w.Bool(v.allowed)
	return decision(v.allowed)
}

// write gives the reply of QUOTA.TAKE. It needs a row, and may overwrite them.
func (v verdict) write(w *resp.Writer, detail bool) Outcome {
	isShadow := func(s quotaStatus) bool { return s.shadow }
	if slices.ContainsFunc(v.rows, func(s quotaStatus) bool { return !s.shadow }) {
		v.rows = slices.DeleteFunc(v.rows, isShadow)
	}
	if !detail {
		w.Array(5)
		v.shown().write(w, v.allowed, v.age)
		return decision(v.allowed)
	}
	w.Array(6)
	v.shown().write(w, v.allowed, v.age)
	rows := slices.DeleteFunc(v.rows, func(s quotaStatus) bool { return s.name == nil })
	w.Array(len(rows))
	for i := range rows {
		s := &rows[i]
		w.Array(6)
		w.Bulk(s.name)
		s.write(w, s.shadow || !s.denies, v.age)
	}
	return decision(v.allowed)
}

// parseUsed reads a count. Other code may have stored any integer; a float cannot overflow, and is exact where it matters.
func parseUsed(text []byte) int64 {
	stored, _ := strconv.ParseFloat(string(text), 64)
	return int64(max(min(stored, 2*maxExact), -2*maxExact))
}

// plainVerdict gives the nth of the calls that one step of quota_take.lua served what it would have got alone.
func plainVerdict(rows []quotaStatus, reply resp.Raw, nth, cost int64, peek bool) verdict {
	n, fields := reply.Open()
	granted := fields.Next().Int()
	allowed := nth < granted
	spent := min(nth+1, granted) * cost
	if peek {
		allowed = granted > 0
		spent = 0
	}
	for range max((n-1)/3, 1) {
		limit := fields.Next().Int()
		used := parseUsed(fields.Next().Text()) + spent
		s := quotaStatus{limit: limit, remaining: max(min(limit-used, limit), 0), reset: max(fields.Next().Int(), 0)}
		if !allowed && cost > limit {
			s.retry = -1
		} else if !allowed && used+cost > limit {
			s.retry = s.reset + 1 // A key is still alive when its PTTL is 0.
		}
		s.denies = s.retry != 0
		rows = append(rows, s)
	}
	return verdict{allowed: allowed, rows: rows}
}

// reportReader reads the reports of lib/quota/take.lua.
type reportReader struct {
	table       *Table
	decisionLog *decisionLog
	cost        int64
	// limit is shown if every quota was a shadow that had to be skipped.
	limit        int64
	peek, detail bool
}

// verdict reads a report, and counts its decisions.
func (r reportReader) verdict(rows []quotaStatus, report []byte) verdict {
	next := func() (word []byte) {
		word, report, _ = bytes.Cut(report, []byte{' '})
		return word
	}
	taken := string(next()) == "taken"
	next() // The cost, which a settle may have changed since.
	v := verdict{allowed: true, rows: rows}
	for label, outcome := next(), next(); len(outcome) > 0; label, outcome = next(), next() {
		var s quotaStatus
		label, s.shadow = bytes.CutPrefix(label, []byte{'~'})
		s.name, _, _ = bytes.Cut(label, []byte{'@'})
		s.limit, _ = resp.ParseInt(next())
		s.remaining = s.limit - parseUsed(next())
		s.reset, _ = resp.ParseInt(next())
		if taken {
			s.remaining = max(s.remaining-r.cost, 0)
			s.denies = string(outcome) == "-"
		} else {
			s.retry, _ = resp.ParseInt(outcome)
			s.denies = s.retry != 0
		}
		if s.shadow {
			s.retry = 0
		}
		v.allowed = v.allowed && (s.shadow || !s.denies)
		v.rows = append(v.rows, s)
	}
	if !r.peek {
		for _, s := range v.rows {
			r.decisionLog.count(r.label(s.name), v, s)
		}
	}
	r.decisionLog.keep(v)
	return v
}

// label never makes a metric's label of what was read from Redis.
func (r reportReader) label(name []byte) string {
	if q := r.table.knownQuota(name); q != nil {
		return q.name
	}
	return undeclaredLabel
}

func (r reportReader) readTake(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	var room [4]quotaStatus
	v := r.verdict(room[:0], reply.Text())
	if len(v.rows) == 0 {
		v.rows = append(v.rows, quotaStatus{limit: r.limit, remaining: r.limit})
	}
	return v.write(w, r.detail)
}

func (r reportReader) readSpin(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	var room [4]quotaStatus
	return r.verdict(room[:0], reply.Text()).writeSpin(w)
}

// readPlainSpin reads a spin that went to quota_take.lua.
func (t *decisionLog) readPlainSpin(w *resp.Writer, reply resp.Raw, nth int) Outcome {
	var room [1]quotaStatus
	v := plainVerdict(room[:0], reply, int64(nth), 1, false)
	t.keep(v)
	return v.writeSpin(w)
}

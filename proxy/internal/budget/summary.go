package budget

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
)

// text is what is kept of a client's Lua.
type text struct {
	firstLine string
	hidesKeys bool
}

// Described reports whether Describe has been called.
func (s *Script) Described() bool { return s.text.Load() != nil }

// Describe notes a script's text.
func (s *Script) Describe(lua []byte, hidesKeys bool) {
	line, _, _ := bytes.Cut(bytes.TrimSpace(lua), []byte("\n"))
	s.text.Store(&text{errs.Printable(bytes.TrimSpace(line)), hidesKeys})
}

// HidesKeys reports whether the script is known to use keys that it does not declare.
func (s *Script) HidesKeys() bool {
	known := s.text.Load()
	return known != nil && known.hidesKeys
}

// Summary is one script's figures.
type Summary struct {
	Name               string
	Origin             Origin
	Owner, FirstLine   string
	Calls, Overruns    int64
	Mean, Worst, Limit time.Duration
	// State is "ok", or "quarantined" while that holds for any user.
	State string
	// Latest is nil without overruns. It stays with this sidecar.
	Latest *Overrun `json:"-"`
}

// Summaries lists the scripts that have run, the worst first.
func (b *Budget) Summaries() []Summary {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []Summary
	for _, scripts := range []map[string]*Script{b.own, b.clients} {
		for _, s := range scripts {
			if calls := s.calls.Load(); calls > 0 {
				all = append(all, Summary{
					Name: s.Name, Origin: s.Origin, Owner: s.answerable(), Latest: s.latest.Load(), FirstLine: cmp.Or(s.text.Load(), &text{}).firstLine,
					Calls: calls, Overruns: s.overruns.Load(), State: b.state(s),
					Mean: time.Duration(s.total.Load() / calls), Worst: time.Duration(s.worst.Load()), Limit: b.Limit(s),
				})
			}
		}
	}
	return Merge(all)
}

// answerable is who last overran with a client's script, or else who first sent it.
func (s *Script) answerable() string {
	if latest := s.latest.Load(); latest != nil && s.Origin == Client {
		return latest.Who
	}
	return s.Owner
}

// Merge joins the summaries of each script, and puts the worst first.
func Merge(all []Summary) (merged []Summary) {
	places := map[string]int{}
	for _, s := range all {
		at, known := places[s.Name]
		if !known {
			places[s.Name] = len(merged)
			merged = append(merged, s)
			continue
		}
		sum := &merged[at]
		if s.Overruns > sum.Overruns {
			sum.Owner = s.Owner
		}
		share := float64(s.Calls) / float64(max(sum.Calls+s.Calls, 1))
		sum.Mean += time.Duration(float64(s.Mean-sum.Mean) * share)
		sum.Calls += s.Calls
		sum.Overruns += s.Overruns
		sum.Worst = max(sum.Worst, s.Worst)
		sum.FirstLine = cmp.Or(sum.FirstLine, s.FirstLine)
		if s.State != "ok" {
			sum.State = s.State
		}
	}
	slices.SortFunc(merged, func(a, b Summary) int { return cmp.Or(cmp.Compare(b.Worst, a.Worst), cmp.Compare(a.Name, b.Name)) })
	return merged
}

func (b *Budget) state(s *Script) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.byUser {
		if b.quarantines(s) && time.Now().Before(r.until) {
			return "quarantined"
		}
	}
	return "ok"
}

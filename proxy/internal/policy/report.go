package policy

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"log/slog"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
)

// maxFindings bounds the report. Past it, new findings are counted under their rule and command alone.
const maxFindings = 1000

// Kind is what makes two violations the same finding.
type Kind struct{ Rule, Command, Shape, Who string }

// Finding is one line of the report. Fix is worded for the first key that was seen.
type Finding struct {
	Kind
	Count int64
	Fix   string
}

// Report gathers violations. It outlives reloads.
type Report struct {
	log        *slog.Logger
	violations *prometheus.CounterVec
	locks      handLocks

	mu       sync.Mutex
	findings map[Kind]*Finding
}

// NewReport returns an empty report, which also counts in violations and logs each new finding.
func NewReport(log *slog.Logger, violations *prometheus.CounterVec) *Report {
	return &Report{log: log, violations: violations, locks: handLocks{seed: maphash.MakeSeed()}, findings: map[Kind]*Finding{}}
}

// Warn records a finding of a rule that has no setting.
func (r *Report) Warn(name string, u *Use, key []byte, fix string) {
	r.add(rule{name, config.Warn}, u, key, fix)
}

func (r *Report) add(broken rule, u *Use, key []byte, fix string) {
	r.violations.WithLabelValues(broken.name, string(broken.mode)).Inc()
	kind := Kind{broken.name, u.Command, shapeOf(key), u.Who}
	r.mu.Lock()
	if r.findings[kind] == nil && len(r.findings) >= maxFindings {
		kind.Shape, kind.Who = "(more)", ""
	}
	finding := r.findings[kind]
	isNew := finding == nil
	if isNew {
		finding = &Finding{Kind: kind, Fix: fix}
		r.findings[kind] = finding
	}
	finding.Count++
	r.mu.Unlock()
	if isNew {
		r.log.Warn("new policy finding", "rule", kind.Rule, "action", broken.mode, "command", kind.Command, "keys", kind.Shape, "who", kind.Who, "fix", fix)
	}
}

// Findings lists the findings, most frequent first.
func (r *Report) Findings() []Finding {
	r.mu.Lock()
	all := make([]Finding, 0, len(r.findings))
	for _, finding := range r.findings {
		all = append(all, *finding)
	}
	r.mu.Unlock()
	slices.SortFunc(all, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Command, b.Command),
			cmp.Compare(a.Shape, b.Shape), cmp.Compare(a.Who, b.Who))
	})
	return all
}

// shapeOf hides what varies in a key: its hash tag, or else all after its first colon, and every part with a digit.
func shapeOf(key []byte) string {
	if key == nil {
		return ""
	}
	key = key[:min(len(key), 256)]
	if tag := keyslot.Tag(key); len(tag) < len(key) {
		open := bytes.IndexByte(key, '{') + 1
		key = slices.Concat(key[:open], []byte("*"), key[open+len(tag):])
	} else if prefix, _, ok := bytes.Cut(key, []byte(":")); ok {
		key = slices.Concat(prefix, []byte(":*"))
	}
	parts := bytes.Split(key, []byte(":"))
	for i, part := range parts {
		if digit := bytes.IndexAny(part, "0123456789"); digit >= 0 && len(parts) == 1 {
			parts[i] = slices.Concat(part[:digit], []byte("*"))
		} else if digit >= 0 && i > 0 {
			parts[i] = []byte("*")
		}
	}
	return errs.Printable(bytes.Join(parts, []byte(":")))
}

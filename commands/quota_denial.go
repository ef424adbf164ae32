package commands

import (
	"bytes"
	"time"

	"github.com/atomgate/atomgate/internal/resp"
)

// About what a Denial holds beyond its texts: in all, and for each key, row and value.
const (
	denialOverhead = 600
	partOverhead   = 64
)

// keeping is what a take notes of its denial under cache_denials.
type keeping struct {
	// longest is 0 for a take whose denial is not kept.
	longest      time.Duration
	spin, detail bool
	// rows are those of the enforcing quotas, once the take has been denied.
	rows []quotaStatus
}

// allowKeeping marks a take whose denial may be given again, and reports whether it is one.
func (p quotaPlanner) allowKeeping(plan *Plan, r *quotaRequest, spin bool) bool {
	if r.first.cacheDenials == 0 || r.id != nil || r.wait > 0 || !p.command.Takes {
		return false
	}
	plan.startTally()
	plan.decisionLog.keeping = keeping{longest: r.first.cacheDenials, spin: spin, detail: r.detail}
	return true
}

// keep notes a verdict of Redis's. A Fallback does not come this way.
func (t *decisionLog) keep(v verdict) {
	if t == nil || t.longest == 0 || v.allowed {
		return
	}
	for _, s := range v.rows {
		if !s.shadow {
			s.name = bytes.Clone(s.name)
			t.rows = append(t.rows, s)
		}
	}
}

// Denial is a take that Redis has denied, with all that is needed to admit, answer and count it again.
// It never changes, and shares no bytes with its request.
type Denial struct {
	// Lasts is how long it holds, from any moment before its call was sent.
	Lasts time.Duration
	// Size is about the bytes that it holds.
	Size int

	keys    [][]byte
	quota   string
	subject []byte
	log     *decisionLog
}

// Denial returns the denial that Reply has written, or nil if there is none to keep.
func (p *Plan) Denial() *Denial {
	log := p.decisionLog
	if log == nil || log.rows == nil {
		return nil
	}
	d := &Denial{Lasts: log.longest, Size: denialOverhead, quota: p.Quota, log: log}
	if wait := (verdict{rows: log.rows}).shown().retry; wait > 0 {
		// Redis counts whole milliseconds, so the last may be nearly over.
		d.Lasts = time.Duration(min(wait-1, d.Lasts.Milliseconds())) * time.Millisecond
	}
	d.subject = d.own(p.subject)
	for _, key := range p.Keys {
		d.keys = append(d.keys, d.own(key))
	}
	for i := range log.by {
		log.by[i].value = d.own(log.by[i].value)
		d.Size += len(log.by[i].word)
	}
	for _, s := range log.rows {
		d.Size += partOverhead + len(s.name)
	}
	return d
}

func (d *Denial) own(text []byte) []byte {
	d.Size += partOverhead + len(text)
	return bytes.Clone(text)
}

// Repeat makes plan, which must be zero, that of the same take some time after its reply. It has no call.
func (d *Denial) Repeat(plan *Plan, age time.Duration) {
	plan.Keys = d.keys
	plan.Quota = d.quota
	plan.subject = d.subject
	plan.decisionLog = d.log
	plan.repeats = true
	plan.age = age
}

// writeAgain gives the reply of a kept denial. Its rows have no shadows, so it leaves them as they are.
func (k *keeping) writeAgain(w *resp.Writer, age time.Duration) Outcome {
	v := verdict{rows: k.rows, age: age.Milliseconds()}
	if k.spin {
		return v.writeSpin(w)
	}
	return v.write(w, k.detail)
}

// IsQuotaKey reports whether key is a quota's, or a companion of one.
func (t *Table) IsQuotaKey(key []byte) bool {
	k, _ := t.identify(key)
	return k.family == "quota" || k.family == spinsName
}

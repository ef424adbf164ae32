package commands

import "slices"

// Decision is one event for the metrics of a quota.
type Decision struct {
	Quota   string
	Outcome Outcome
}

// decisionLog gathers the decisions of a request that has more than its one Outcome. A Plan may be moved, so its reader holds this instead.
type decisionLog struct {
	decisions []Decision
	room      [4]Decision
	by        byValues
	keeping
}

// Decisions lists what the quotas decided, once Reply has run.
func (p *Plan) Decisions() []Decision {
	if p.decisionLog == nil {
		return nil
	}
	return p.decisionLog.decisions
}

func (p *Plan) startTally() {
	if p.decisionLog == nil {
		p.decisionLog = &decisionLog{}
		p.decisionLog.decisions = p.decisionLog.room[:0]
	}
}

func (t *decisionLog) add(quota string, outcome Outcome) {
	t.decisions = append(t.decisions, Decision{quota, outcome})
}

// count adds one quota's part in a take. A quota that had room in a take which another denied has decided nothing.
func (t *decisionLog) count(quota string, v verdict, s quotaStatus) {
	switch {
	case s.denies && s.shadow:
		t.add(quota, ShadowDenied)
	case s.denies:
		t.add(quota, Denied)
	case v.allowed:
		t.add(quota, Allowed)
	}
}

// noteTaker keeps whose take this is, for Taker.
func (p *Plan) noteTaker(r *quotaRequest) {
	p.subject = r.subject
	if r.by != nil {
		p.startTally()
		p.decisionLog.by = slices.Clone(r.by)
	}
}

// Taker says whose count the quota with this label went by in a take: the subject's, or that of a member under the word per.
func (t *Table) Taker(p *Plan, label string) (quota string, subject []byte, per string, member []byte) {
	if label == undeclaredLabel && p.InlineLimit != "" {
		return p.InlineLimit, p.subject, "", nil
	}
	if q := t.quotas[label]; q != nil && p.decisionLog != nil {
		if at, found := p.decisionLog.by.find(q.per); found {
			return label, p.subject, q.per, p.decisionLog.by[at].value
		}
	}
	return label, p.subject, "", nil
}

package commands

// Decision is one event for the metrics of a quota.
type Decision struct {
	Quota   string
	Outcome Outcome
}

// decisionLog gathers the decisions of a request that has more than its one Outcome. A Plan may be moved, so its reader holds this instead.
type decisionLog struct {
	decisions []Decision
	room      [4]Decision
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

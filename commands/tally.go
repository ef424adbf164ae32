package commands

// Decision is one event for the metrics of a quota.
type Decision struct {
	Quota   string
	Outcome Outcome
}

// tally gathers the decisions of a request that has more than its one Outcome. A Plan may be moved, so its reader holds this instead.
type tally struct {
	decisions []Decision
	room      [4]Decision
}

// Decisions lists what the quotas decided, once Reply has run.
func (p *Plan) Decisions() []Decision {
	if p.tally == nil {
		return nil
	}
	return p.tally.decisions
}

func (p *Plan) startTally() {
	if p.tally == nil {
		p.tally = &tally{}
		p.tally.decisions = p.tally.room[:0]
	}
}

func (t *tally) add(quota string, outcome Outcome) {
	t.decisions = append(t.decisions, Decision{quota, outcome})
}

// count adds one quota's part in a take. A quota that had room in a take which another denied has decided nothing.
func (t *tally) count(quota string, v verdict, s standing) {
	switch {
	case s.denies && s.shadow:
		t.add(quota, ShadowDenied)
	case s.denies:
		t.add(quota, Denied)
	case v.allowed:
		t.add(quota, Allowed)
	}
}

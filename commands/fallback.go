package commands

import (
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

// Fallback is the reply of a take that could not be checked, in place of UNAVAILABLE or UNCERTAIN.
type Fallback struct {
	// owner is the take's first name.
	owner  *quota
	joined []*quota
	plan   []byte
	detail bool
}

// unanswered also covers a script that declined to run by a clock that has jumped.
func unanswered(c *call.Call) bool {
	return c.Outcome != call.Answered || string(c.Reply.Word()) == "UNAVAILABLE"
}

// FallBack writes the reply of a plan that has a Fallback.
func (p *Plan) FallBack(w *resp.Writer) {
	f := p.Fallback
	v := verdict{allowed: f.owner.unavailable == UncheckedAllowed}
	for _, named := range append([]*quota{f.owner}, f.joined...) {
		for _, q := range named.counted() {
			v.rows = append(v.rows, quotaStatus{name: []byte(q.name), limit: q.limitFor(f.plan), reset: -1, denies: !v.allowed, shadow: q.shadow})
		}
	}
	v.write(w, f.detail)
	p.startTally()
	p.decisionLog.add(f.owner.name, f.owner.unavailable)
}

package commands

import (
	"bytes"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

// spinTerms is a planned TRYSPIN and the words after its player, but for a request id at their end.
// Spins nearly always repeat them, and reading them is most of the work.
type spinTerms struct {
	words  [][]byte
	withID bool
	plan   Plan
	// bytes holds the words and the call's arguments, so that they outlast the Planner's Reset.
	bytes []byte
}

func (t *spinTerms) keep(text []byte) []byte {
	t.bytes = append(t.bytes, text...)
	return t.bytes[len(t.bytes)-len(text):]
}

// repeatSpin plans a spin on the terms of the last one, and reports whether it could.
func (p quotaPlanner) repeatSpin(plan *Plan, player []byte) bool {
	last, words := &p.lastSpin, p.rest
	if last.withID && len(words) > 0 {
		words = words[:len(words)-1]
	}
	if last.plan.read == nil || !slices.EqualFunc(words, last.words, bytes.Equal) {
		return false
	}
	*plan = last.plan
	plan.subject = player
	if last.withID {
		p.rest = p.rest[len(words):]
		p.receiptKeys(player, p.word("ID"))
	} else {
		p.keys.Add(p.mainKey(p.table.spins.key, player))
	}
	p.args.Join(last.plan.Call.Args)
	p.script(&plan.Call, last.plan.Call.Script, last.plan.Call.Merge)
	return true
}

// keepSpin remembers a plan for repeatSpin, unless something in it goes stale or belongs to one call.
func (p quotaPlanner) keepSpin(plan *Plan, words [][]byte, r *quotaRequest, q *quota) {
	endsInID := r.id != nil && &r.id[0] == &words[len(words)-1][0]
	if q.window.calendar != nil || plan.decisionLog != nil || (r.id != nil && !endsInID) {
		return
	}
	if endsInID {
		words = words[:len(words)-1]
	}
	last := &p.lastSpin
	last.bytes = last.bytes[:0]
	last.words = last.words[:0]
	for _, word := range words {
		last.words = append(last.words, last.keep(word))
	}
	last.withID = endsInID
	last.plan = *plan
	last.plan.Call.Args.Buf = last.keep(plan.Call.Args.Buf)
}

func planSpin(p quotaPlanner, plan *Plan) {
	player := p.id("player")
	if p.repeatSpin(plan, player) {
		return
	}
	words := p.rest
	r := quotaRequest{first: *p.table.spins, subject: player, cost: 1, given: noTerms}
	if p.nextIsNumeric() {
		r.given.limit = p.integer("limit", 0, maxExact)
		r.given.window = p.window("window", true)
	}
	p.quotaOptions(&r)
	quotas := p.admitTake(&r, plan)
	kept := p.allowKeeping(plan, &r, true)
	switch {
	case p.err != nil:
		return
	case !r.first.plain():
		p.chargeAny(plan, &r, quotas)
		plan.read = reportReader{table: p.table, decisionLog: plan.decisionLog, cost: 1}.readSpin
		return
	case kept: // The cheaper calls do not say when the window ends.
		p.chargePlain(plan, &r, quotas)
		plan.read = plan.decisionLog.readPlainSpin
		return
	case r.id != nil:
		p.spinOnce(plan, &r, quotas)
	default:
		p.spin(plan, &quotas[0], player)
	}
	plan.Quota = spinsName
	plan.NeedsRedis62 = true
	plan.read = readSpin
	p.keepSpin(plan, words, &r, &quotas[0])
}

// spin plans the call of quota_spin.lua.
func (p quotaPlanner) spin(plan *Plan, q *quota, player []byte) {
	key := p.mainKey(q.key, player)
	p.keys.Add(key)
	p.args.AddInt(q.limit)
	p.addWindow(q.window, key)
	p.script(&plan.Call, quotaSpin, call.Fold)
	if q.window.calendar == nil {
		plan.Call.Native = nativeSpin
	}
}

// spinOnce plans the call of quota_spin_id.lua.
func (p quotaPlanner) spinOnce(plan *Plan, r *quotaRequest, quotas []quota) {
	q := &quotas[0]
	key := p.receiptKeys(r.subject, r.id)
	p.args.AddInt(q.limit)
	p.addWindow(q.window, key)
	hash := fingerprint(r.meaning(quotas))
	p.text = append(append(p.text[:0], hash[:]...), " taken 1 "+spinsName+" "...)
	p.args.Add(p.text)
	p.args.AddInt(r.keptFor(p.table.receiptTTL))
	p.script(&plan.Call, quotaSpinID, call.Share)
}

// receiptKeys adds the keys of quota_spin_id.lua, and returns the first.
func (p quotaPlanner) receiptKeys(player, id []byte) []byte {
	key := p.mainKey(p.table.spins.key, player)
	p.keys.Add(key)
	p.keys.Add(p.companion(key, markKind, nil))
	p.keys.Add(p.companion(key, receiptKind, id))
	return key
}

func planTake(p quotaPlanner, plan *Plan) {
	r := p.quotaRequest()
	p.quotaOptions(&r)
	quotas := p.admitTake(&r, plan)
	if p.err != nil {
		return
	}
	if r.first.unavailable != Done {
		plan.Fallback = &Fallback{p.table.quotas[r.first.name], r.joined, r.plan, r.detail}
	}
	p.allowKeeping(plan, &r, false)
	cost, peek := r.cost, !p.command.Writes
	// A replay of quota_take.lua does not say which row is which quota's, as DETAIL needs.
	plain := r.first.plain() && !r.detail && !slices.ContainsFunc(r.joined, func(q *quota) bool { return !q.plain() })
	switch {
	case r.wait > 0:
		p.reserve(plan, &r, quotas)
		return
	case !plain:
		p.chargeAny(plan, &r, quotas)
		plan.read = p.readerOf(plan, &r).readTake
		return
	}
	p.chargePlain(plan, &r, quotas)
	var labels []string
	if peek || len(quotas) > 1 {
		plan.Quota = ""
	}
	if !peek && len(quotas) > 1 {
		plan.startTally()
		for i := range quotas {
			labels = append(labels, quotas[i].label())
		}
	}
	decisionLog := plan.decisionLog
	plan.read = func(w *resp.Writer, reply resp.Raw, nth int) Outcome {
		var room [4]quotaStatus
		verdict := plainVerdict(room[:0], reply, int64(nth), cost, peek)
		for i, label := range labels[:min(len(labels), len(verdict.rows))] {
			decisionLog.count(label, verdict, verdict.rows[i])
		}
		decisionLog.keep(verdict)
		return verdict.write(w, false)
	}
}

func (p quotaPlanner) readerOf(plan *Plan, r *quotaRequest) reportReader {
	reader := reportReader{table: p.table, decisionLog: plan.decisionLog, cost: r.cost, peek: !p.command.Writes, detail: r.detail}
	if first := p.table.quotas[r.first.name]; first != nil {
		reader.limit = first.counted()[0].limitFor(r.plan)
	}
	return reader
}

// admitTake returns the quotas that a take is to charge.
func (p quotaPlanner) admitTake(r *quotaRequest, plan *Plan) []quota {
	p.checkKeep(r)
	plan.noteTaker(r)
	quotas := p.reach(r)
	p.applyTerms(r, quotas, plan)
	p.applyAnchor(r, quotas)
	listed := r.plan == nil
	for i := range quotas {
		q := &quotas[i]
		listed = listed || q.lists(r.plan)
		if !q.shadow && !r.by.reaches(q) {
			p.fail(needsValue(q.name, q.per))
		}
	}
	if !listed && p.command.Writes {
		plan.startTally()
		plan.decisionLog.add(r.first.label(), UnknownPlan)
	}
	return r.by.reached(quotas)
}

func (p quotaPlanner) addMode() {
	if p.command.Writes {
		p.args.AddString("take")
	} else {
		p.args.AddString("peek")
	}
}

// chargePlain plans the call of quota_take.lua.
func (p quotaPlanner) chargePlain(plan *Plan, r *quotaRequest, quotas []quota) {
	c, owner := p.countsOf(r, quotas)
	for _, key := range c.mains {
		p.keys.Add(key)
	}
	var meaning []byte
	if r.id != nil {
		for _, key := range c.mains {
			p.keys.Add(p.companion(key, markKind, nil))
		}
		meaning = r.meaning(quotas)
	}
	p.args.AddInt(r.cost)
	p.addMode()
	merge := p.receiptKept(owner, r.id, meaning, r.keptFor(p.table.receiptTTL))
	for i := range quotas {
		p.args.AddString(quotas[i].name)
		p.args.AddInt(quotas[i].limit)
		p.addWindow(quotas[i].window, owner)
	}
	p.script(&plan.Call, quotaTake, merge)
	plan.Quota = r.first.label()
	byCalendar := slices.ContainsFunc(quotas, func(q quota) bool { return q.window.calendar != nil })
	plan.NeedsRedis62 = p.command.Writes && (r.id != nil || byCalendar)
}

// chargeAny plans the call of quota_take_any.lua.
func (p quotaPlanner) chargeAny(plan *Plan, r *quotaRequest, quotas []quota) {
	c, owner := p.countsOf(r, quotas)
	p.addCountKeys(c)
	p.args.AddInt(r.cost)
	p.addMode()
	p.addHashes(r.by)
	var meaning []byte
	if r.id != nil {
		meaning = r.meaning(quotas)
	}
	p.receiptKept(owner, r.id, meaning, r.keptFor(p.table.receiptTTL))
	beforeTerms := len(p.args.Buf)
	p.addTerms(c, mayOpen)
	plan.Call.TailSize = len(p.args.Buf) - beforeTerms
	p.script(&plan.Call, quotaTakeAny, call.Share)
	plan.NeedsRedis62 = p.command.Writes
	plan.startTally()
}

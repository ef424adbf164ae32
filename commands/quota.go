package commands

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
	"github.com/atomgate/atomgate/scripts"
)

const (
	spinsName = "spins"
	// maxJoined bounds the quotas of one take.
	maxJoined = 16
	// undeclaredLabel stands in metrics for every quota name that a caller made up.
	undeclaredLabel = "(undeclared)"
)

var (
	quotaSpin   = scripts.Builtin("quota_spin")
	quotaTake   = scripts.Builtin("quota_take")
	quotaRefund = scripts.Builtin("quota_refund")
	quotaReset  = scripts.Builtin("quota_reset")
)

var takeArgs = []Arg{
	text("name"), text("subject"), option("COST", integer("n")), option("LIMIT", integer("n")),
	option("WINDOW", text("window")), option("TZ", text("zone")), option("AND", text("name")).repeated(),
}

var quotaCommands = []Command{
	{
		Name: "TRYSPIN", Group: "quota", Writes: true, plan: planSpin,
		Summary: "Takes one unit of the quota spins: 1 if allowed, 0 if denied.",
		Args:    []Arg{text("player"), block("terms", integer("limit"), text("window")).optional(), requestID},
	},
	{
		Name: "QUOTA.TAKE", Group: "quota", Writes: true, plan: planTake,
		Summary: "Charges one or more quotas of a subject, all or none.",
		Args:    slices.Concat(takeArgs, []Arg{requestID}),
	},
	{
		Name: "QUOTA.PEEK", Group: "quota", plan: planTake,
		Summary: "Says whether a take would be allowed, and changes nothing.",
		Args:    takeArgs,
	},
	{
		Name: "QUOTA.REFUND", Group: "quota", Writes: true, plan: planRefund,
		Summary: "Gives back the units of one take, once.",
		Args:    []Arg{text("name"), text("subject"), text("request-id")},
	},
	{
		Name: "QUOTA.RESET", Group: "quota", Writes: true, plan: planQuotaReset,
		Summary: "Ends a subject's running window.",
		Args:    []Arg{text("name"), text("subject")},
	},
}

type quota struct {
	name     string
	key      template
	limit    int64
	window   window
	declared bool
}

// terms are what a caller said about a quota; limit is -1 if it was not given.
type terms struct {
	limit  int64
	window config.Window
	zone   string
}

var noTerms = terms{limit: -1}

func (t *Table) declareQuotas(declared map[string]config.Quota) error {
	t.quotas = map[string]*quota{}
	t.quotaNames = slices.Sorted(maps.Keys(declared))
	for name, cfg := range declared {
		w, err := t.newWindow(cfg.Window, cfg.Timezone)
		if err != nil {
			return fmt.Errorf("quotas.%s.timezone %w", name, err)
		}
		t.quotas[name] = &quota{name, t.quotaKey(name), int64(*cfg.Limit), w, true}
	}
	t.spins = cmp.Or(t.quotas[spinsName], &quota{spinsName, t.layout.spins, 5, window{millis: units.Day.Milliseconds()}, false})
	return nil
}

func (t *Table) quotaKey(name string) template {
	if name == spinsName {
		return t.layout.spins
	}
	return t.layout.quota.named(name)
}

func isQuotaName(name []byte) bool {
	for _, b := range name {
		letter := ('a' <= b && b <= 'z') || ('A' <= b && b <= 'Z')
		digit := '0' <= b && b <= '9'
		mark := b == '_' || b == '.' || b == '-'
		if !letter && !digit && !mark {
			return false
		}
	}
	return true
}

// quota reads a quota's name. An undeclared one other than spins has a limit of -1.
func (p *Planner) quota(argName string) quota {
	name := p.word(argName)
	if q := p.table.quotas[string(name)]; q != nil {
		return *q
	}
	if string(name) == spinsName {
		return *p.table.spins
	}
	if p.err == nil && !isQuotaName(name) {
		p.reject(argName, name, "must hold only letters, digits, '_', '.' and '-'")
	}
	return quota{name: string(name), key: p.table.quotaKey(string(name)), limit: -1}
}

// apply gives q the caller's terms, or checks them against its declaration.
func (p *Planner) apply(q *quota, given terms, plan *Plan) {
	plan.Quota = q.name
	if given == noTerms && q.limit >= 0 {
		return
	}
	complete := given.limit >= 0 && given.window != config.Window{}
	if !q.declared && !complete {
		p.fail(errs.Bad("quota " + errs.Quote(q.name) + " is not declared in the config, so it needs both LIMIT and WINDOW"))
		return
	}
	asked := *q
	if given.limit >= 0 {
		asked.limit = given.limit
	}
	if c := q.window.calendar; c != nil {
		given.window = cmp.Or(given.window, config.Window{Unit: c.Unit})
		if given.window.Unit != "" {
			given.zone = cmp.Or(given.zone, c.Zone.String())
		}
	}
	if given.zone != "" && given.window.Unit == "" {
		p.fail(errs.Bad("TZ needs a calendar window: minute, hour, day, week or month"))
	} else if given.window != (config.Window{}) {
		var err error
		if asked.window, err = p.table.newWindow(given.window, given.zone); err != nil {
			p.reject("TZ", []byte(given.zone), err.Error())
		}
	}
	switch {
	case !q.declared:
		*q = asked
		plan.InlineLimit = q.name
		if q.name != spinsName {
			plan.Quota = undeclaredLabel
		}
	case asked != *q:
		p.fail(errs.Policy("declared_quota", fmt.Sprintf("quota '%s' is declared as %d per %s", q.name, q.limit, q.window),
			"leave out the limit, window and zone"))
	}
}

// spinTerms is a planned TRYSPIN and the words after its player. The spins of a
// pipeline nearly always repeat them, and reading them is most of the work.
type spinTerms struct {
	words [][]byte
	plan  Plan
}

func planSpin(p *Planner, plan *Plan) {
	player := p.id("player")
	last, words := &p.lastSpin, p.rest
	if last.plan.read != nil && slices.EqualFunc(words, last.words, bytes.Equal) {
		*plan = last.plan
		p.keys.Add(p.mainKey(p.table.spins.key, player))
		plan.Call.Keys = p.take(&p.keys)
		return
	}
	given := noTerms
	if p.more() && !p.nextIs("ID") {
		given.limit = p.integer("limit", 0, maxExact)
		given.window = p.window("window", true)
	}
	id := p.onlyRequestID()
	q := *p.table.spins
	p.apply(&q, given, plan)
	if id != nil {
		p.charge(plan, []quota{q}, player, 1, id)
		plan.read = readSpinTake
		return
	}
	key := p.mainKey(q.key, player)
	p.keys.Add(key)
	p.args.AddInt(q.limit)
	p.addWindow(q.window, key)
	p.script(&plan.Call, quotaSpin, call.Fold)
	plan.read = readSpin
	plan.NeedsRedis62 = true
	if p.err == nil && q.window.calendar == nil { // Calendar boundaries go stale.
		last.words, last.plan = words, *plan
	}
}

func planTake(p *Planner, plan *Plan) {
	quotas := append(make([]quota, 0, 4), p.quota("name"))
	subject := p.id("subject")
	cost := int64(1)
	given := noTerms
	var id []byte
	for option := p.option(); option != ""; option = p.option() {
		switch option {
		case "COST":
			cost = p.integer(option, 1, maxExact)
		case "LIMIT":
			given.limit = p.integer(option, 0, maxExact)
		case "WINDOW":
			given.window = p.window(option, false)
		case "TZ":
			given.zone = string(p.word(option))
		case "ID":
			id = p.word(option)
		case "AND":
			quotas = append(quotas, p.joined(quotas))
		}
	}
	p.apply(&quotas[0], given, plan)
	p.charge(plan, quotas, subject, cost, id)
	peek := !p.command.Writes
	if peek {
		plan.Quota = ""
	}
	plan.read = func(w *resp.Writer, reply resp.Raw, nth int) Outcome {
		return readTake(w, reply, int64(nth), cost, peek)
	}
}

// joined reads the quota after AND.
func (p *Planner) joined(earlier []quota) quota {
	q := p.quota("AND")
	switch {
	case !q.declared:
		p.reject("AND", []byte(q.name), "must be a quota that the config declares")
	case slices.ContainsFunc(earlier, func(e quota) bool { return e.name == q.name }):
		p.reject("AND", []byte(q.name), "names a quota twice")
	case len(earlier) == maxJoined:
		p.fail(errs.Bad(fmt.Sprintf("one take may join at most %d quotas", maxJoined)))
	}
	return q
}

// charge plans the call of quota_take.lua.
func (p *Planner) charge(plan *Plan, quotas []quota, subject []byte, cost int64, id []byte) {
	for i := range quotas {
		p.keys.Add(p.mainKey(quotas[i].key, subject))
	}
	keys := p.mainKeys[len(p.mainKeys)-len(quotas):]
	var meaning []byte
	if id != nil {
		for _, key := range keys {
			p.keys.Add(p.companion(key, markKind, nil))
		}
		meaning = takeMeaning(quotas, cost)
	}
	p.args.AddInt(cost)
	if p.command.Writes {
		p.args.AddString("take")
	} else {
		p.args.AddString("peek")
	}
	merge := p.receipt(keys[0], id, meaning)
	for i := range quotas {
		p.args.AddString(quotas[i].name)
		p.args.AddInt(quotas[i].limit)
		p.addWindow(quotas[i].window, keys[0])
	}
	p.script(&plan.Call, quotaTake, merge)
	byCalendar := slices.ContainsFunc(quotas, func(q quota) bool { return q.window.calendar != nil })
	plan.NeedsRedis62 = p.command.Writes && (id != nil || byCalendar)
}

// takeMeaning leaves out declared terms, which a reload may change between resends.
func takeMeaning(quotas []quota, cost int64) []byte {
	meaning := strconv.AppendInt(make([]byte, 0, 64), cost, 10)
	if first := &quotas[0]; !first.declared {
		meaning = append(strconv.AppendInt(append(meaning, '='), first.limit, 10), "/"+first.window.String()...)
	}
	var names []string
	for i := range quotas[1:] {
		names = append(names, quotas[i+1].name)
	}
	slices.Sort(names)
	for _, name := range names {
		meaning = append(append(meaning, '&'), name...)
	}
	return meaning
}

func planRefund(p *Planner, plan *Plan) {
	first := p.quota("name")
	subject := p.id("subject")
	main := p.mainKey(first.key, subject)
	p.keys.Add(p.companion(main, receiptKind, p.word("request-id")))
	add := func(name string, key []byte) {
		p.keys.Add(key)
		p.keys.Add(p.companion(key, markKind, nil))
		p.args.AddString(name)
	}
	add(first.name, main)
	// Only the receipt knows which quotas the take joined, and a script must declare its keys.
	for _, name := range p.table.quotaNames {
		key := p.key(p.table.quotas[name].key, subject)
		if name != first.name && keyslot.Of(key) == keyslot.Of(main) {
			add(name, key)
		}
	}
	p.script(&plan.Call, quotaRefund, call.Share)
	plan.read = readInt
}

func planQuotaReset(p *Planner, plan *Plan) {
	q := p.quota("name")
	key := p.mainKey(q.key, p.id("subject"))
	p.keys.Add(key)
	p.keys.Add(p.companion(key, markKind, nil))
	p.script(&plan.Call, quotaReset, call.Share)
}

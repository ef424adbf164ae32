package commands_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/atomgate/atomgate/internal/testredis"
)

const modelQuotas = `
quotas:
  fixed:   {limit: 10, window: 20h, plans: {pro: 20}, adjustable: true}
  member:  {limit: 10, window: 20h, plans: {pro: 20}, adjustable: true, per: member}
  sliding: {limit: 10, window: 20h, plans: {pro: 20}, adjustable: true, algorithm: sliding}
  bucket:  {limit: 10, window: 20h, plans: {pro: 20}, adjustable: true, algorithm: bucket}
`

var (
	planLimits = map[string]int64{"free": 10, "pro": 20}
	algorithms = map[string]func() count{
		"fixed":   func() count { return &fixedCount{} },
		"member":  func() count { return &fixedCount{} },
		"sliding": func() count { return &slidingCount{slots: map[time.Duration]int64{}} },
		"bucket":  func() count { return &bucketCount{} },
	}
	// pauses end on no boundary of a slot or a unit.
	pauses = []time.Duration{37*time.Minute + 7*time.Second, 3*time.Hour + 11*time.Second, 13*time.Hour + 13*time.Minute + 13*time.Second}
)

func draw[T comparable](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "pick") }

// account is one subject of one quota.
type account struct {
	t             *rapid.T
	do            doFunc
	name, subject string
}

func (a account) send(verb, rest string) testredis.Reply {
	if a.name == "member" {
		rest += " MEMBER m"
	}
	reply := a.do(words("QUOTA." + verb + " " + a.name + " " + a.subject + " " + rest)...)
	if a.t != nil {
		a.t.Log(verb, rest, "=>", reply)
	}
	return reply
}

func (a account) expect(want, verb, rest string) testredis.Reply {
	a.t.Helper()
	reply := a.send(verb, rest)
	if !reply.Matches(want) {
		a.t.Fatalf("%s %s: got %v, want %s", verb, rest, reply, want)
	}
	return reply
}

// modelTake is what the receipt of a take stands for.
type modelTake struct {
	share
	cost, bonus int64
	reply       string
	// settled is -1 until it is.
	settled int64
	// closed is set by a refund that finds nothing to give back.
	refunded, closed bool
}

// accountModel predicts every reply of an account.
type accountModel struct {
	account
	count    count
	now      time.Duration
	plan     string
	override int64
	balance  int64
	takes    map[string]*modelTake
	grants   map[string][2]int64
}

// limit brings the count up to date for a command that would go by the given limit without an override.
func (m *accountModel) limit(planned int64) int64 {
	limit := planned
	if m.override >= 0 {
		limit = m.override
	}
	m.count.at(m.now, limit)
	return limit
}

func (m *accountModel) spendable() int64 {
	if m.override == 0 {
		return 0
	}
	return m.balance
}

// charge takes units from the room that the limit leaves, then from the bonus, and then as a debt.
func (m *accountModel) charge(take *modelTake, limit, units int64) {
	bonus := max(min(units-max(limit-m.count.used(), 0), m.spendable()), 0)
	m.balance -= bonus
	take.bonus += bonus
	if units > bonus {
		m.count.charge(&take.share, units-bonus)
	}
}

func (m *accountModel) take(verb, id string) {
	cost := draw[int64](m.t, 1, 2, 3, 7, 25)
	rest := fmt.Sprint("PLAN ", m.plan, " COST ", cost)
	if id != "" {
		rest += " ID " + id
	}
	if earlier := m.takes[id]; earlier != nil {
		m.expect(earlier.replay(cost), verb, rest)
		return
	}
	limit := m.limit(planLimits[m.plan])
	remaining := func() int64 { return max(limit-m.count.used(), 0) + m.spendable() }
	allowed := cost <= remaining()
	take := &modelTake{cost: cost, settled: -1}
	if verb == "TAKE" && allowed {
		m.charge(take, limit, cost)
	}
	take.reply = m.expect(fmt.Sprintf("[%s %d %d ...]", oneIf(allowed), limit, remaining()), verb, rest).String()
	if allowed && id != "" {
		m.takes[id] = take
	}
}

func (t *modelTake) replay(cost int64) string {
	switch {
	case cost != t.cost:
		return "-ERR this ID was already used..."
	case t.refunded:
		return "-ERR this ID was refunded..."
	}
	return t.reply
}

func (m *accountModel) giveBack(take *modelTake, own float64, bonus int64) {
	if own > 0 {
		m.count.release(&take.share, own)
	}
	m.balance += bonus
	take.bonus -= bonus
}

func (m *accountModel) settle(id string) {
	cost := draw[int64](m.t, 0, 1, 4, 12)
	rest := fmt.Sprint(id, " ", cost, " PLAN ", m.plan)
	take := m.takes[id]
	switch {
	case take == nil || take.refunded || take.closed:
		m.expect("nil", "SETTLE", rest)
		return
	case take.settled >= 0 && take.settled != cost:
		m.expect("-ERR this take was already settled...", "SETTLE", rest)
		return
	}
	m.expect(itoa(cost-take.cost), "SETTLE", rest)
	if take.settled == cost {
		return
	}
	take.settled = cost
	limit := m.limit(planLimits[m.plan])
	if cost > take.cost {
		m.charge(take, limit, cost-take.cost)
		return
	}
	bonus := min(take.cost-cost, take.bonus)
	own := min(float64(take.cost-cost-bonus), take.own)
	m.giveBack(take, min(own, m.count.held(&take.share)), bonus)
	take.own -= own
}

func (m *accountModel) refund(id string) {
	var back int64
	if take := m.takes[id]; take != nil && !take.refunded {
		m.limit(0)
		held := m.count.held(&take.share)
		back = int64(math.Ceil(held)) + take.bonus
		take.refunded = back > 0
		take.closed = take.settled < 0
		m.giveBack(take, held, take.bonus)
	}
	m.expect(itoa(back), "REFUND", id)
}

func (m *accountModel) grant(id string) {
	units := draw[int64](m.t, 2, 5, -3)
	first, repeated := m.grants[id]
	if !repeated {
		m.balance = max(m.balance+units, 0)
		first = [2]int64{units, m.balance}
		m.grants[id] = first
	}
	want := itoa(first[1])
	if units != first[0] {
		want = "-ERR this ID was already used..."
	}
	m.expect(want, "GRANT", itoa(units)+" ID "+id)
}

func (m *accountModel) setOverride() {
	m.override = draw[int64](m.t, -1, -1, 0, 4, 30)
	m.expect("OK", "OVERRIDE", strings.Replace(itoa(m.override), "-1", "NONE", 1))
}

func (m *accountModel) step() {
	id := draw(m.t, "a", "b", "c", "d", "e", "f")
	switch draw(m.t, "take", "id", "id", "id", "id", "peek", "settle", "settle", "refund", "refund", "grant", "override", "plan", "reset") {
	case "take":
		m.take("TAKE", "")
	case "id":
		m.take("TAKE", id)
	case "peek":
		m.take("PEEK", "")
	case "settle":
		m.settle(id)
	case "refund":
		m.refund(id)
	case "grant":
		m.grant(id)
	case "override":
		m.setOverride()
	case "plan":
		m.plan = draw(m.t, "free", "pro")
	case "reset":
		m.expect("...", "RESET", "")
		m.count = algorithms[m.name]()
	}
	limit := m.limit(planLimits[m.plan])
	m.expect(fmt.Sprintf(`[[%q %d "..." %d %d ...]]`, m.name, limit, m.count.used(), m.balance), "INFO", "PLAN "+m.plan)
}

func newAccountModel(a account) *accountModel {
	return &accountModel{account: a, count: algorithms[a.name](), plan: "free", override: -1, takes: map[string]*modelTake{}, grants: map[string][2]int64{}}
}

func fixedKey(subject string) string { return "{" + subject + "}:quota:fixed" }

func TestModelOfQuotasAsTimePasses(t *testing.T) {
	t.Parallel()
	for name := range algorithms {
		t.Run(name, func(t *testing.T) {
			redis := newSteered(t, modelQuotas)
			began := redis.now
			rapid.Check(t, func(t *rapid.T) {
				redis.now = began
				m := newAccountModel(account{t, redis.do, name, freshID()})
				t.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) {
					if draw(t, 0, 0, 0, 0, 1) == 1 {
						redis.pass(draw(t, pauses...), fixedKey(m.subject))
					}
					redis.pass(time.Millisecond)
					m.now = redis.now.Sub(began)
					m.step()
				}})
			})
		})
	}
}

// TestModelMintsNoUnitInAnyOrder goes by the replies alone, over the wire: what callers hold and what they can still take is the limit and the grants.
func TestModelMintsNoUnitInAnyOrder(t *testing.T) {
	t.Parallel()
	c := startGate(t, stores["server"](t), modelQuotas).Dial(t)
	for name := range algorithms {
		t.Run(name, func(t *testing.T) {
			rapid.Check(t, func(t *rapid.T) {
				a := account{t, c.Do, name, freshID()}
				costs := map[string]int64{}
				granted := map[string]bool{}
				t.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) { a.trade(costs, granted) }})

				owed := planLimits["free"] + 3*int64(len(granted))
				for _, cost := range costs {
					owed -= cost
				}
				// A refund can leave both a debt and bonus units, so the debt is paid by a limit above it.
				const lent = 1000
				a.expect("OK", "OVERRIDE", itoa(planLimits["free"]+lent))
				a.expect("[0 ...]", "TAKE", "COST "+itoa(owed+lent+1))
				a.expect("[1 ...]", "TAKE", "COST "+itoa(owed+lent))
			})
		})
	}
}

// trade makes one call, and notes what each take then costs and which grants were made.
func (a account) trade(costs map[string]int64, granted map[string]bool) {
	id := draw(a.t, "a", "b", "c", "d", "e", "f")
	cost := draw[int64](a.t, 1, 3, 8)
	_, taken := costs[id]
	switch draw(a.t, "TAKE", "TAKE", "SETTLE", "REFUND", "GRANT") {
	case "TAKE":
		if a.send("TAKE", fmt.Sprint("COST ", cost, " ID ", id)).Matches("[1 ...]") && !taken {
			costs[id] = cost
		}
	case "SETTLE":
		if a.send("SETTLE", fmt.Sprint(id, " ", cost-1)).Kind == testredis.Integer {
			costs[id] = cost - 1
		}
	case "REFUND":
		a.expect(itoa(costs[id]), "REFUND", id)
		if taken {
			costs[id] = 0
		}
	case "GRANT":
		a.expect("...", "GRANT", "3 ID "+id)
		granted[id] = true
	}
}

// spanCheck has a subject take, resend and refund, and says whether the takes that stand ever passed the limit within one window.
type spanCheck struct {
	account
	redis *steered
	taken map[string]spanTake
}

type spanTake struct {
	at    time.Time
	units int64
}

func (s spanCheck) take(id string, cost int64) {
	_, resent := s.taken[id]
	if s.send("TAKE", fmt.Sprint("COST ", cost, " ID ", id)).Matches("[1 ...]") && !resent {
		s.taken[id] = spanTake{s.redis.now, cost}
	}
}

func (s spanCheck) exceeded() bool {
	var units int64
	for _, take := range s.taken {
		if s.redis.now.Sub(take.at) <= modelWindow {
			units += take.units
		}
	}
	return units > planLimits["free"]
}

func TestModelOfASlidingWindowsSpans(t *testing.T) {
	t.Parallel()
	redis := newSteered(t, modelQuotas)
	naive := spanCheck{account{nil, redis.do, "fixed", freshID()}, redis, map[string]spanTake{}}
	naive.take("opens", 1)
	redis.pass(19*time.Hour, fixedKey(naive.subject))
	naive.take("late", 9)
	redis.pass(2*time.Hour, fixedKey(naive.subject))
	naive.take("early", 10)
	if !naive.exceeded() {
		t.Fatal("a fixed window passed the check")
	}

	rapid.Check(t, func(t *rapid.T) {
		s := spanCheck{account{t, redis.do, "sliding", freshID()}, redis, map[string]spanTake{}}
		t.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) {
			redis.pass(draw(t, 0, time.Millisecond, time.Hour-time.Millisecond, time.Hour, 6*time.Hour, 19*time.Hour))
			id := itoa(rapid.Int64Range(0, 30).Draw(t, "id"))
			if draw(t, 0, 0, 0, 1) == 0 {
				s.take(id, draw[int64](t, 1, 3, 6, 10))
			} else if number(s.send("REFUND", id)) > 0 {
				s.taken[id] = spanTake{}
			}
			if s.exceeded() {
				t.Fatalf("one window holds %v", s.taken)
			}
		}})
	})
}

func TestTheWaitsOfSmoothQuotas(t *testing.T) {
	t.Parallel()
	redis := newSteered(t, modelQuotas)
	after := redis.after
	after(30*time.Minute, `
		QUOTA.TAKE sliding s COST 4 => [1 10 6 0 73800000]
		QUOTA.TAKE bucket s COST 10 => [1 10 0 0 72000000]
		QUOTA.TAKE bucket s COST 2 => [0 10 0 14400001 72000000]`)
	after(5*time.Hour, `
		QUOTA.TAKE sliding s COST 6 => [1 10 0 0 73800000]
		QUOTA.TAKE sliding s COST 4 => [0 10 0 55800001 73800000]
		QUOTA.TAKE sliding s COST 5 => [0 10 0 73800001 73800000]
		QUOTA.PEEK bucket s => [1 10 2 0 54000000]`)
	after(15*time.Hour+30*time.Minute-time.Millisecond, "QUOTA.PEEK sliding s => [0 10 0 2 18000001]")
	after(time.Millisecond, `
		QUOTA.PEEK sliding s => [1 10 4 0 18000000]
		QUOTA.PEEK bucket s => [1 10 10 0 0]`)
}

func TestABucketRefillsEvenlyAtAnyRate(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limit  int64
		window time.Duration
	}{{3000, 720 * time.Hour}, {40_000_000, time.Minute}, {7_000_000_000_000, 7 * time.Minute}} {
		redis := newSteered(t, fmt.Sprintf("quotas: {q: {limit: %d, window: %v, algorithm: bucket}}", c.limit, c.window))
		redis.do(words("QUOTA.TAKE q s COST " + itoa(c.limit))...)
		var refilled int64
		for range 70 {
			redis.pass(c.window / 70)
			room := number(redis.do(words("QUOTA.PEEK q s")...).Elems[2])
			testredis.Play(t, redis.do, fmt.Sprint("QUOTA.TAKE q s COST ", room, " => [1 ...]"))
			refilled += room
		}
		if off := math.Abs(float64(refilled)/float64(c.limit) - 1); off > 0.001 {
			t.Errorf("%d in %v: one window refilled %d", c.limit, c.window, refilled)
		}
	}
}

package commands_test

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/testredis"
)

// changingTerms is one config of the quota q, which the group g holds with or without a balance.
type changingTerms struct {
	kind          string
	limit         int64
	window, block time.Duration
	paid          bool
}

const (
	proLimit    = 1000
	lowestLimit = 4
	prepaid     = 1_000_000
)

func (c changingTerms) yaml() string {
	settings, parts := c.kind, "q"
	if c.block > 0 {
		settings += ", block: " + c.block.String()
	}
	if c.paid {
		parts += ", credits"
	}
	return fmt.Sprintf("quotas: {q: {limit: %d, window: %v, plans: {pro: %d}, adjustable: true, %s}, credits: {algorithm: balance}, g: {all: [%s]}}",
		c.limit, c.window, proLimit, settings, parts)
}

// use is what a customer has been told of one request.
type use struct {
	at time.Time
	// admitted is how much of its cost a take has let through.
	cost, admitted int64
	paid, closed   bool
}

// customer checks what one would notice from the replies alone, while the terms change.
type customer struct {
	t       *rapid.T
	redis   *steered
	tables  map[changingTerms]*commands.Table
	subject string

	terms    changingTerms
	plan     string
	override int64
	uses     []*use

	// These are of the whole run.
	highest, overdrawn int64
	shortest, longest  time.Duration
}

func (c *customer) send(verb string, rest ...any) testredis.Reply {
	command := fmt.Sprintln(append([]any{"QUOTA." + verb}, rest...)...)
	reply := c.redis.do(words(command)...)
	c.t.Log(command, "=>", reply)
	if reply.Err() != nil {
		c.t.Fatal(reply)
	}
	return reply
}

func (c *customer) reload() {
	c.terms.limit = draw[int64](c.t, 10, 40)
	c.terms.window = draw(c.t, 2*time.Hour, 20*time.Hour)
	c.terms.block = draw(c.t, 0, 0, 30*time.Hour)
	c.terms.paid = draw(c.t, true, false)
	c.t.Log(c.terms.yaml())
	if c.tables[c.terms] == nil {
		c.tables[c.terms] = compile(c.redis.t, c.terms.yaml())
	}
	c.redis.table = c.tables[c.terms]
	c.shortest = min(c.shortest, c.terms.window)
	c.longest = max(c.longest, c.terms.window)
}

func (c *customer) limit() int64 {
	switch {
	case c.override > 0:
		return c.override
	case c.plan == "pro":
		return proLimit
	}
	return c.terms.limit
}

func (c *customer) pass(d time.Duration) {
	key := "{" + c.subject + "}:quota:q"
	c.redis.pass(d, key, key+"#block", key+"#member:m#block")
}

func (c *customer) counts() string {
	key := "{" + c.subject + "}:quota:"
	return c.redis.redis.Do("MGET", key+"q", key+"q#bucket", key+"q#sliding", key+"q#member:m#fixed", key+"credits#balance").String()
}

// try returns 0 if the take was allowed.
func (c *customer) try(cost int64) (retry time.Duration) {
	before := c.counts()
	c.highest = max(c.highest, c.limit())
	reply := c.send("TAKE", "g", c.subject, "MEMBER m PLAN", c.plan, "COST", cost, "ID", len(c.uses))
	if reply.Matches("[1 ...]") {
		c.uses = append(c.uses, &use{at: c.redis.now, cost: cost, admitted: cost, paid: c.terms.paid})
	} else if after := c.counts(); after != before {
		c.t.Fatalf("a denied take changed %s to %s", before, after)
	}
	return time.Duration(number(reply.Elems[3])) * time.Millisecond
}

func (c *customer) longestWait() time.Duration {
	wait := c.longest
	switch c.terms.kind {
	case "algorithm: sliding":
		wait = c.terms.window + c.terms.window/20
	case "algorithm: bucket":
		wait += time.Duration(c.overdrawn) * c.longest / lowestLimit
	}
	return max(wait, c.terms.block) + 2*time.Millisecond
}

func (c *customer) take() {
	cost := draw(c.t, 1, 3, c.limit()/2, c.limit(), c.limit(), c.limit()+1)
	retry := c.try(cost)
	if (retry < 0) != (cost > c.limit()) || retry > c.longestWait() {
		c.t.Fatalf("a cost of %d under a limit of %d is to wait %v", cost, c.limit(), retry)
	}
	if retry > 0 && draw(c.t, true, false) {
		c.pass(retry)
		if again := c.try(cost); again != 0 {
			c.t.Fatalf("after a wait of %v it is to wait %v more", retry, again)
		}
	}
}

// correct settles, charges or refunds a request, which for a charge may be a new one.
func (c *customer) correct(verb string) {
	id := rapid.IntRange(max(len(c.uses)-3, 0), len(c.uses)).Draw(c.t, "id")
	if id == len(c.uses) {
		verb = "CHARGE"
		c.uses = append(c.uses, &use{paid: c.terms.paid})
	}
	u := c.uses[id]
	if u.closed {
		return
	}
	cost := draw(c.t, u.cost/2, u.cost, u.cost+2)
	switch verb {
	case "SETTLE":
		if got := number(c.send(verb, "g", c.subject, id, cost, "MEMBER m PLAN", c.plan)); got != cost-u.cost {
			c.t.Fatalf("from %d to %d is not %d", u.cost, cost, got)
		}
	case "CHARGE":
		c.send(verb, "g", c.subject, cost, "ID", id, "MEMBER m PLAN", c.plan)
	case "REFUND":
		cost = 0
		c.send(verb, "g", c.subject, id, "MEMBER m")
	}
	c.highest = max(c.highest, c.limit())
	c.overdrawn += max(cost-u.cost, 0)
	u.admitted = min(u.admitted, cost)
	u.cost = cost
	u.closed = true
}

func (c *customer) setOverride() {
	c.override = draw[int64](c.t, 0, 0, lowestLimit, 300)
	limit, member := "NONE", ""
	if c.override > 0 {
		limit = itoa(c.override)
	}
	if c.terms.kind == "per: member" {
		member = "MEMBER m"
	}
	c.send("OVERRIDE", "q", c.subject, limit, member)
}

// mostIn is what the highest limit and the shortest window let through in a span.
func (c *customer) mostIn(span time.Duration) int64 {
	// A fixed window's key also runs down in real time.
	windows := float64(span+time.Minute) / float64(c.shortest)
	switch c.terms.kind {
	case "algorithm: bucket":
		return int64(float64(c.highest) * (1 + windows))
	case "algorithm: sliding":
		return c.highest * (1 + int64(span/c.shortest))
	}
	return c.highest * (2 + int64(windows))
}

func (c *customer) check() {
	var admitted, paid int64
	for i := len(c.uses) - 1; i >= 0; i-- {
		u := c.uses[i]
		admitted += u.admitted
		if u.admitted > 0 && admitted > c.mostIn(c.redis.now.Sub(u.at)) {
			c.t.Fatalf("%d were let through in %v", admitted, c.redis.now.Sub(u.at))
		}
		if u.paid {
			paid += u.cost
		}
	}
	if got := c.redis.redis.Do("GET", "{"+c.subject+"}:quota:credits#balance").Text; got != itoa(prepaid-paid) {
		c.t.Fatalf("the balance is %s after %d of %d were used", got, paid, prepaid)
	}
}

func (c *customer) step(*rapid.T) {
	switch action := draw(c.t, "take", "plan", "take", "take", "reload", "override", "pass", "SETTLE", "CHARGE", "REFUND"); action {
	case "take":
		c.take()
	case "plan":
		c.plan = map[string]string{"free": "pro", "pro": "free"}[c.plan]
	case "reload":
		c.reload()
	case "override":
		c.setOverride()
	case "pass":
		c.pass(draw(c.t, pauses...))
	default:
		c.correct(action)
	}
	c.check()
}

func TestModelOfACustomerWhileTheTermsChange(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"algorithm: fixed", "per: member", "algorithm: sliding", "algorithm: bucket"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			redis := newSteered(t, "")
			began := redis.now
			tables := map[changingTerms]*commands.Table{}
			rapid.Check(t, func(t *rapid.T) {
				redis.now = began
				c := &customer{t: t, redis: redis, tables: tables, subject: freshID(), terms: changingTerms{kind: kind}, plan: "free", shortest: modelWindow}
				c.reload()
				c.send("GRANT", "credits", c.subject, prepaid, "ID g")
				t.Repeat(map[string]func(*rapid.T){"step": c.step})
			})
		})
	}
}

package commands_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

func TestGuessesAtOneAccount(t *testing.T) {
	const yaml = `
quotas:
  login-ip:   {limit: 20, window: 1h, per: ip}
  login-user: {limit: 5, window: 1h, per: user, block: 5h}
  login:      {all: [login-ip, login-user]}`
	onRealStores(t, func(t *testing.T, url string) {
		gate := startGate(t, url, yaml)
		all, c := newCrowd(t, gate, startGate(t, url, yaml)), gate.Dial(t)
		oneTake := func(do doFunc, args string) bool { return do(words("QUOTA.TAKE login " + args)...).Matches("[1 ...]") }
		twoTakes := func(do doFunc, args string) bool {
			return do(words("QUOTA.TAKE login-ip "+args)...).Matches("[1 ...]") && do(words("QUOTA.TAKE login-user "+args)...).Matches("[1 ...]")
		}
		testredis.Must(t, guess(all, c, oneTake))
		if guess(all, c, twoTakes) == nil {
			t.Error("a take for each limit passed the check")
		}
	})
}

// guess has each racer try one account, from 40 addresses, and says what went wrong.
func guess(all crowd, c *testredis.Client, try func(do doFunc, args string) bool) error {
	var passed [40]atomic.Int64
	site := freshID()
	all.race(func(i int, do doFunc) {
		address := i / (racers / len(passed))
		if try(do, fmt.Sprint(site, " BY user asha BY ip 203.0.113.", address)) {
			passed[address].Add(1)
		}
	})
	var total int64
	for address := range passed {
		total += passed[address].Load()
		row := c.Do(words(fmt.Sprint("QUOTA.INFO login-ip ", site, " BY ip 203.0.113.", address))...).Elems[0]
		if charged := number(row.Elems[3]); charged != passed[address].Load() {
			return fmt.Errorf("address %d was charged %d for %d guesses", address, charged, passed[address].Load())
		}
	}
	if total != 5 {
		return fmt.Errorf("%d guesses passed", total)
	}
	c.Play("QUOTA.PEEK login " + site + " BY user asha BY ip 198.51.100.1 => [0 5 0 ~5h ~5h]")
	return nil
}

// payer uses a balance through a link that loses replies, and keeps its own books.
type payer struct {
	t       *testing.T
	conn    *testredis.Conn
	relay   *testredis.Relay
	random  *rand.Rand
	subject string
	// forgetful is the naive client, which resends a charge under a new id.
	forgetful     bool
	balance, lost int64
}

// send returns an error reply only if the command is not to be resent.
func (p *payer) send(resend bool, id, format string, args ...any) testredis.Reply {
	forgets := p.forgetful && strings.HasPrefix(format, "QUOTA.CHARGE")
	if forgets || p.random.IntN(6) == 0 {
		p.relay.CutReply(id)
	}
	command := words(fmt.Sprintf(format, append([]any{p.subject, id}, args...)...))
	for {
		reply, err := p.conn.Do(command...)
		if err != nil || reply.Err() != nil && !strings.HasPrefix(reply.Text, "UN") {
			p.t.Errorf("%q: %v %v", command, reply, err)
			return reply
		}
		if reply.Err() == nil || !resend {
			return reply
		}
		p.lost++
		if forgets {
			command[len(command)-1] = freshID()
		}
	}
}

func (p *payer) job() {
	id, grant := freshID(), p.random.Int64N(90)-10
	p.send(true, id, "QUOTA.GRANT credits %[1]s %[3]d ID %[2]s", grant)
	p.balance += grant

	estimate, cost := 1+p.random.Int64N(60), p.random.Int64N(100)
	take := p.send(p.random.IntN(2) == 0, id, "QUOTA.TAKE credits %[1]s COST %[3]d KEEP 1h ID %[2]s", estimate)
	switch next := p.random.IntN(4); {
	case take.Matches("[0 ...]") && next > 0:
		cost = 0
	case !take.Matches("[1 ...]") || next == 0:
		p.send(true, id, "QUOTA.CHARGE credits %[1]s %[3]d ID %[2]s", cost)
		p.send(true, id, "QUOTA.TAKE credits %[1]s COST %[3]d ID %[2]s", estimate)
	case next == 1:
		p.send(true, id, "QUOTA.REFUND credits %s %s")
		cost = 0
	default:
		p.send(true, id, "QUOTA.SETTLE credits %s %s %d", cost)
	}
	p.balance -= cost
}

func TestABalanceIsExactThoughRepliesAreLost(t *testing.T) {
	t.Parallel()
	const yaml = "quotas: {credits: {algorithm: balance}}"
	server := testredis.Server(t)
	payers := make([]payer, 6)
	for i := 0; i < len(payers); i += len(payers) / 2 {
		relay := testredis.NewRelay(t, server.Addr())
		gate := startGate(t, relay.URL(), yaml)
		for j := i; j < i+len(payers)/2; j++ {
			payers[j] = payer{t: t, conn: gate.Dial(t).Conn, relay: relay, random: rand.New(rand.NewPCG(1, uint64(j)))}
		}
	}
	direct := testredis.Dial(t, server.Addr())
	for _, forgetful := range []bool{false, true} {
		subject := freshID()
		var running sync.WaitGroup
		var want, lost int64
		for i := range payers {
			p := &payers[i]
			p.subject, p.forgetful, p.balance, p.lost = subject, forgetful, 0, 0
			running.Go(func() {
				for range 15 {
					p.job()
				}
			})
		}
		running.Wait()
		for i := range payers {
			want += payers[i].balance
			lost += payers[i].lost
		}
		got, _ := strconv.ParseInt(direct.Do("GET", "{"+subject+"}:quota:credits#balance").Text, 10, 64)
		t.Logf("forgetful %t: the balance is %d and the books say %d, after %d resends", forgetful, got, want, lost)
		if lost == 0 || (got == want) == forgetful {
			t.Fail()
		}
	}
}

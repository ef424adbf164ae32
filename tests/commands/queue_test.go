package commands_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// family is how one kind of hold is typed, where $ is the name and @ the token.
type family struct {
	acquire, release string
	// key is the one whose companions are the queue.
	key string
	// won and lost are replies.
	won, lost string
}

var families = map[string]family{
	"lock":      {"LOCK.ACQUIRE $ @ 1h", "LOCK.RELEASE $ @", "{$}:lock", "1...", "nil"},
	"semaphore": {"SEM.ACQUIRE $ @ 1h MAX 1", "SEM.RELEASE $ @", "{$}:lock#sem", "1...", "nil"},
	"once":      {"ONCE.BEGIN $ @ 1h", "ONCE.ABORT $ @", "{$}:lock#once", `["run" ...]`, `["busy" ...]`},
}

// contest is one name of a family, which the token "holder" has at first.
type contest struct {
	family
	t     *testing.T
	name  string
	admin *testredis.Client
}

func newContest(t *testing.T, f family, gate *testgate.Gate) contest {
	c := contest{f, t, freshID(), gate.Dial(t)}
	c.admin.Expect(f.won, c.typed(f.acquire, "holder")...)
	return c
}

func (c contest) typed(command, token string) []string {
	return words(strings.NewReplacer("$", c.name, "@", token).Replace(command))
}

func (c contest) queueKey() string { return c.typed(c.key, "")[0] + "#queue" }

func (c contest) awaitQueue(n int64) {
	c.t.Helper()
	c.admin.Await(c.t, itoa(n), "ZCARD", c.queueKey())
}

// wait returns once Redis has the waiter.
func (c contest) wait(addr, token string) *testredis.Client {
	c.t.Helper()
	before := c.admin.Int("ZCARD", c.queueKey())
	waiter := testredis.Dial(c.t, addr)
	waiter.Send(c.typed(c.acquire+" WAIT 1h", token)...)
	c.awaitQueue(before + 1)
	return waiter
}

func (c contest) free(token string) {
	c.t.Helper()
	c.admin.Expect("1", c.typed(c.release, token)...)
}

// plant queues a waiter of a sidecar that has just been seen, and will not be again.
func (c contest) plant(sidecar string) {
	now := c.admin.Do("TIME").Strings()
	seconds, _ := strconv.ParseInt(now[0], 10, 64)
	micros, _ := strconv.ParseInt(now[1], 10, 64)
	c.admin.Expect("1", "ZADD", c.queueKey(), itoa(seconds*1e6+micros), sidecar+":1")
	c.admin.Expect("1", "ZADD", c.typed(c.key, "")[0]+"#seen", itoa(seconds*1e3), sidecar)
}

func TestOneQueueForAllFamilies(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		gates := []*testgate.Gate{startGate(t, url, ""), startGate(t, url, "")}
		for name, f := range families {
			run := func(what string, test func(contest)) {
				t.Run(name+"/"+what, func(t *testing.T) { test(newContest(t, f, gates[0])) })
			}
			run("arrival order across sidecars", func(c contest) {
				var waiters []*testredis.Client
				for i, gate := range []int{1, 0, 0, 1, 1, 0} {
					waiters = append(waiters, c.wait(gates[gate].Addr(), strconv.Itoa(i)))
				}
				holder := "holder"
				for i, waiter := range waiters {
					c.admin.Write(testredis.Encode(c.typed(f.release, holder)...) + testredis.Encode(c.typed(f.acquire+" WAIT 0s", "late")...))
					c.admin.ExpectAll(c.t, "1", f.lost)
					waiter.ExpectNext(f.won)
					holder = strconv.Itoa(i)
				}
				c.admin.Expect("0", "EXISTS", c.queueKey())
			})
			run("a waiter that gives up leaves", func(c contest) {
				c.wait(gates[1].Addr(), "a").Close()
				c.awaitQueue(0)
				c.admin.Expect(f.lost, c.typed(f.acquire+" WAIT 10ms", "b")...)
				c.awaitQueue(0)
			})
			run("dead waiters go together", func(c contest) {
				c.plant("dead")
				a := c.wait(gates[0].Addr(), "a")
				c.plant("gone")
				b := c.wait(gates[1].Addr(), "b")
				c.free("holder")
				a.ExpectNext(f.won)
				c.admin.Expect("nil", "ZSCORE", c.typed(f.key, "")[0]+"#seen", "gone")
				c.free("a")
				b.ExpectNext(f.won)
			})
			run("a waiter that was passed over gets its place back", func(c contest) {
				a := c.wait(gates[0].Addr(), "a")
				b := c.wait(gates[0].Addr(), "b")
				places := c.admin.Do("ZRANGE", c.queueKey(), "0", "-1", "WITHSCORES").String()
				c.admin.Expect("1", "DEL", c.queueKey())
				c.admin.Do("PUBLISH", c.typed(f.key, "")[0]+"#free", "")
				c.admin.Await(c.t, places, "ZRANGE", c.queueKey(), "0", "-1", "WITHSCORES")
				c.admin.Expect("1", "DEL", c.typed(f.key, "")[0])
				a.ExpectNext(f.won)
				c.free("a")
				b.ExpectNext(f.won)
			})
			run("renewal", func(c contest) { checkRenewal(c, gates[1]) })
		}
	})
}

// checkRenewal has the gauge stand for what cannot be waited for: that no further renewal comes.
func checkRenewal(c contest, gate *testgate.Gate) {
	t, key := c.t, c.typed(c.key, "")[0]
	awaitRenewals := func(n float64) {
		t.Helper()
		testredis.Eventually(t, "the renewals to be counted", func() bool { return gate.Metric(t, "atomgate_renewals") == n })
	}
	extend := strings.NewReplacer("RELEASE", "EXTEND", "ABORT", "EXTEND").Replace(c.release)
	holder := gate.Dial(t)
	acquire := func(renew string) {
		t.Helper()
		holder.Expect(c.won, c.typed(c.acquire+" RENEW "+renew, "holder")...)
	}
	const minute = 60_000

	acquire("1h")
	acquire("1h")
	awaitRenewals(1)
	c.admin.Expect("1", c.typed(extend+" 10m", "holder")...)
	testredis.Eventually(t, "a renewal", func() bool { return c.admin.Int("PTTL", key) > 30*minute })

	// The same token's next hold has another fence.
	c.free("holder")
	c.admin.Expect(c.won, c.typed(strings.Replace(c.acquire, "1h", "10m", 1), "holder")...)
	awaitRenewals(0)
	if left := c.admin.Int("PTTL", key); left > 11*minute {
		t.Errorf("a later hold was renewed to %d ms", left)
	}

	acquire("50ms")
	c.admin.Expect("1", c.typed(extend+" 5h", "holder")...)
	awaitRenewals(0)
	if left := c.admin.Int("PTTL", key); left < 120*minute {
		t.Errorf("a renewal shortened the ttl to %d ms", left)
	}

	acquire("1h")
	holder.Close()
	awaitRenewals(0)
	c.free("holder")

	c.admin.Expect("OK", "MULTI")
	c.admin.Expect("-ERR ...inside MULTI; leave out WAIT and RENEW...", c.typed(c.acquire+" RENEW 1h", "holder")...)
}

func TestOnlyALockWithoutWaitOvertakes(t *testing.T) {
	t.Parallel()
	gate := startGate(t, stores["server"](t), "")
	for name, f := range families {
		c := newContest(t, f, gate)
		c.plant("slow")
		// The stamps of the queue are those of a clock that is ahead, so that this waiter never counts as dead.
		c.admin.Expect("0", "ZADD", c.typed(f.key, "")[0]+"#seen", "9e15", "slow")
		c.admin.Expect("1", "PEXPIRE", c.queueKey(), "3600000")
		c.free("holder")
		c.admin.Expect(map[bool]string{true: f.won, false: f.lost}[name == "lock"], c.typed(f.acquire, "late")...)
	}
}

func TestWaitersThatDiedLongAgoDelayNobody(t *testing.T) {
	t.Parallel()
	redis := newSteered(t, "")
	for _, f := range families {
		c := contest{f, t, freshID(), redis.redis}
		do := func(want, command, token string) {
			t.Helper()
			testredis.Play(t, redis.do, strings.Join(c.typed(command, token), " ")+" => "+want)
		}
		key := c.typed(f.key, "")[0]
		do("...", f.acquire, "holder")
		c.admin.Int("ZADD", key+"#queue", "1", "dead:1")
		c.admin.Int("ZADD", key+"#seen", itoa(redis.now.UnixMilli()), "dead")
		c.admin.Int("PEXPIRE", key+"#queue", "3600000")
		do("1", f.release, "holder")
		c.admin.Do("PEXPIRE", key+"#fence", "59000")
		redis.pass(1e9)
		do(strings.Replace(f.won, "1", "4", 1), f.acquire+" WAIT 0s", "next")
	}
}

func TestAllWaitersLearnThatItIsDone(t *testing.T) {
	t.Parallel()
	url := stores["server"](t)
	gates := []*testgate.Gate{startGate(t, url, ""), startGate(t, url, "")}
	c := newContest(t, families["once"], gates[0])
	var waiters []*testredis.Client
	for i := range 6 {
		waiters = append(waiters, c.wait(gates[i%2].Addr(), strconv.Itoa(i)))
	}
	c.admin.Expect("1", "ONCE.DONE", c.name, "holder", "1h", "paid")
	for _, waiter := range waiters {
		waiter.ExpectNext(`["done" "paid"]`)
	}
	c.awaitQueue(0)
}

func TestASemaphoreFillsAllFreePlaces(t *testing.T) {
	t.Parallel()
	gate := startGate(t, stores["server"](t), "")
	f := families["semaphore"]
	f.acquire = "SEM.ACQUIRE $ @ 1h MAX 3"
	c := newContest(t, f, gate)
	c.admin.Int(c.typed(f.acquire, "x")...)
	c.admin.Int(c.typed(f.acquire, "y")...)
	var waiters []*testredis.Client
	for _, token := range words("a b c d") {
		waiters = append(waiters, c.wait(gate.Addr(), token))
	}
	c.admin.Expect("[3 4]", "SEM.INFO", c.name)
	c.free("holder")
	c.free("x")
	c.admin.Expect("1", "SEM.EXTEND", c.name, "y", "20ms")
	for _, waiter := range waiters[:3] {
		waiter.ExpectNext(f.won)
	}
	c.admin.Expect("[3 1]", "SEM.INFO", c.name)
}

func TestIdleWaitersRunNoScripts(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate, direct := startGate(t, server.URL(), ""), testredis.Dial(t, server.Addr())
	for _, f := range families {
		newContest(t, f, gate).wait(gate.Addr(), "a")
	}
	// The subscriptions' own wake-ups may still cause a try.
	testredis.Eventually(t, "three polls in a row without a script", func() bool {
		direct.Expect("OK", "CONFIG", "RESETSTAT")
		direct.Await(t, `"...cmdstat_zcount:calls=3,..."`, "INFO", "commandstats")
		return !strings.Contains(direct.Do("INFO", "commandstats").Text, "cmdstat_eval")
	})
}

func TestAHoldThatExpiredWhileReplicasStalledIsNotReported(t *testing.T) {
	t.Parallel()
	master := testredis.Server(t)
	replica := testredis.Replica(t, master)
	gate := startGate(t, master.URL(), "")
	for _, f := range families {
		c := contest{f, t, freshID(), gate.Dial(t)}
		testredis.Must(t, replica.Pause())
		slow := gate.Dial(t)
		slow.Send(c.typed(strings.Replace(f.acquire, "1h", "20ms", 1)+" REPLICAS 1", "a")...)
		testredis.AwaitBlocked(t, master, 1)
		c.admin.Expect(f.won, c.typed(f.acquire+" WAIT 1h", "b")...)
		testredis.Must(t, replica.Resume())
		slow.ExpectNext("-UNAVAILABLE the ttl passed before the replicas confirmed...")
	}
}

func TestAResultWaitsForReplicas(t *testing.T) {
	t.Parallel()
	master := testredis.Server(t)
	replica := testredis.Dial(t, testredis.Replica(t, master).Addr())
	startGate(t, master.URL(), "locks: {replicas: 1}").Dial(t).Play(`
		ONCE.BEGIN job a 1h => ["run" <fence>]
		ONCE.DONE job b 1h => 0
		ONCE.DONE job a 1h paid => 1`)
	replica.Expect(`"paid"`, words("HGET {job}:lock#once#record result")...)
	hasty := testgate.Start(t, testgate.Options{Upstream: master.URL(), YAML: "upstream: {timeout: 3s}"})
	hasty.Dial(t).Expect("-UNCERTAIN ...replicas confirmed the result...", words("ONCE.DONE job a 1h REPLICAS 2")...)
}

func TestTokensAndResultsStayOutOfTheSlowLog(t *testing.T) {
	t.Parallel()
	c := startDeclared(t, stores["server"](t)).Dial(t)
	c.Expect("OK", words("CONFIG SET slowlog-log-slower-than 0")...)
	for _, command := range []string{
		"SEM.ACQUIRE n secret 1h MAX 1 WAIT 1s", "ONCE.BEGIN n secret 1h", "ONCE.DONE n secret 1h secret", "TEAM.SAVE n yes secret",
	} {
		c.Do(words(command)...)
	}
	if log := c.Do("SLOWLOG", "GET", "100").String(); strings.Contains(log, "secret") || strings.Count(log, "(redacted)") < 5 {
		t.Errorf("the slow log has %s", log)
	}
}

func TestARefusedRunLeavesTheSlowRunnerItsResult(t *testing.T) {
	t.Parallel()
	hasty := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: "upstream: {timeout: 3s}\npolicy: {managed_key: off}"})
	hasty.Dial(t).Play(`
		ONCE.BEGIN p a 1h CHECK 50 => ["run" <fence>]
		PEXPIREAT {p}:lock#once 1 => 1
		ONCE.BEGIN p b 1h CHECK 50 REPLICAS 1 => -UNAVAILABLE ...
		ONCE.BEGIN p c 1h CHECK 99 => -ERR ...another CHECK...
		ONCE.DONE p a 1h charged => 1`)
}

func TestAResendLearnsThatItsFirstSendWon(t *testing.T) {
	t.Parallel()
	url := stores["server"](t)
	first, second := startGate(t, url, ""), startGate(t, url, "")
	for _, f := range families {
		// A round in which the resend's time is up before the release is repeated.
		testredis.Eventually(t, "the resend to be told", func() bool {
			c := newContest(t, f, first)
			original := c.wait(first.Addr(), "t")
			c.wait(second.Addr(), "other")
			resend := second.Dial(t)
			resend.Send(c.typed(f.acquire+" WAIT 300ms", "t")...)
			for end := time.Now().Add(200 * time.Millisecond); c.admin.Int("ZCARD", c.queueKey()) < 3 && time.Now().Before(end); {
				time.Sleep(time.Millisecond)
			}
			c.free("holder")
			return original.ExpectNext(f.won).String() == resend.Read().String()
		})
	}
}

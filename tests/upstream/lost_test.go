package upstream

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestLostReply(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	relay := testredis.NewRelay(t, server.Addr())
	gate := start(t, relay.URL(), patient)

	// In each command, @ is the id. The last command's reply is lost.
	for i, test := range []struct{ commands, check, want string }{
		{"TRYSPIN @", "GET {@}:spins", `"1"`},
		{"QUOTA.TAKE api @ COST 2 LIMIT 9 WINDOW 1h", "GET {@}:quota:api", `"2"`},
		{"QUOTA.TAKE api @ LIMIT 9 WINDOW 1h; QUOTA.TAKE api @ LIMIT 9 WINDOW 1h ID r; QUOTA.REFUND api @ r", "GET {@}:quota:api", `"1"`},
		{"QUOTA.TAKE api @ LIMIT 9 WINDOW 1h; QUOTA.RESET api @", "EXISTS {@}:quota:api", "0"},
		{"CL.THROTTLE @ 9 1 3600", "EXISTS @", "1"},
		{"COUNTER.INCR @", "GET {@}:counter", `"1"`},
		{"COUNTER.INCR @ BY 3 MAX 9", "GET {@}:counter", `"3"`},
		{"COUNTER.INCR @; COUNTER.RESET @", "EXISTS {@}:counter", "0"},
		{"BOARD.ADD @ asha 5", "ZSCORE {@}:board asha", `"5"`},
		{"BOARD.INCR @ asha 5", "ZSCORE {@}:board asha", `"5"`},
		{"LOCK.ACQUIRE @ token 1h", "GET {@}:lock", `"token"`},
		{"LOCK.ACQUIRE @ token 1h WAIT 1h", "GET {@}:lock", `"token"`},
		{"LOCK.ACQUIRE @ token 1h; LOCK.EXTEND @ token 20h", "TTL {@}:lock", "7..."},
		{"LOCK.ACQUIRE @ token 1h; LOCK.RELEASE @ token", "EXISTS {@}:lock", "0"},
		{"WRITE.FAIL @ no", "GET {@}:runs", `"1"`},
		{"INCR @", "GET @", `"1"`},
		{"EVAL return(redis.call('INCR',KEYS[1])) 1 @", "GET @", `"1"`},
		{"MULTI; INCR @; EXEC", "GET @", `"1"`},
		{"WATCH @; MULTI; INCR @; EXEC", "GET @", `"1"`},
		{"RPUSH @ a b c; BLPOP @ 0", "LLEN @", "2"},
	} {
		t.Run(test.commands, func(t *testing.T) {
			c := gate.Dial(t)
			run := func(id string, beforeLast func()) testredis.Reply {
				commands := strings.Split(strings.ReplaceAll(test.commands, "@", id), ";")
				for _, command := range commands[:len(commands)-1] {
					testredis.Must(t, c.Do(strings.Fields(command)...).Err())
				}
				beforeLast()
				return c.Do(strings.Fields(commands[len(commands)-1])...)
			}
			// A first run loads the script, or the reply that is lost would be NOSCRIPT.
			run(fmt.Sprint("warm", i), func() {})
			id := fmt.Sprint("lost", i)
			if reply := run(id, func() { relay.CutReply(id) }); reply.Class() != "UNCERTAIN" {
				t.Fatalf("got %v, want UNCERTAIN", reply)
			}
			testredis.Dial(t, server.Addr()).Expect(test.want, strings.Fields(strings.ReplaceAll(test.check, "@", id))...)
			c.Expect(`"next"`, "EVAL", "return 'next'", "0")
		})
	}

	t.Run("a read is sent again", func(t *testing.T) {
		c := gate.Dial(t)
		c.Expect("OK", "SET", "read", "v")
		trap := relay.CutReply("read")
		c.Expect(`"v"`, "GET", "read")
		trap.Wait()
	})
	t.Run("but not after a later write", func(t *testing.T) {
		c := gate.Dial(t)
		relay.CutReply("overtaken")
		c.SendAll("GET overtaken", "SET overtaken v")
		c.ExpectAll(t, "-UNAVAILABLE ...", "-UNCERTAIN ...")
	})
	t.Run("default go-redis writes twice", func(t *testing.T) {
		client := redis.NewClient(&redis.Options{Addr: relay.Addr()})
		defer func() { _ = client.Close() }()
		relay.CutReply("twice")
		if n, err := client.Incr(context.Background(), "twice").Result(); n < 2 {
			t.Fatalf("got %d and error %v, want the INCR repeated", n, err)
		}
	})

	other := start(t, server.URL(), patient)
	for i, test := range []struct{ command, reply, check, want string }{
		{"TRYSPIN @ 1 1h", "1", "GET {@}:spins", `"1"`},
		{"QUOTA.TAKE api @ LIMIT 9 WINDOW 1h", "[1 9 8 ...", "GET {@}:quota:api", `"1"`},
		{"COUNTER.INCR @ BY 3", "3", "GET {@}:counter", `"3"`},
		{"BOARD.INCR @ asha 5", `"5"`, "ZSCORE {@}:board asha", `"5"`},
	} {
		t.Run("resent through another sidecar/"+test.command, func(t *testing.T) {
			id, c := fmt.Sprint("resent", i), gate.Dial(t)
			words := func(text, id string) []string { return strings.Fields(strings.ReplaceAll(text, "@", id)) }
			c.Expect(test.reply, words(test.command+" ID r", id+"warm")...)
			relay.CutReply(id)
			c.Expect("-UNCERTAIN ...", words(test.command+" ID r", id)...)
			direct := testredis.Dial(t, server.Addr())
			direct.Expect(test.want, words(test.check, id)...)
			other.Dial(t).Expect(test.reply, words(test.command+" ID r", id)...)
			direct.Expect(test.want, words(test.check, id)...)
		})
	}
}

func TestLateReplyReachesNobody(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	relay, direct := testredis.NewRelay(t, server.Addr()), testredis.Dial(t, server.Addr())
	gate := start(t, relay.URL(), hasty)
	c, bystander := gate.Dial(t), gate.Dial(t)
	c.Await(t, "nil", "GET", "ready")

	trap := relay.HoldReply("belated")
	c.Expect("-UNCERTAIN ...", "INCRBY", "belated", "777")
	trap.Wait()
	trap.Release()
	for i := range 50 {
		for _, client := range []*testredis.Client{c, bystander} {
			reply := client.Do("EVAL", "return ARGV[1]", "0", strconv.Itoa(i))
			if reply.Text != strconv.Itoa(i) && !reply.Matches("-UN...") {
				t.Fatalf("request %d got %v", i, reply)
			}
		}
	}
	direct.Expect(`"777"`, "GET", "belated")
}

func TestPipelineKeepsItsOrder(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := start(t, server.URL(), patient, "policy: {dangerous: off}")
	c := gate.Dial(t)

	// Scripts and plain commands take turns on one counter, so each reply shows its place.
	next := 0
	pipeline := func(n int) (commands, replies []string) {
		for range n {
			commands = append(commands, "COUNTER.INCR n MAX 99999", "COUNTER.INCR n MAX 99999", "GET {n}:counter")
			replies = append(replies, strconv.Itoa(next+1), strconv.Itoa(next+2), strconv.Quote(strconv.Itoa(next+2)))
			next += 2
		}
		return commands, replies
	}
	before, earlier := pipeline(100)
	after, later := pipeline(100)
	c.SendAll(slices.Concat(before, []string{"SCRIPT FLUSH"}, after)...)
	c.ExpectAll(t, slices.Concat(earlier, []string{"OK"}, later)...)

	// One merged call gets NOSCRIPT, and its callers are sent again.
	c.Expect("OK", "SCRIPT", "FLUSH")
	c.SendAll(slices.Repeat([]string{"TRYSPIN p"}, 7)...)
	c.ExpectAll(t, "1", "1", "1", "1", "1", "0", "0")

	c.Expect("OK", "SCRIPT", "FLUSH")
	c.SendAll("MULTI", "COUNTER.INCR m MAX 9", "EXEC", "EVALSHA "+strings.Repeat("0", 40)+" 0")
	c.ExpectAll(t, "OK", "QUEUED", "[1]", "-NOSCRIPT ...")

	// The rest of a pipeline arrives while Redis is down.
	testredis.Dial(t, server.Addr()).Expect("OK", "SAVE")
	server.Kill()
	awaitStatus(t, gate, http.StatusServiceUnavailable)
	commands, replies := pipeline(100)
	gate.AwaitMore(t, "atomgate_lane_depth", func() { c.SendAll(commands...) })
	testredis.Must(t, server.Restart(launch.KeepData))
	c.ExpectAll(t, replies...)
}

func TestUpstreamDownAtStart(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	server.Kill()
	gate := start(t, server.URL(), hasty)
	c := gate.Dial(t)
	c.SendAll("TRYSPIN p", "INCR n")
	c.ExpectAll(t, "-UNAVAILABLE ...", "-UNAVAILABLE ...")
	awaitStatus(t, gate, http.StatusServiceUnavailable)

	testredis.Must(t, server.Restart(launch.LoseData))
	awaitStatus(t, gate, http.StatusOK)
	c.Await(t, "0", "EXISTS", "{p}:spins", "n")
	c.Await(t, "1", "TRYSPIN", "p")
}

func TestSelectDuringAnOutageNeverLeadsToAnotherDatabase(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--databases", "4")
	server.Kill()
	gate := start(t, server.URL(), hasty)
	present, absent, unusual := gate.Dial(t), gate.Dial(t), gate.Dial(t)
	present.Expect("OK", "SELECT", "1")
	absent.Expect("OK", "SELECT", "9")
	unusual.Expect("-UNAVAILABLE ...", "SELECT", "16")
	unusual.ExpectClosed()

	testredis.Must(t, server.Restart(launch.LoseData))
	present.Await(t, "OK", "SET", "k", "v")
	absent.Await(t, "-UNAVAILABLE ...DB index is out of range...", "SET", "k", "other")
	direct := testredis.Dial(t, server.Addr())
	direct.SendAll("DBSIZE", "SELECT 1", "GET k")
	direct.ExpectAll(t, "0", "OK", `"v"`)
}

package dropin

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// flushed stands for the invalidation of everything.
const flushed = "*"

// tracker is a client that sets invalidations aside, since versions of Redis differ in where they put them among the replies.
type tracker struct {
	*testredis.Client
	t     *testing.T
	heard []string
}

func track(t *testing.T, c *testredis.Client, options ...string) *tracker {
	t.Helper()
	c.Expect("{...}", "HELLO", "3")
	c.Expect("OK", append([]string{"CLIENT", "TRACKING", "ON"}, options...)...)
	return &tracker{Client: c, t: t}
}

func (c *tracker) do(args ...string) testredis.Reply {
	c.t.Helper()
	c.Send(args...)
	return c.reply()
}

func (c *tracker) reply() testredis.Reply {
	c.t.Helper()
	for {
		reply := c.Read()
		if reply.Kind != testredis.Push || reply.Elems[0].Text != "invalidate" {
			return reply
		}
		if keys := reply.Elems[1]; keys.IsNil() {
			c.heard = append(c.heard, flushed)
		} else {
			c.heard = append(c.heard, keys.Strings()...)
		}
	}
}

func (c *tracker) play(dialogue string) {
	c.t.Helper()
	testredis.Play(c.t, c.do, dialogue)
}

// catchUp returns the invalidations since the last call. Redis sends a broadcast at the end of a turn of its loop, so that takes two trips.
func (c *tracker) catchUp() []string {
	c.t.Helper()
	c.play("PING => PONG\nPING => PONG")
	heard := c.heard
	c.heard = nil
	slices.Sort(heard)
	return slices.Compact(heard)
}

func (c *tracker) expectHeard(keys ...string) {
	c.t.Helper()
	if heard := c.catchUp(); !slices.Equal(heard, keys) {
		c.t.Fatalf("invalidated %q, want %q", heard, keys)
	}
}

// expectDropped reads to the close, before which only flushes may come.
func (c *tracker) expectDropped() {
	c.t.Helper()
	for {
		reply, err := c.Conn.Read()
		if err != nil {
			c.ExpectClosed()
			return
		}
		if !reply.Matches(`>["invalidate" nil]`) {
			c.t.Fatalf("got %s, want a close", reply)
		}
	}
}

func TestTrackingIsAsInRedis(t *testing.T) {
	t.Parallel()
	onBothSides(t, func(t *testing.T, server *launch.Server, addr string) {
		outsider, neighbour := testredis.Dial(t, server.Addr()), testredis.Dial(t, addr)
		change := func(keys ...string) {
			for _, key := range keys {
				outsider.Int("INCR", key)
			}
		}

		t.Run("what was read", func(t *testing.T) {
			c := track(t, testredis.Dial(t, addr))
			c.play(`
				GET a => nil
				MGET b c => [nil nil]
				MULTI => OK
				GET d => QUEUED
				EXEC => [nil]
				WATCH e => OK
				GET e => nil
				UNWATCH => OK
				EVAL "return redis.call('GET', KEYS[1])" 1 f => nil`)
			change("a")
			c.ExpectNext(`>["invalidate" ["a"]]`)
			change("a", "b", "d", "e", "f", "unread")
			neighbour.Int("INCR", "c")
			c.expectHeard("b", "c", "d", "e", "f")

			c.play("GET a => \"2\"\nINCR a => 3")
			c.expectHeard("a")
			c.play("SET brief 1 PX 1 => OK\nEXISTS brief => ...\nGET a => \"3\"")
			outsider.Expect("OK", "FLUSHALL")
			if !slices.Contains(c.catchUp(), flushed) {
				t.Error("FLUSHALL did not flush the cache")
			}

			c.play("GET a => nil\nCLIENT TRACKING OFF => OK")
			change("a")
			c.expectHeard()
		})

		t.Run("OPTIN", func(t *testing.T) {
			c := track(t, testredis.Dial(t, addr), "OPTIN")
			c.SendAll("GET g", "CLIENT CACHING YES", "GET h", "GET i", "CLIENT CACHING YES", "MULTI", "PTTL {j}1", "GET {j}2", "EXEC", "GET k")
			c.ExpectAll(t, "nil", "OK", "nil", "nil", "OK", "OK", "QUEUED", "QUEUED", "[-2 nil]", "nil")
			change("g", "h", "i", "{j}1", "{j}2", "k")
			c.expectHeard("h", "{j}1", "{j}2")
		})

		t.Run("OPTOUT", func(t *testing.T) {
			c := track(t, testredis.Dial(t, addr), "OPTOUT")
			c.play("GET l => nil\nCLIENT CACHING NO => OK\nGET m => nil\nGET n => nil")
			change("l", "m", "n")
			c.expectHeard("l", "n")
		})

		t.Run("BCAST and NOLOOP", func(t *testing.T) {
			c := track(t, testredis.Dial(t, addr), "BCAST", "PREFIX", "user:", "NOLOOP")
			c.play("CLIENT TRACKING ON BCAST PREFIX page: NOLOOP => OK\nSET user:own 1 => OK")
			c.expectHeard()
			change("user:1", "page:1", "other:1")
			c.expectHeard("page:1", "user:1")
			c.play(`CLIENT TRACKINGINFO => {"flags": ~["on" "bcast" "noloop"], "redirect": 0, "prefixes": ["page:" "user:"]}`)
		})

		t.Run("beside a subscription and another database", func(t *testing.T) {
			c := track(t, testredis.Dial(t, addr))
			c.play(`
				SUBSCRIBE news => >["subscribe" "news" 1]
				SELECT 2 => OK
				GET o => nil
				UNSUBSCRIBE news => >["unsubscribe" "news" 0]`)
			change("o")
			c.expectHeard("o")
			c.play("GET p => nil\nRESET => RESET\nCLIENT GETREDIR => -1")
			change("p")
			c.expectHeard()
		})

		t.Run("mistakes", func(t *testing.T) {
			testredis.Dial(t, addr).Play(`
				HELLO 3 => {...}
				CLIENT CACHING YES => -ERR CLIENT CACHING can be called only when ...
				CLIENT TRACKING MAYBE => -ERR syntax error
				CLIENT TRACKING ON PREFIX => -ERR syntax error
				CLIENT TRACKING ON PREFIX a => -ERR PREFIX option requires BCAST mode to be enabled
				CLIENT TRACKING ON OPTIN OPTOUT => -ERR You can't ... both OPTIN ...
				CLIENT TRACKINGINFO => {"flags": ~["off"], "redirect": -1, "prefixes": []}
				CLIENT TRACKING ON OPTIN => OK
				CLIENT TRACKING ON BCAST => -ERR You can't switch BCAST mode ...
				CLIENT CACHING NO => -ERR CLIENT CACHING NO is only valid ...
				CLIENT CACHING YES => OK
				CLIENT TRACKINGINFO => {"flags": ~["on" "optin" "caching-yes"], "redirect": 0, "prefixes": []}`)
		})
	})
}

func TestWhatTrackingRefuses(t *testing.T) {
	t.Parallel()
	start(t, testredis.Server(t).URL(), patient, "").Dial(t).Play(`
		CLIENT TRACKING ON => -ERR CLIENT TRACKING needs RESP3 ...
		HELLO 3 => {...}
		CLIENT TRACKING ON REDIRECT 5 => -ERR CLIENT TRACKING takes no REDIRECT ...
		CLIENT TRACKING ON BCAST PREFIX x*1048576 => -ERR the prefixes of one connection may take at most 1 MiB
		WATCH k => OK
		CLIENT TRACKING ON => -ERR CLIENT TRACKING cannot change while keys are watched
		UNWATCH => OK
		CLIENT TRACKING ON => OK
		HELLO 2 => -ERR the protocol cannot change while CLIENT TRACKING is on`)
}

// A push that overtook the reply which it outdates would leave that reply cached for good.
func TestNoCacheStaysStaleUnderRacingWriters(t *testing.T) {
	t.Parallel()
	const keys, rounds = 4, 60
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	gate := start(t, cluster.URL(), patient, "")
	c := track(t, gate.Dial(t))
	writer, judge := gate.Dial(t), gate.Dial(t)
	random := rand.New(rand.NewPCG(1, 2))
	var names []string
	for i := range keys {
		names = append(names, "k"+strconv.Itoa(i))
	}
	cache := map[string]string{}
	forget := func(heard []string) {
		for _, key := range heard {
			delete(cache, key)
		}
	}

	for range rounds {
		var writes []string
		for range 1 + random.IntN(keys) {
			writes = append(writes, names[random.IntN(keys)])
		}
		var writing sync.WaitGroup
		writing.Go(func() {
			for _, key := range writes {
				_, _ = writer.Conn.Do("INCR", key)
			}
		})
		c.SendAll(strings.Split("GET "+strings.Join(names, ",GET "), ",")...)
		for _, key := range names {
			value := c.reply().String()
			forget(c.heard)
			c.heard = nil
			cache[key] = value
		}
		writing.Wait()
		forget(c.catchUp())
		for key, value := range cache {
			judge.Expect(value, "GET", key)
		}
	}
}

func TestBrokenTrackingClosesTheClient(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	relay := testredis.NewRelay(t, server.Addr())
	gate := start(t, relay.URL(), hasty, "")
	for _, breakIt := range []func(c *tracker){
		func(*tracker) { relay.CutAll() },
		func(*tracker) { testredis.Must(t, server.Restart(launch.KeepData)) },
		func(c *tracker) {
			relay.CutSilently()
			c.Send("PING")
		},
	} {
		c := gate.Dial(t)
		c.Await(t, "0", "EXISTS", "k")
		tracked := track(t, c)
		tracked.play("GET k => nil")
		breakIt(tracked)
		tracked.expectDropped()
	}
	if dropped := gate.Metric(t, `atomgate_clients_dropped_total{reason="tracking"}`); dropped != 3 {
		t.Errorf("%v clients count as dropped, want 3", dropped)
	}
}

func TestATrackerIsFlushedBeforeItIsClosed(t *testing.T) {
	t.Parallel()
	gate := start(t, testredis.Server(t).URL(), patient, "")
	quitter, garbler, idle := track(t, gate.Dial(t)), track(t, gate.Dial(t)), track(t, gate.Dial(t), "BCAST")
	untracked := gate.Dial(t)
	untracked.Expect("{...}", "HELLO", "3")

	quitter.Expect("OK", "QUIT")
	quitter.ExpectClosed()
	garbler.Write("*x\r\n")
	garbler.ExpectNext(`>["invalidate" nil]`)
	garbler.ExpectNext("-ERR Protocol error...")
	gate.Shutdown()
	idle.ExpectNext(`>["invalidate" nil]`)
	idle.ExpectClosed()
	untracked.ExpectClosed()
}

func TestTrackingOnACluster(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1})
	gate := start(t, cluster.URL(), patient, "")
	keys, owners := keysApart(t, cluster)
	writer := gate.Dial(t)

	reader, listener := track(t, gate.Dial(t)), track(t, gate.Dial(t), "BCAST")
	reader.play("MGET a b => [nil nil]")
	writer.Play("INCR a => 1\nINCR b => 1")
	reader.expectHeard(keys[:]...)
	listener.expectHeard(keys[:]...)

	// No master tells of the key that is absent as its slot moves.
	reader.play("GET {a}absent => nil")
	slot, err := cluster.Slot("a")
	testredis.Must(t, err)
	testredis.Must(t, cluster.MigrateSlot(slot, owners[1]))
	testredis.Eventually(t, "a flush", func() bool { return slices.Contains(reader.catchUp(), flushed) })
	listener.catchUp()

	// The former master stays connected, and goes on answering.
	reader.play(`GET b => "1"`)
	_, err = cluster.Failover(owners[1])
	testredis.Must(t, err)
	listener.expectDropped()
	testredis.Eventually(t, "a flush", func() bool { return slices.Contains(reader.catchUp(), flushed) })
	reader.play(`GET b => "1"`)
	writer.Expect("2", "INCR", "b")
	testredis.Eventually(t, "the successor's word", func() bool { return slices.Contains(reader.catchUp(), "b") })
}

func TestABroadcastShowsAUserOnlyItsKeys(t *testing.T) {
	t.Parallel()
	gate := startWithUsers(t, testredis.Server(t).URL())
	limited, unlimited := track(t, login(t, gate, "game"), "BCAST"), track(t, login(t, gate, "ops"), "BCAST")
	login(t, gate, "ops").Play("SET game:1 1 => OK\nSET shop:1 1 => OK")
	limited.expectHeard("game:1")
	unlimited.expectHeard("game:1", "shop:1")

	// What the connection read as another user is not the new user's to hear of.
	changed := track(t, login(t, gate, "ops"))
	changed.play("GET shop:1 => \"1\"\nAUTH game secret => OK")
	login(t, gate, "ops").Expect("2", "INCR", "shop:1")
	if heard := changed.catchUp(); !slices.Equal(heard, []string{flushed}) {
		t.Errorf("invalidated %q, want a flush", heard)
	}
}

func TestATrackerLeavesNoLinkBehind(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := start(t, server.URL(), patient, "")
	trackers := func() string {
		info, err := server.Info("clients")
		testredis.Must(t, err)
		return info["tracking_clients"]
	}
	leaver, quitter := track(t, gate.Dial(t)), track(t, gate.Dial(t))
	gate.Dial(t).Expect("nil", "GET", "k")
	if n := trackers(); n != "2" {
		t.Fatalf("Redis tracks for %s connections, want 2", n)
	}
	leaver.Close()
	quitter.play("CLIENT TRACKING OFF => OK\nGET k => nil")
	testredis.Eventually(t, "Redis to track for nobody", func() bool { return trackers() == "0" })
}

package upstream

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestMigration(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	gate := start(t, cluster.URL(), patient, "boards: [{match: solo, ties: first, data: true}]")
	begin := func(t *testing.T, tag string) *launch.Migration {
		t.Helper()
		slot, _, other := locate(t, cluster, tag)
		move, err := cluster.BeginMigration(slot, other)
		testredis.Must(t, err)
		return move
	}

	t.Run("ASK, TRYAGAIN and MOVED", func(t *testing.T) {
		c := gate.Dial(t)
		c.Expect("OK", "MSET", "{a}gone", "1", "{a}stays", "1")
		move := begin(t, "a")
		testredis.Must(t, move.MoveKeys("{a}gone"))
		c.Expect("2", "INCR", "{a}stays")
		c.SendAll("INCR {a}gone", "TRYSPIN a 1 1h", "INCR {a}gone", "TRYSPIN a 1 1h", "EVAL return(redis.call('INCR',KEYS[1])) 1 {a}gone")
		c.ExpectAll(t, "2", "1", "3", "0", "4")
		c.SendAll("MULTI", "INCR {a}gone", "INCR {a}gone", "EXEC")
		c.ExpectAll(t, "OK", "QUEUED", "QUEUED", "[5 6]")

		// These need keys on both sides, or one that is on neither, so they wait for the end.
		gate.AwaitMore(t, refusals, func() { c.SendAll("MULTI", "INCR {a}stays", "INCR {a}gone", "EXEC", "COUNTER.INCR a ID r") })
		testredis.Must(t, move.Finish())
		c.ExpectAll(t, "OK", "QUEUED", "QUEUED", "[3 7]", "1")
		testredis.Dial(t, move.To.Addr()).Expect(`["3" "7" "1" "1"]`, "MGET", "{a}stays", "{a}gone", "{a}:spins", "{a}:counter")
	})

	t.Run("a pipeline follows MOVED in order", func(t *testing.T) {
		c := gate.Dial(t)
		var commands, replies []string
		for i := range 50 {
			commands = append(commands, "COUNTER.INCR b MAX 999", "GET {b}:counter")
			replies = append(replies, strconv.Itoa(i+1), strconv.Quote(strconv.Itoa(i+1)))
		}
		move := begin(t, "b")
		handOver(t, move.To, "b", move.To, move.From)
		c.SendAll(commands...)
		c.ExpectAll(t, replies...)
		testredis.Must(t, move.Finish())
	})

	t.Run("a redirected command does not run after a later one", func(t *testing.T) {
		c := gate.Dial(t)
		c.Expect("1", "INCR", "{c}stays")
		move := begin(t, "c")
		c.SendAll("INCR {c}new", "INCR {c}stays")
		c.ExpectAll(t, "-UNAVAILABLE ...", "2")
		testredis.Must(t, move.Finish())
		c.Expect("nil", "GET", "{c}new")
	})

	t.Run("a merged call is taken apart", func(t *testing.T) {
		c := gate.Dial(t)
		take := func(name string) string { return "QUOTA.TAKE " + name + " d LIMIT 9 WINDOW 1h" }
		c.SendAll(take("stays"), take("gone"))
		c.ExpectAll(t, "[1 9 8 ...", "[1 9 8 ...")
		move := begin(t, "d")
		testredis.Must(t, move.MoveKeys("{d}:quota:gone"))
		c.SendAll(take("stays"), take("gone"), take("new"), take("stays"))
		c.ExpectAll(t, "[1 9 7 ...", "[1 9 7 ...", "[1 9 8 ...", "[1 9 6 ...")
		testredis.Must(t, move.Finish())
		c.Expect(`["3" "2" "1"]`, "MGET", "{d}:quota:stays", "{d}:quota:gone", "{d}:quota:new")
	})

	t.Run("a merged call deletes a key that it needs again", func(t *testing.T) {
		c := gate.Dial(t)
		c.Int("LOCK.ACQUIRE", "h", "token", "1h")
		c.Expect("0", "LOCK.RELEASE", "h", "other")
		move := begin(t, "h")
		c.SendAll("LOCK.RELEASE h token", "LOCK.RELEASE h other")
		c.ExpectNext("1")
		testredis.Must(t, move.Finish())
		// Some server versions check each access of a script, and some only the call.
		if reply := c.Read(); !reply.Matches("0") && reply.Class() != "UNCERTAIN" {
			t.Fatalf("got %v, want 0 or UNCERTAIN", reply)
		}
	})

	t.Run("a board's only member gets its score and its data", func(t *testing.T) {
		c := gate.Dial(t)
		c.Expect(`[1 0 "19" 1]`, "BOARD.SUBMIT", "solo", "m", "19", "DATA", "old")
		move := begin(t, "solo")
		c.Expect(`[1 0 "20" 1]`, "BOARD.SUBMIT", "solo", "m", "20", "DATA", "new")
		testredis.Must(t, move.Finish())
		c.Expect(`[[0 "m" "20" "new"]]`, "BOARD.TOP", "solo")
	})

	t.Run("WATCH", func(t *testing.T) {
		c, rival := gate.Dial(t), gate.Dial(t)
		transact := func(key, want string) {
			t.Helper()
			c.SendAll("MULTI", "INCR "+key, "EXEC")
			c.ExpectAll(t, "OK", "QUEUED", want)
		}
		c.Expect("OK", "MSET", "{e}gone", "1", "{e}stays", "1")
		c.Expect("OK", "WATCH", "{e}gone")
		move := begin(t, "e")
		testredis.Must(t, move.MoveKeys("{e}gone"))
		transact("{e}gone", "nil")

		c.Expect("OK", "WATCH", "{e}gone")
		transact("{e}gone", "[2]")
		c.Expect("OK", "WATCH", "{e}gone")
		rival.Expect("3", "INCR", "{e}gone")
		transact("{e}gone", "nil")

		// The watch is on the new owner, which must not be trusted with a key that it does not have yet.
		c.Expect("OK", "WATCH", "{e}gone")
		transact("{e}stays", "nil")
		c.Expect("OK", "WATCH", "{e}gone")
		c.Expect("-UNAVAILABLE ...", "WATCH", "{e}stays")
		transact("{e}gone", "nil")

		testredis.Must(t, move.Finish())
		c.Expect(`["3" "1"]`, "MGET", "{e}gone", "{e}stays")
	})

	t.Run("a script's own error is no redirect", func(t *testing.T) {
		slot, _, other := locate(t, cluster, "f")
		expectNoResend(t, gate.Dial(t), fmt.Sprint(slot, " ", other.Addr()))
	})

	t.Run("a held lock, for callers that do not queue", func(t *testing.T) {
		c := gate.Dial(t)
		fence := c.Do("LOCK.ACQUIRE", "held", "t", "1h").String()
		move := begin(t, "held")
		c.Expect("nil", "LOCK.ACQUIRE", "held", "u", "1h", "REPLICAS", "1")
		c.Expect(fence, "LOCK.ACQUIRE", "held", "t", "1h", "RENEW", "2h")
		testredis.Must(t, move.Finish())
	})

	t.Run("to a master with no slots", func(t *testing.T) {
		c := gate.Dial(t)
		fresh, err := cluster.AddMaster()
		testredis.Must(t, err)
		slot, _, _ := locate(t, cluster, "g")
		move, err := cluster.BeginMigration(slot, fresh)
		testredis.Must(t, err)
		c.Expect("1", "COUNTER.INCR", "g", "MAX", "9")
		testredis.Must(t, move.Finish())
		c.Expect("2", "COUNTER.INCR", "g", "MAX", "9")
		testredis.Dial(t, fresh.Addr()).Expect(`"2"`, "GET", "{g}:counter")
	})
}

// handOver gives an empty slot away faster than Migration.Finish, so that the sidecar's map is likely still old.
func handOver(t *testing.T, to *launch.Server, tag string, tell ...*launch.Server) {
	t.Helper()
	heir := testredis.Dial(t, to.Addr())
	id, slot := heir.Do("CLUSTER", "MYID").Text, heir.Do("CLUSTER", "KEYSLOT", tag).Text
	for _, node := range tell {
		testredis.Dial(t, node.Addr()).Expect("OK", "CLUSTER", "SETSLOT", slot, "NODE", id)
	}
}

// expectNoResend has scripts write and then return errors that would otherwise prove that nothing ran.
func expectNoResend(t *testing.T, c *testredis.Client, target string) {
	t.Helper()
	runs := 0
	for _, fake := range []string{"MOVED " + target, "ASK " + target, "NOSCRIPT no", "TRYAGAIN no", "LOADING no", "CLUSTERDOWN no", "READONLY no"} {
		want := "-" + strings.Fields(fake)[0] + " ..."
		c.Expect(want, "EVAL", writeThenFail, "1", "{f}:runs", fake)
		c.Expect(want, "WRITE.FAIL", "f", fake)
		c.Expect("-...", "EVAL", "redis.call('INCR', KEYS[1]) error({err = ARGV[1]})", "1", "{f}:runs", fake)
		c.Expect("OK", "MULTI")
		c.Expect("QUEUED", "WRITE.FAIL", "f", fake)
		c.Expect("["+want+"]", "EXEC")
		runs += 4
		c.Expect(strconv.Quote(strconv.Itoa(runs)), "GET", "{f}:runs")
	}
}

func TestFakeRedirectOnOneServer(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	expectNoResend(t, start(t, server.URL(), patient).Dial(t), "1 "+server.Addr())
}

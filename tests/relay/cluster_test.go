package relay

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// The keys a, b and c are on three different masters.
func TestAClusterLooksLikeOneServer(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	gate := audited(t, cluster.URL())

	t.Run("commands", func(t *testing.T) {
		testredis.PlayClients(t, gate.Addr(), `
			a RANDOMKEY => nil
			a SET a 1 => OK
			a RANDOMKEY => "a"
			a SET b 2
			a SET c 3
			a MGET c none a b a
			a DBSIZE
			a => OK
			a => OK
			a => ["3" nil "1" "2" "1"]
			a => 3
			a EXISTS a b none a => 3
			a TOUCH a b c => 3
			a DEL a none b => 2
			a UNLINK b c => 1
			a MSET a 1 b 2 => -CROSSSLOT ...
			a MSET {a}1 1 {a}2 2 => OK
			a SELECT 0 => OK
			a SELECT 1 => -ERR ...
			a CLUSTER NODES => -ERR This instance has cluster support disabled
			a INFO cluster => ...cluster_enabled:0...
			a SCAN 1023 => -ERR invalid cursor
			a SCAN 0 COUNT x => -ERR value is not an integer...
			a BLPOP c 0
			b RPUSH c job => 1
			a => ["c" "job"]
			a FLUSHALL => OK
			a DBSIZE => 0`)
	})

	t.Run("transactions", func(t *testing.T) {
		testredis.PlayClients(t, gate.Addr(), `
			a WATCH {a}1 => OK
			a MULTI => OK
			a COUNTER.INCR a => QUEUED
			a MGET {a}:counter {a}1 => QUEUED
			a EXEC => [1 ["1" nil]]
			a MULTI => OK
			a SET a 1 => QUEUED
			a SET b 1 => -CROSSSLOT ...
			a DBSIZE => -ERR ... cannot be part of a transaction
			a EXEC => -EXECABORT ...
			a WATCH a b => -CROSSSLOT ...
			a MULTI => OK
			a SET a 1 => QUEUED
			a EXEC => nil
			a FLUSHDB => OK`)
	})

	t.Run("SCAN and KEYS", func(t *testing.T) {
		c, want := gate.Dial(t), []string{}
		for i := range 300 {
			want = append(want, "key:"+strconv.Itoa(i))
			c.Expect("OK", "SET", want[i], "v")
		}
		slices.Sort(want)
		c.Expect("OK", "SET", "other", "v")
		seen := map[string]bool{}
		for cursor := ""; cursor != "0"; {
			page := c.Do("SCAN", max(cursor, "0"), "MATCH", "key:*", "COUNT", "7")
			cursor = page.Elems[0].Text
			for _, key := range page.Elems[1].Strings() {
				seen[key] = true
			}
		}
		scanned, listed := slices.Sorted(maps.Keys(seen)), slices.Sorted(slices.Values(c.Do("KEYS", "key:*").Strings()))
		if !slices.Equal(scanned, want) || !slices.Equal(listed, want) {
			t.Errorf("of %d keys, SCAN found %d and KEYS %d", len(want), len(scanned), len(listed))
		}
		c.Expect("301", "DBSIZE")
		c.Expect("OK", "FLUSHDB")
		for _, node := range cluster.Nodes {
			testredis.Dial(t, node.Addr()).Expect("0", "DBSIZE")
		}
	})

	t.Run("scripts and functions", func(t *testing.T) {
		c := gate.Dial(t)
		onEveryMaster := func(want, command, name string) {
			for _, key := range []string{"a", "b", "c"} {
				c.Expect(want, command, name, "1", key)
			}
		}
		sha := c.Do("SCRIPT", "LOAD", "return 7").Text
		onEveryMaster("7", "EVALSHA", sha)
		c.Expect("[1 0]", "SCRIPT", "EXISTS", sha, "none")
		testredis.Dial(t, cluster.Nodes[1].Addr()).Expect("OK", "SCRIPT", "FLUSH")
		c.Expect("[0]", "SCRIPT", "EXISTS", sha)
		c.Expect("OK", "SCRIPT", "FLUSH")
		onEveryMaster("-NOSCRIPT ...", "EVALSHA", sha)
		c.Expect("-NOTBUSY ...", "SCRIPT", "KILL")
		if has(c, "FUNCTION") {
			c.Expect(`"lib"`, "FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('eight', function() return 8 end)")
			onEveryMaster("8", "FCALL", "eight")
			c.Expect("OK", "FUNCTION", "DELETE", "lib")
			onEveryMaster("-ERR Function not found", "FCALL", "eight")
		}
	})

	t.Run("pub/sub", func(t *testing.T) { checkPubSub(t, gate) })

	t.Run("a write that only some masters make is UNCERTAIN", func(t *testing.T) {
		testredis.Dial(t, cluster.Nodes[0].Addr()).Expect("OK", "CONFIG", "SET", "min-replicas-to-write", "1")
		testredis.PlayClients(t, gate.Addr(), `
			a SET a 1 => OK
			a DEL a b => -UNCERTAIN only part of the cluster confirmed it (NOREPLICAS ...
			a GET a => nil`)
	})

	t.Run("a question that only some masters answer gets their error", func(t *testing.T) {
		testredis.Dial(t, cluster.Nodes[0].Addr()).Expect("OK", "ACL", "SETUSER", "default", "-script")
		testredis.PlayClients(t, gate.Addr(), `a SCRIPT EXISTS none => -NOPERM ...`)
	})
}

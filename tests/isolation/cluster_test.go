package isolation

import (
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestOnACluster(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	gate := start(t, cluster.URL(), hasty)
	locate := func(t *testing.T, key string) (slot int, owner, other *launch.Server) {
		t.Helper()
		slot, owner, other, err := cluster.Locate(key)
		testredis.Must(t, err)
		return slot, owner, other
	}

	t.Run("a client that has long been blocked follows its slot", func(t *testing.T) {
		slot, owner, other := locate(t, "q")
		popper, mover := gate.Dial(t), gate.Dial(t)
		popper.SendAll("BLPOP {q}a 0", "INCR {q}n")
		mover.SendAll("BLMOVE {q}b {q}b LEFT RIGHT 3600")
		testredis.AwaitBlocked(t, owner, 2)
		time.Sleep(hasty * 3 / 2)
		testredis.Must(t, cluster.MigrateSlot(slot, other))

		c := gate.Dial(t)
		c.Expect("1", "RPUSH", "{q}a", "job")
		c.Expect("1", "RPUSH", "{q}b", "job")
		popper.ExpectAll(t, `["{q}a" "job"]`, "1")
		mover.ExpectAll(t, `"job"`)
	})

	t.Run("a subscriber whose slot moves is closed", func(t *testing.T) {
		slot, owner, other := locate(t, "c")
		if testredis.Dial(t, owner.Addr()).Do("SPUBLISH", "c", "nobody").Err() != nil {
			t.Skip("shard channels came with Redis 7")
		}
		resp2, resp3, leaver := gate.Dial(t), gate.Dial(t), gate.Dial(t)
		resp2.Expect(`["ssubscribe" "c" 1]`, "SSUBSCRIBE", "c")
		resp3.Play(`
			HELLO 3 => {...}
			SSUBSCRIBE c => >["ssubscribe" "c" 1]
			SSUBSCRIBE a => >["ssubscribe" "a" 2]`)
		// The same words from Redis, when the client has asked for them, are no reason to close it.
		leaver.Play(`
			SSUBSCRIBE a => ["ssubscribe" "a" 1]
			SSUBSCRIBE c => ["ssubscribe" "c" 2]
			SUNSUBSCRIBE c => ["sunsubscribe" "c" 1]`)

		testredis.Must(t, cluster.MigrateSlot(slot, other))
		resp2.ExpectClosed()
		resp3.ExpectClosed()
		gate.Dial(t).Int("SPUBLISH", "a", "hello")
		leaver.ExpectNext(`["smessage" "a" "hello"]`)
	})

	t.Run("a script can free memory at maxmemory", func(t *testing.T) {
		const remove = "return redis.call('DEL', KEYS[1])"
		_, owner, _ := locate(t, "m")
		direct := testredis.Dial(t, owner.Addr())
		direct.Expect("OK", "MSET", "{m}a", "1", "{m}b", "1", "{m}c", "1")
		sha := direct.Do("SCRIPT", "LOAD", remove).Text
		direct.Expect("OK", "CONFIG", "SET", "maxmemory", "1")
		defer direct.Expect("OK", "CONFIG", "SET", "maxmemory", "0")
		direct.Expect("1", "EVAL", remove, "1", "{m}a")

		c := gate.Dial(t)
		c.Expect(`"1"`, "EVAL", "return redis.call('GET', KEYS[1])", "1", "{m}b")
		c.Expect("1", "EVAL", remove, "1", "{m}b")
		c.Expect("1", "EVALSHA", sha, "1", "{m}c")
		c.Expect("-...OOM ...", "EVAL", "return redis.call('SET', KEYS[1], 1)", "1", "{m}d")

		// However it is sent, a script that wrote must not run again for an error of its own making.
		direct.Expect("OK", "CONFIG", "SET", "maxmemory", "0")
		c.Expect("-OOM ...", "EVAL", "redis.call('INCR', KEYS[1]) return {err = ARGV[1]}", "1", "{m}runs",
			"OOM command not allowed when used memory > 'maxmemory'.")
		direct.Expect(`"1"`, "GET", "{m}runs")
	})
}

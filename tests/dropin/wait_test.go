package dropin

import (
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestWaitIsAsInRedis(t *testing.T) {
	t.Parallel()
	onBothSides(t, func(t *testing.T, server *launch.Server, addr string) {
		replica := testredis.Replica(t, server)
		c := testredis.Dial(t, addr)
		c.SendAll("SET k 1", "WAIT 1 0")
		c.ExpectAll(t, "OK", "1")
		testredis.Dial(t, replica.Addr()).Expect(`"1"`, "GET", "k")
		c.Play(`
			WAIT 2 50 => 1
			WAIT one 0 => -ERR value is not an integer or out of range
			WAIT 1 -1 => -ERR timeout is negative
			WAIT 1 => -ERR wrong number of arguments ...`)

		// A connection that has written nothing would count this replica.
		thaw := freeze(t, replica)
		c.Play(`
			SET k 2 => OK
			WAIT 1 50 => 0
			WAIT 1 50 => 0
			MULTI => OK
			SET k 3 => QUEUED
			WAIT 1 0 => QUEUED
			EXEC => [OK ...]`)
		c.Send("WAIT", "1", "0")
		testredis.AwaitBlocked(t, server, 1)
		thaw()
		c.ExpectNext("1")
		testredis.Dial(t, replica.Addr()).Play("GET k => \"3\"\nDBSIZE => 1")
	})
}

func TestWaitAOFIsAsInRedis(t *testing.T) {
	t.Parallel()
	onBothSides(t, func(t *testing.T, server *launch.Server, addr string) {
		c := testredis.Dial(t, addr)
		direct := testredis.Dial(t, server.Addr())
		if direct.Do("COMMAND", "INFO", "WAITAOF").Elems[0].IsNil() {
			c.Expect("-ERR unknown command ...", "WAITAOF", "0", "0", "0")
			return
		}
		c.Expect("-ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.", "WAITAOF", "1", "0", "0")
		direct.Expect("OK", "CONFIG", "SET", "appendonly", "yes", "appendfsync", "always")
		c.Play(`
			SET k 1 => OK
			WAITAOF 1 0 0 => [1 0]
			WAITAOF 1 1 50 => [1 0]`)
	})
}

func TestWaitCoversOwnCommands(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	replica := testredis.Replica(t, server)
	gate := start(t, server.URL(), patient, "")
	freeze(t, replica)
	for _, write := range []string{"TRYSPIN asha", "LOCK.ACQUIRE job a 1m WAIT 1s", "EVAL return(redis.call('INCR','n')) 0"} {
		c := gate.Dial(t)
		c.SendAll(write, "WAIT 1 50")
		c.ExpectAll(t, "...", "0")
	}
}

func TestWaitCountsTheLeastOfTheMastersWrittenTo(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1})
	gate := start(t, cluster.URL(), patient, "")
	_, owners := keysApart(t, cluster)
	replicas, err := cluster.ReplicasOf(owners[1])
	testredis.Must(t, err)

	thaw := freeze(t, replicas[0])
	c := gate.Dial(t)
	c.Play(`
		SET a 1 => OK
		GET b => nil
		WAIT 1 0 => 1
		SET b 1 => OK
		SET a 2 => OK
		WAIT 1 50 => 0`)
	thaw()
	c.Play("WAIT 1 0 => 1\nDBSIZE => 2")
}

func TestWaitDoesNotCountForAWriteThatARestartLost(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	testredis.Replica(t, server)
	gate := start(t, server.URL(), patient, "")
	loser := gate.Dial(t)
	loser.Expect("OK", "SET", "lost", "1")
	testredis.Must(t, server.Restart(launch.LoseData))

	other := gate.Dial(t)
	other.Await(t, "OK", "SET", "new", "1")
	other.Expect("1", "WAIT", "1", "0")
	loser.Play(`
		SET later 1 => OK
		WAIT 1 50 => 0
		SET lost 1 => OK
		WAIT 1 0 => 1`)
}

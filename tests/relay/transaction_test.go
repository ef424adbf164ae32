package relay

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestTransactions(t *testing.T) {
	t.Parallel()
	_, gate := start(t)
	for name, dialogue := range map[string]string{
		"own, local and ordinary commands together": `
			a MULTI => OK
			a TRYSPIN p 1 60 => QUEUED
			a PING => QUEUED
			a TRYSPIN p 1 60 => QUEUED
			a BOARD.ADD p asha 120 => QUEUED
			a LPUSH {p}:spins x => QUEUED
			a BOARD.TOP p => QUEUED
			a BLPOP {p}:none 0 => QUEUED
			b EXISTS {p}:spins => 0
			b SCRIPT FLUSH => OK
			a EXEC => [1 PONG 0 1 -WRONGTYPE ... [[0 "asha" "120"]] nil]`,
		"an own command breaks a WATCH": `
			a WATCH {n}:counter => OK
			b COUNTER.INCR n => 1
			a MULTI => OK
			a COUNTER.INCR n => QUEUED
			a EXEC => nil
			a COUNTER.GET n => 1`,
		"a WATCH remembers its database, and ends with its transaction": `
			a WATCH w => OK
			a SELECT 1 => OK
			a HELLO 3 => {...
			a SET w 1 => OK
			a MULTI => OK
			a HGETALL none => QUEUED
			a GET w => QUEUED
			a EXEC => [{} "1"]
			a WATCH w => OK
			a SET w 2 => OK
			a RESET => RESET
			a MULTI => OK
			a EXEC => []`,
		"a WATCH does not pass to the next user of its connection": `
			a WATCH v => OK
			a UNWATCH => OK
			b WATCH u => OK
			a SET v 1 => OK
			b MULTI => OK
			b EXEC => []`,
		"a nested MULTI or WATCH is only an error": `
			a MULTI => OK
			a MULTI => -ERR MULTI calls can not be nested
			a WATCH k => -ERR WATCH inside MULTI is not allowed
			a EXEC => []`,
		"EXEC with arguments ends the transaction": `
			a MULTI => OK
			a EXEC now => -EXECABORT ... wrong number of arguments...
			a EXEC => -ERR EXEC without MULTI`,
	} {
		t.Run(name, func(t *testing.T) { testredis.PlayClients(t, gate.Addr(), dialogue) })
	}
}

func TestARefusalAbortsTheTransaction(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: "upstream: {timeout: 60s}\nlimits: {max_request: 64KiB}"})
	for command, class := range map[string]string{
		"NOSUCH": "ERR", "GET": "ERR", "SELECT 1": "ERR", "HELLO 3": "ERR", "MONITOR": "ERR", "COUNTER.INCR k BY x": "ERR",
		"LOCK.ACQUIRE k token 1s WAIT 1s": "ERR", "FLUSHALL": "POLICY", "DEL {k}:lock": "POLICY", "GET other": "CROSSSLOT",
		"TRYSPIN other": "CROSSSLOT", "SET k " + strings.Repeat("v", 65_000): "ERR",
	} {
		testredis.PlayClients(t, gate.Addr(), `
			a MULTI => OK
			a SET k v => QUEUED
			a `+command+` => -`+class+` ...
			a GET k => QUEUED
			a EXEC => -EXECABORT ...
			a GET k => nil`)
	}
}

func TestRedisRefusingAQueuedCommandAbortsTheTransaction(t *testing.T) {
	t.Parallel()
	server, gate := start(t)
	testredis.Dial(t, server.Addr()).Expect("OK", "CONFIG", "SET", "maxmemory", "1")
	testredis.PlayClients(t, gate.Addr(), `
		a MULTI => OK
		a SET k v => QUEUED
		a EXEC => -EXECABORT ...
		a GET k => nil`)
}

func TestALostWatchNeverLetsTheTransactionRun(t *testing.T) {
	t.Parallel()
	server, gate := start(t)
	c := gate.Dial(t)
	c.Expect("OK", "WATCH", "k")
	testredis.Dial(t, server.Addr()).Do("CLIENT", "KILL", "TYPE", "normal")
	c.Expect("OK", "MULTI")
	c.Expect("QUEUED", "SET", "k", "v")
	c.Expect("nil", "EXEC")
	c.Expect("nil", "GET", "k")
}

func TestTransactionsOpenNoConnectionEach(t *testing.T) {
	t.Parallel()
	server, gate := start(t)
	before := stat(t, server, "total_connections_received")
	for i := range 300 {
		watch := []string{"", "a WATCH n => OK\n"}[i%2]
		testredis.PlayClients(t, gate.Addr(), watch+"a MULTI => OK\na INCR n => QUEUED\na EXEC => ["+strconv.Itoa(i+1)+"]")
	}
	if opened := stat(t, server, "total_connections_received") - before; opened > 15 {
		t.Errorf("300 transactions opened %d connections", opened)
	}
}

func TestWatchKeepsRacersFromLosingUpdates(t *testing.T) {
	t.Parallel()
	_, gate := start(t)
	const racers = 10
	// race has all prepare a write before any makes it, and returns how many writes went through.
	race := func(first string) (won int64) {
		var clients []*testredis.Client
		for range racers {
			c := gate.Dial(t)
			c.Do(strings.Fields(first)...)
			c.Expect("OK", "MULTI")
			c.Expect("QUEUED", "INCR", first[len(first)-1:])
			clients = append(clients, c)
		}
		var running sync.WaitGroup
		for _, c := range clients {
			running.Go(func() { _, _ = c.Conn.Do("EXEC") })
		}
		running.Wait()
		return clients[0].Int("GET", first[len(first)-1:])
	}
	if watched, naive := race("WATCH a"), race("GET b"); watched != 1 || naive != racers {
		t.Errorf("%d writes went through with WATCH, and %d without", watched, naive)
	}
}

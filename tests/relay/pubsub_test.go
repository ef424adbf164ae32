package relay

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// dialogues hold on one server and on a cluster. Each leaves no subscription behind.
var dialogues = map[string]string{
	"channels and patterns": `
		a UNSUBSCRIBE => ["unsubscribe" nil 0]
		a SUBSCRIBE one two => ["subscribe" "one" 1]
		a => ["subscribe" "two" 2]
		a PSUBSCRIBE t* => ["psubscribe" "t*" 3]
		a GET k => -ERR Can't execute 'get'...
		b PUBSUB NUMSUB one => ["one" 1]
		b PUBLISH two mark => 2
		a PING hi => ["message" "two" "mark"]
		a => ["pmessage" "t*" "two" "mark"]
		a => ["pong" "hi"]
		a UNSUBSCRIBE two one => ["unsubscribe" "two" 2]
		a => ["unsubscribe" "one" 1]
		a PUNSUBSCRIBE => ["punsubscribe" "t*" 0]
		a PING => PONG
		b PUBLISH two late => 0`,
	"pushes in RESP3 follow the reply that caused them": `
		a HELLO 3 => {...
		a SUBSCRIBE self => >["subscribe" "self" 1]
		a GET none => nil
		a PING => PONG
		a HELLO 2 => -ERR ...` + strings.Repeat(`
		a PUBLISH self x => 1
		a => >["message" "self" "x"]
		a EVAL redis.call("publish","self","y")return(7) 0 => 7
		a => >["message" "self" "y"]`, 50) + `
		a SUBSCRIBE other => >["subscribe" "other" 2]
		a MULTI => OK
		a PUBLISH self z => QUEUED
		a UNSUBSCRIBE self => QUEUED
		a PING => QUEUED
		a UNSUBSCRIBE => QUEUED
		a EXEC => [1 >["unsubscribe" "self" 1] PONG >["unsubscribe" "other" 0]]
		a => >["message" "self" "z"]
		a PING => PONG`,
	"SUBSCRIBE inside MULTI misses nothing after the transaction": `
		a MULTI => OK
		a SUBSCRIBE changes => QUEUED
		a PUBLISH changes x => QUEUED
		b PUBLISH changes early => 0
		a EXEC => [["subscribe" "changes" 1] 1]
		a => ["message" "changes" "x"]
		a UNSUBSCRIBE => ["unsubscribe" "changes" 0]`,
	"a transaction that does not run subscribes to nothing": `
		a WATCH w => OK
		b SET w 1 => OK
		a MULTI => OK
		a SUBSCRIBE never => QUEUED
		a EXEC => nil
		a PING => PONG
		a MULTI => OK
		a UNSUBSCRIBE => QUEUED
		a SUBSCRIBE never => -ERR SUBSCRIBE inside MULTI needs...
		a EXEC => -EXECABORT ...`,
	"RESET and QUIT end subscriptions": `
		a SUBSCRIBE brief => ["subscribe" "brief" 1]
		a RESET => RESET
		a GET none => nil
		a SUBSCRIBE brief => ["subscribe" "brief" 1]
		a QUIT => OK`,
}

// The three channels are on three masters of a cluster.
const shardDialogue = `
	a SSUBSCRIBE a => ["ssubscribe" "a" 1]
	a SSUBSCRIBE b => ["ssubscribe" "b" 2]
	a SUBSCRIBE plain => ["subscribe" "plain" 1]
	a SSUBSCRIBE c => ["ssubscribe" "c" 3]
	b PUBSUB SHARDNUMSUB a => ["a" 1]
	b PUBSUB SHARDCHANNELS c* => ["c"]
	b SPUBLISH a x => 1
	a PING => ["smessage" "a" "x"]
	a => ["pong" ""]
	a SUNSUBSCRIBE b => ["sunsubscribe" "b" 2]
	a UNSUBSCRIBE => ["unsubscribe" "plain" 0]
	b SPUBLISH c y => 1
	a => ["smessage" "c" "y"]
	a SUNSUBSCRIBE => ["sunsubscribe" ... 1]
	a => ["sunsubscribe" ... 0]
	a PING => PONG`

func checkPubSub(t *testing.T, gate *testgate.Gate) {
	for name, dialogue := range dialogues {
		t.Run(name, func(t *testing.T) { testredis.PlayClients(t, gate.Addr(), dialogue) })
	}
	if has(gate.Dial(t), "SSUBSCRIBE") {
		t.Run("shards", func(t *testing.T) { testredis.PlayClients(t, gate.Addr(), shardDialogue) })
	}
}

func TestPubSub(t *testing.T) {
	t.Parallel()
	_, gate := start(t)
	checkPubSub(t, gate)
}

func TestMessagesAndRepliesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	_, gate := start(t)
	c, publisher := gate.Dial(t), gate.Dial(t)
	c.Do("HELLO", "3")
	c.Do("SUBSCRIBE", "numbers")
	const count = 2000
	for i := range count {
		publisher.Send("PUBLISH", "numbers", strconv.Itoa(i))
		c.Send("INCR", "n")
	}
	for messages, replies := 0, 0; messages+replies < 2*count; {
		if next := c.Read(); next.Matches(`>["message" "numbers" "` + strconv.Itoa(messages) + `"]`) {
			messages++
		} else if replies++; next.Text != strconv.Itoa(replies) {
			t.Fatalf("got %v after %d messages and %d replies", next, messages, replies-1)
		}
	}
}

func TestABrokenLinkClosesTheSubscriber(t *testing.T) {
	t.Parallel()
	server, gate := start(t)
	c := gate.Dial(t)
	c.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")
	testredis.Dial(t, server.Addr()).Expect("1", "CLIENT", "KILL", "TYPE", "pubsub")
	c.ExpectClosed()
}

func TestASubscriberThatNeverReadsIsDropped(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: "upstream: {timeout: 60s}\nlimits: {max_client_output: 1MiB}"})
	gate.Dial(t).Do("SUBSCRIBE", "flood")
	publisher, message := gate.Dial(t), strings.Repeat("m", 256<<10)
	testredis.Eventually(t, "the subscription is gone", func() bool { return publisher.Int("PUBLISH", "flood", message) == 0 })
	if dropped := gate.Metric(t, `atomgate_clients_dropped_total{reason="max_client_output"}`); dropped != 1 {
		t.Errorf("%v clients were dropped for their output", dropped)
	}
}

func TestSubscribersLeaveNothingBehind(t *testing.T) {
	server, gate := start(t)
	gate.Dial(t).Expect("nil", "GET", "k")
	connections, goroutines := stat(t, server, "connected_clients"), runtime.NumGoroutine()
	for i := range 1000 {
		ending := []string{"", `a UNSUBSCRIBE => ["unsubscribe" "c" 0]`, "a RESET => RESET"}[i%3]
		testredis.PlayClients(t, gate.Addr(), `a SUBSCRIBE c => ["subscribe" "c" 1]`+"\n"+ending)
	}
	// A lane may have opened its second connection meanwhile.
	testredis.Eventually(t, "connections and goroutines are gone", func() bool {
		return stat(t, server, "connected_clients") <= connections+2 && runtime.NumGoroutine() <= goroutines+4
	})
}

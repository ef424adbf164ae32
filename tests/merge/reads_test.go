package merge_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const readers = 80

// callsOf returns how often Redis has run a command.
func callsOf(direct *testredis.Client, command string) int {
	_, after, _ := strings.Cut(direct.Do("INFO", "commandstats").Text, "cmdstat_"+command+":calls=")
	digits, _, _ := strings.Cut(after, ",")
	calls, _ := strconv.Atoi(digits)
	return calls
}

// crowd is many clients of a sidecar whose Redis is behind a relay.
type crowd struct {
	gate    *testgate.Gate
	relay   *testredis.Relay
	direct  *testredis.Client
	clients []*testredis.Client
}

func newCrowd(t *testing.T) *crowd {
	server := testredis.Server(t)
	c := &crowd{relay: testredis.NewRelay(t, server.Addr()), direct: testredis.Dial(t, server.Addr())}
	c.gate = testgate.Start(t, testgate.Options{Upstream: c.relay.URL(), YAML: patient})
	for range readers {
		c.clients = append(c.clients, c.gate.Dial(t))
	}
	return c
}

// askTogether has some clients send a command while Redis is stalled, so that they wait together.
func (c *crowd) askTogether(t *testing.T, clients int, args ...string) {
	c.relay.Stall()
	defer c.relay.Resume()
	for _, client := range c.clients[:clients] {
		client.Send(args...)
	}
	testredis.Eventually(t, "all to wait", func() bool { return c.gate.Metric(t, "atomgate_lane_depth") >= float64(clients) })
}

func (c *crowd) expect(clients int, want string) {
	for _, client := range c.clients[:clients] {
		client.ExpectNext(want)
	}
}

func TestReadsThatWaitTogetherGoOnce(t *testing.T) {
	t.Parallel()
	c := newCrowd(t)
	c.clients[0].Expect("2", "BOARD.ADD", "game", "asha", "9", "ravi", "7.5")
	for _, read := range []struct{ command, inRedis, want string }{
		{"BOARD.TOP game", "zrevrange", `[[0 "asha" "9"] [1 "ravi" "7.5"]]`},
		{"BOARD.AMONG game ravi", "zscore", `[[1 "ravi" "7.5"]]`},
	} {
		c.direct.Expect("OK", "CONFIG", "RESETSTAT")
		c.askTogether(t, readers, strings.Fields(read.command)...)
		c.expect(readers, read.want)
		if calls := callsOf(c.direct, read.inRedis); calls == 0 || calls >= readers {
			t.Errorf("%s: Redis ran %s %d times for %d clients", read.command, read.inRedis, calls, readers)
		}
	}
}

func TestAReadThatHasBeenSentIsNotShared(t *testing.T) {
	t.Parallel()
	c := newCrowd(t)
	early, late := c.clients[0], c.clients[1]
	early.Expect("1", "BOARD.ADD", "game", "asha", "1")
	held := c.relay.HoldReply("ZREVRANGE")
	early.Send("BOARD.TOP", "game")
	held.Wait()
	c.direct.Expect("0", "ZADD", "{game}:board", "2", "asha")
	late.Send("BOARD.TOP", "game")
	testredis.Eventually(t, "both to wait", func() bool { return c.gate.Metric(t, "atomgate_lane_depth") >= 2 })
	held.Release()
	early.ExpectNext(`[[0 "asha" "1"]]`)
	late.ExpectNext(`[[0 "asha" "2"]]`)
}

func TestSharersOutliveALostOrLargeReply(t *testing.T) {
	t.Parallel()
	const few = 6
	c := newCrowd(t)
	c.clients[0].Expect("1", "BOARD.ADD", "game", "asha", "1")
	c.relay.CutReply("ZREVRANGE")
	c.askTogether(t, few, "BOARD.TOP", "game")
	c.expect(few, `[[0 "asha" "1"]]`)

	for n := range 3 {
		c.direct.Expect("1", "ZADD", "{large}:board", strconv.Itoa(n), fmt.Sprint(n, strings.Repeat("x", 400<<10)))
	}
	const large = `[[0 "2x..." "2"] [1 "1x..." "1"] [2 "0x..." "0"]]`
	c.askTogether(t, few, "BOARD.TOP", "large")
	c.expect(few, large)

	lone := c.clients[few]
	lone.SendAll("BOARD.TOP large", "BOARD.TOP large", "BOARD.SIZE large")
	lone.ExpectAll(t, large, large, "3")
}

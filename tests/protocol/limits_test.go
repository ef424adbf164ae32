package protocol

import (
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func underRaceDetector() bool {
	build, _ := debug.ReadBuildInfo()
	return slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestAMillionCommandsBeforeTheFirstRead(t *testing.T) {
	count := 1_000_000
	if underRaceDetector() {
		count = 200_000
	}
	gate := onServer(t, "")
	c, watcher := gate.Dial(t), gate.Dial(t)
	for range count / 10_000 {
		c.Write(strings.Repeat(testredis.Encode("INCR", "n"), 10_000))
	}
	testredis.Eventually(t, "all have run with no reply read", func() bool { return watcher.Do("GET", "n").Text == strconv.Itoa(count) })
	for i := 1; i <= count; i++ {
		if reply, err := c.Conn.Read(); err != nil || reply.Text != strconv.Itoa(i) {
			t.Fatalf("reply %d is %v, %v", i, reply, err)
		}
	}
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	t.Parallel()
	gate := onServer(t, "limits: {max_client_output: 1MiB}")
	deaf, other := gate.Dial(t), gate.Dial(t)
	other.Expect("OK", "SET", "k", strings.Repeat("v", 256<<10))
	// One reply at a time, so that only their sum can pass the limit.
	testredis.Eventually(t, "the client is dropped", func() bool {
		_ = deaf.Conn.Send("GET", "k")
		other.Expect("262144", "STRLEN", "k")
		return gate.Metric(t, `atomgate_clients_dropped_total{reason="max_client_output"}`) == 1
	})
	testredis.Eventually(t, "its connection is gone", func() bool { return gate.Metric(t, "atomgate_clients") == 1 })
}

func TestASlowClientDelaysNobody(t *testing.T) {
	t.Parallel()
	gate := onServer(t, "")
	deaf, halfway, other := gate.Dial(t), gate.Dial(t), gate.Dial(t)
	value := strings.Repeat("v", 1<<20)
	other.Expect("OK", "SET", "k", value)
	halfway.Write("*2\r\n$4\r\nECHO\r\n$2\r\na")
	// This is more than the sockets between them hold.
	deaf.Write(strings.Repeat(testredis.Encode("GET", "k"), 40) + testredis.Encode("SET", "done", "1"))
	testredis.Eventually(t, "the pipeline has run", func() bool { return other.Int("EXISTS", "done") == 1 })
	for i := range 100 {
		other.Expect(strconv.Itoa(i+1), "INCR", "n")
	}
	halfway.Write("b\r\n")
	halfway.ExpectNext(`"ab"`)
	for range 40 {
		if deaf.Read().Text != value {
			t.Fatal("a delayed reply was damaged")
		}
	}
}

func TestPipelinesOfLargeValuesAreBatched(t *testing.T) {
	t.Parallel()
	gate := onServer(t, "")
	c := gate.Dial(t)
	const depth = 2000
	before := gate.Metric(t, "atomgate_batch_size_count")
	c.Write(strings.Repeat(testredis.Encode("SET", "k", strings.Repeat("v", 1024)), depth))
	for range depth {
		c.ExpectNext("OK")
	}
	// A batch for each of redcon's reads would hold 3 commands.
	batches := gate.Metric(t, "atomgate_batch_size_count") - before
	if t.Logf("%d commands in %.0f batches", depth, batches); batches < 1 || depth/batches < 16 {
		t.Fail()
	}
}

// liveBytes collects twice, which also empties the pools.
func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}

// expectCost has each of many clients send input and read a reply of a known size, and bounds what one then costs, both ends counted.
func expectCost(t *testing.T, gate *testgate.Gate, input string, replySize, limit int) {
	const clients = 200
	before, request, reply := liveBytes(), []byte(input), make([]byte, 4096)
	for range clients {
		conn, err := net.Dial("tcp", gate.Addr())
		testredis.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		testredis.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err = conn.Write(request)
		var n int
		for left := replySize; left > 0 && err == nil; left -= n {
			n, err = conn.Read(reply)
		}
		testredis.Must(t, err)
	}
	cost := 0
	defer func() { t.Logf("%d bytes a connection", cost) }()
	testredis.Eventually(t, "connections are small", func() bool {
		cost = (liveBytes() - before) / clients
		return cost < limit
	})
}

func TestIdleConnectionsAreSmall(t *testing.T) {
	value := strings.Repeat("v", 200_000)
	for name, use := range map[string]struct{ input, reply string }{
		"after a command":  {"TRYSPIN p\r\n", ":1\r\n"},
		"after a big one":  {testredis.Encode("ECHO", value), "$200000\r\n" + value + "\r\n"},
		"after a pipeline": {strings.Repeat(testredis.Encode("PING"), 1000), strings.Repeat("+PONG\r\n", 1000)},
		"after many words": {testredis.Encode(append([]string{"ECHO"}, make([]string, 650)...)...), "-ERR"},
	} {
		t.Run(name, func(t *testing.T) { expectCost(t, onEmbedded(t, ""), use.input, len(use.reply), 32_000) })
	}
}

func TestMemoryFollowsBytesReceived(t *testing.T) {
	expectCost(t, onEmbedded(t, ""), "PING\r\n*1000000\r\n$60000000\r\nsome", len("+PONG\r\n"), 128<<10)
}

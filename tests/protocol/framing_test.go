package protocol

import (
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestBadFramesCloseOnlyTheirConnection(t *testing.T) {
	t.Parallel()
	gate := onEmbedded(t, "limits: {max_request: 1MiB}")
	bystander := gate.Dial(t)
	for input, cause := range map[string]string{
		"*1\r\n$9223372036854775807\r\n": "invalid bulk length",
		"*9223372036854775807\r\n":       "invalid multibulk length",
		"*1048577\r\n":                   "invalid multibulk length",
		"*01\r\n":                        "invalid multibulk length",
		"*" + strings.Repeat("1", 100):   "invalid multibulk length",
		"*1\r\n$04\r\nPING\r\n":          "invalid bulk length",
		"*1\r\n$+4\r\nPING\r\n":          "invalid bulk length",
		"*1\r\n$-1\r\n":                  "invalid bulk length",
		"*1\r\n$1048576\r\n":             "invalid bulk length...limits.max_request",
		"*1\r\n:1\r\n":                   "expected '$', got ':'",
		"*1\r\n$2\r\nPING\r\n":           "an argument is longer",
		"GET \"open\r\n":                 "unbalanced quotes",
		strings.Repeat("x", 70_000):      "too big inline request",
	} {
		c := gate.Dial(t)
		c.Write(testredis.Encode("SET", "k", "before") + input + testredis.Encode("SET", "k", "after"))
		c.ExpectNext("OK")
		c.ExpectNext("-ERR Protocol error: " + cause + "...")
		c.ExpectClosed()
		bystander.Expect(`"before"`, "GET", "k")
	}
}

func TestInlineCommandsAndEmptyFrames(t *testing.T) {
	t.Parallel()
	const input = "PING\r\n\r\n\n  \r\n*0\r\n*-1\r\nset k \"a\\x41 b\"\nGET 'k'\r\n*2\r\n$4\r\nECHO\r\n$0\r\n\r\nQUIT\r\nSET k late\r\n"
	check := func(t *testing.T, addr string) {
		for _, piece := range []int{len(input), 1} {
			c := testredis.Dial(t, addr)
			for part := range slices.Chunk([]byte(input), piece) {
				_ = c.Conn.Write(string(part)) // The connection may close after QUIT.
			}
			for _, want := range []string{"PONG", "OK", `"aA b"`, `""`, "OK"} {
				c.ExpectNext(want)
			}
			c.ExpectClosed()
			testredis.Dial(t, addr).Expect(`"aA b"`, "GET", "k")
		}
	}
	onBothStores(t, func(t *testing.T, gate *testgate.Gate) { check(t, gate.Addr()) })
}

func TestHTTPIsRefused(t *testing.T) {
	t.Parallel()
	gate := onEmbedded(t, "")
	const body = "Content-Length: 11\r\n\r\nSET k web\r\n"
	post, put := gate.Dial(t), gate.Dial(t)
	post.Write("POST / HTTP/1.1\r\n" + body)
	post.ExpectClosed()
	put.Write("PUT / HTTP/1.1\r\nhost: localhost\r\n" + body)
	put.ExpectNext("-ERR unknown command 'PUT'...")
	put.ExpectClosed()
	gate.Dial(t).Expect("nil", "GET", "k")
}

func TestErrorsKeepTheConnection(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, gate *testgate.Gate) {
		c := gate.Dial(t)
		c.Expect("-ERR unknown command 'a  +OK'...", "a\r\n+OK")
		c.Expect("-ERR unknown command ''...", "")
		c.Play(`
			MSET k => -ERR wrong number of arguments for 'mset' command
			MSET {k}1 v {k}2 => -ERR wrong number of arguments...
			PING => PONG`)
	})
}

func TestClientScripts(t *testing.T) {
	t.Parallel()
	gate := onServer(t, `keys: {allow: ["app:*"]}`)
	other := gate.Dial(t)
	inBothProtocols(t, gate, func(t *testing.T, c *testredis.Client, _ string) {
		c.Play(`
			EVAL return(1) 2 app:k => -ERR Number of keys can't be greater than number of args
			EVAL return(1) -1 => -ERR Number of keys can't be negative
			EVAL return(1) x => -ERR value is not an integer or out of range
			EVAL return{KEYS[1],ARGV[1]} 1 app:k arg => ["app:k" "arg"]
			EVAL return(1) 1 arg app:k => -POLICY key_layout...
			EVAL return{1,{2},3} 0 => [1 [2] 3]
			EVAL return{err="10001"} 0 => -10001
			EVALSHA 0000000000000000000000000000000000000000 0 => -NOSCRIPT ...`)
		other.Expect("nil", "GET", "app:k")
	})
}

func TestAHalfClosedClientGetsItsReplies(t *testing.T) {
	t.Parallel()
	c := onEmbedded(t, "").Dial(t)
	c.Write("INCR n\r\nINCR n\r\n*2\r\n$4\r\nINCR\r\n$1\r\n")
	testredis.Must(t, c.Conn.NetConn().(interface{ CloseWrite() error }).CloseWrite())
	c.ExpectNext("1")
	c.ExpectNext("2")
	c.ExpectClosed()
}

package upstream

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/redcon"

	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/testredis"
)

// peer stands in front of a real server, and answers itself each command for which script returns a reply.
func peer(t *testing.T, server string, script func(self string, args []string) string) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testredis.Must(t, err)
	return servePeer(t, listener, server, script)
}

// servePeer is peer on a listener of the test's choice.
func servePeer(t *testing.T, listener net.Listener, server string, script func(self string, args []string) string) (addr string) {
	addr = listener.Addr().String()
	handle := func(conn redcon.Conn, command redcon.Command) {
		var args []string
		for _, arg := range command.Args {
			args = append(args, string(arg))
		}
		args[0] = strings.ToUpper(args[0])
		if raw := script(addr, args); raw != "" {
			conn.WriteRaw([]byte(raw))
		} else if reply, err := conn.Context().(*testredis.Conn).Do(args...); err == nil {
			conn.WriteRaw([]byte(reply.Raw))
		} else {
			_ = conn.Close()
		}
	}
	accept := func(conn redcon.Conn) bool {
		behind, err := testredis.Connect(server)
		conn.SetContext(behind)
		return err == nil
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = redcon.Serve(listener, handle, accept, func(conn redcon.Conn, _ error) { conn.Context().(*testredis.Conn).Close() })
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return addr
}

func TestRedirectToAStrangerIsNotFollowed(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	stranger := testredis.NewRelay(t, server.Addr())
	addr := peer(t, server.Addr(), func(self string, args []string) string {
		host, port, _ := net.SplitHostPort(self)
		switch {
		case args[0] == "HELLO":
			return testredis.Encode("mode", "cluster")
		case args[0] == "CLUSTER" && strings.EqualFold(args[1], "slots"):
			return fmt.Sprintf("*1\r\n*3\r\n:0\r\n:16383\r\n*2\r\n$%d\r\n%s\r\n:%s\r\n", len(host), host, port)
		case args[0] == "INCR":
			return "-" + args[1] + " 1 " + stranger.Addr() + "\r\n"
		}
		return ""
	})
	c := start(t, "redis://"+addr, hasty).Dial(t)
	c.Await(t, "-UNAVAILABLE ...MOVED...", "INCR", "MOVED")
	c.Await(t, "-UNAVAILABLE ...ASK...", "INCR", "ASK")
	if n := stranger.Accepted(); n > 0 {
		t.Fatalf("the stranger was dialled %d times", n)
	}
}

func TestServerThatLooksSingleButKeepsSlotsApart(t *testing.T) {
	t.Parallel()
	for _, word := range []string{"CROSSSLOT", "ERR CROSSSLOT"} {
		expectMergingToEnd(t, word)
	}
}

func expectMergingToEnd(t *testing.T, word string) {
	var refused atomic.Int64
	addr := peer(t, testredis.Server(t).Addr(), func(_ string, args []string) string {
		if !strings.HasPrefix(args[0], "EVAL") || len(args) < 3 {
			return ""
		}
		count, _ := strconv.Atoi(args[2])
		for _, key := range args[3 : 3+count] {
			if keyslot.Of([]byte(key)) != keyslot.Of([]byte(args[3])) {
				refused.Add(1)
				return "-" + word + " Keys in request don't hash to the same slot\r\n"
			}
		}
		return ""
	})
	c := start(t, "redis://"+addr, patient).Dial(t)
	// A counter is a merged script on every server; a spin may be a native command.
	for _, want := range []string{"1", "2", "3"} {
		c.SendAll("COUNTER.INCR a", "COUNTER.INCR b", "COUNTER.INCR c")
		c.ExpectAll(t, want, want, want)
	}
	if n := refused.Load(); n != 1 {
		t.Fatalf("%d calls were refused, want only the first", n)
	}
}

func TestLoadingIsWaitedOut(t *testing.T) {
	t.Parallel()
	var tries atomic.Int64
	addr := peer(t, testredis.Server(t).Addr(), func(_ string, args []string) string {
		if args[0] == "INCR" && tries.Add(1) < 4 {
			return "-LOADING Redis is loading the dataset in memory\r\n"
		}
		return ""
	})
	start(t, "redis://"+addr, patient).Dial(t).Expect("1", "INCR", "n")
}

func TestOutdatedSentinelDoesNotLeadBack(t *testing.T) {
	t.Parallel()
	old, heir := testredis.Server(t), testredis.Server(t)
	var asked atomic.Int64
	var silent atomic.Bool
	sentinel := func(master, epoch string, silent *atomic.Bool) string {
		host, port, _ := net.SplitHostPort(master)
		return peer(t, master, func(_ string, args []string) string {
			switch {
			case args[0] != "SENTINEL":
				return ""
			case silent.Load():
				asked.Add(1)
				return "-ERR no\r\n"
			case strings.EqualFold(args[1], "master"):
				return testredis.Encode("config-epoch", epoch)
			}
			return testredis.Encode(host, port)
		})
	}
	c := startOnSentinels(t, sentinel(old.Addr(), "1", new(atomic.Bool)), sentinel(heir.Addr(), "2", &silent)).Dial(t)
	c.Await(t, "...tcp_port:"+strconv.Itoa(heir.Port())+"...", "EVAL", "return redis.call('INFO', 'server')", "0")
	silent.Store(true)
	testredis.Eventually(t, "the sentinels to be asked again", func() bool { return asked.Load() > 1 })
	c.Expect("1", "INCR", "n")
	testredis.Dial(t, heir.Addr()).Expect(`"1"`, "GET", "n")
}

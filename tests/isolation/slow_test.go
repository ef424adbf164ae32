package isolation

import (
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// expectServed has a new client do each kind of small work.
func expectServed(t *testing.T, gate *testgate.Gate, id string) {
	t.Helper()
	for _, e := range lightWork(id) {
		c := gate.Dial(t)
		e.run(t, c)
		c.Close()
	}
}

// largeReads stores data under key, and returns the ways to read size bytes of it in one reply.
func largeReads(direct *testredis.Client, key string, size int) map[string]exchange {
	value := filler(size)
	direct.Expect("OK", "SET", key, value)
	list := storeList(direct, key+":list", size)
	return map[string]exchange{
		"a string":      {testredis.Pipeline("GET " + key), bulk(value)},
		"a list":        {testredis.Pipeline("LRANGE " + key + ":list 0 -1"), list},
		"a transaction": {testredis.Pipeline("MULTI", "SET {"+key+"}k v", "GET "+key, "EXEC"), "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n" + bulk(value)},
	}
}

// heldTransfers is more than the links that clients share, so that no bystander escapes by luck.
const heldTransfers = 5

func TestBystandersPassAHeldReply(t *testing.T) {
	server := testredis.Server(t)
	for name, read := range largeReads(testredis.Dial(t, server.Addr()), "large", 3*mib) {
		t.Run(name, func(t *testing.T) {
			relay := testredis.NewRelay(t, server.Addr())
			gate := start(t, relay.URL(), patient)
			work := newBackground(t)
			var traps []*testredis.Trap
			for range heldTransfers {
				trap := relay.HoldReplyAfter("large", 2*mib)
				c := gate.Dial(t)
				c.Write(read.request)
				// Only now does the sidecar surely know that the reply is large.
				expectBytes(t, c, read.reply[:kib])
				work.exchange(c, "", read.reply[kib:])
				trap.Wait()
				traps = append(traps, trap)
			}
			expectServed(t, gate, strings.ReplaceAll(name, " ", "-"))
			for _, trap := range traps {
				trap.Release()
			}
			work.wait()
		})
	}
}

func TestBystandersPassAHeldRequest(t *testing.T) {
	relay := testredis.NewRelay(t, testredis.Server(t).Addr())
	gate := start(t, relay.URL(), patient)
	set := testredis.Encode("SET", "large", filler(2*mib))
	work := newBackground(t)
	var traps []*testredis.Trap
	for range heldTransfers {
		trap := relay.HoldRequest("large")
		work.exchange(gate.Dial(t), set, "+OK\r\n")
		trap.Wait()
		traps = append(traps, trap)
	}
	expectServed(t, gate, "bystander")
	for _, trap := range traps {
		trap.Release()
	}
	work.wait()
}

// Each transfer takes over twice the timeout, and never pauses.
func TestTimeoutMeasuresLackOfProgress(t *testing.T) {
	t.Parallel()
	const rate = mib / 2
	value := filler(rate * 5)
	for name, transfer := range map[string]exchange{
		"replies":  {testredis.Pipeline("GET large"), bulk(value)},
		"requests": {testredis.Encode("SET", "large", value), "+OK\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testredis.Server(t)
			testredis.Dial(t, server.Addr()).Expect("OK", "SET", "large", value)
			relay := testredis.NewRelay(t, server.Addr())
			relay.Throttle(rate)
			gate := start(t, relay.URL(), hasty)
			work := newBackground(t)
			for range 2 {
				begun := relay.HoldRequest("large")
				begun.Release()
				work.exchange(gate.Dial(t), transfer.request, transfer.reply)
				begun.Wait()
			}
			expectServed(t, gate, "bystander")
			work.wait()
		})
	}
}

// The sidecar sees no progress while a proxy on the way passes on what it has taken.
func TestALargeRequestMayLingerInAProxy(t *testing.T) {
	t.Parallel()
	relay := testredis.NewRelay(t, testredis.Server(t).Addr())
	gate := start(t, relay.URL(), hasty)
	work := newBackground(t)
	lingering := relay.HoldRequest("large")
	work.exchange(gate.Dial(t), testredis.Encode("SET", "large", filler(8*mib)), "+OK\r\n")
	lingering.Wait()
	time.Sleep(2 * hasty)
	lingering.Release()
	work.wait()
}

// An error in the middle of a reply would be read as part of the value, and shift every later reply.
func TestHalfDeliveredReplyClosesTheClient(t *testing.T) {
	server := testredis.Server(t)
	reads := largeReads(testredis.Dial(t, server.Addr()), "large", 3*mib)
	halfRead := func(t *testing.T, gate *testgate.Gate, relay *testredis.Relay, read exchange, breakLink func()) {
		c := gate.Dial(t)
		trap := relay.HoldReplyAfter("large", 2*mib)
		c.Write(read.request + testredis.Pipeline("PING"))
		expectBytes(t, c, read.reply[:kib])
		trap.Wait()
		breakLink()
		if err := receive(c, read.reply[kib:]); !isClosed(err) {
			t.Fatalf("got error %v, want a part of the reply and a closed connection", err)
		}
		gate.Dial(t).Await(t, "0", "EXISTS", "nothing")
	}
	for name, read := range reads {
		t.Run("the link is cut in "+name, func(t *testing.T) {
			relay := testredis.NewRelay(t, server.Addr())
			halfRead(t, start(t, relay.URL(), patient), relay, read, relay.CutAll)
		})
	}
	t.Run("the link falls silent", func(t *testing.T) {
		relay := testredis.NewRelay(t, server.Addr())
		halfRead(t, start(t, relay.URL(), hasty), relay, reads["a string"], func() {})
	})
}

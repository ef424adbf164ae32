package isolation

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

// writeCalls returns how many system calls this process has made to write.
func writeCalls(t *testing.T) (calls int) {
	t.Helper()
	stats, err := os.ReadFile("/proc/self/io")
	_, rest, found := strings.Cut(string(stats), "syscw:")
	if !found {
		t.Skipf("this system does not count writes: %v", err)
	}
	_, err = fmt.Sscan(rest, &calls)
	testredis.Must(t, err)
	return calls
}

// Redis cuts off a subscriber that falls behind, as one does that is written to once a message.
// Counting the writes shows that without a race against Redis. They are the whole process's, so this is not parallel.
func TestBurstReachesEverySubscriber(t *testing.T) {
	const subscribers, count = 4, 20_000
	server := testredis.Server(t)
	gate := start(t, server.URL(), patient)
	var feed strings.Builder
	for i := range count {
		feed.WriteString("*3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n" + bulk(strconv.Itoa(i+1)))
	}
	work := newBackground(t)
	for range subscribers {
		work.exchange(subscribe(t, gate, "news"), "", feed.String())
	}
	const burst = "for i = 1, ARGV[1] do redis.call('PUBLISH', 'news', i) end return 1"
	before := writeCalls(t)
	testredis.Dial(t, server.Addr()).Expect("1", "EVAL", burst, "0", strconv.Itoa(count))
	work.wait()
	if writes := writeCalls(t) - before; writes > subscribers*count/10 {
		t.Errorf("%d messages took %d writes", subscribers*count, writes)
	}
}

// After a failed save Redis refuses PING as it does writes, but serves reads and subscriptions.
func TestFailedSaveSparesSubscribers(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	gate := start(t, server.URL(), patient)
	early := subscribe(t, gate, "news")

	// No file can be renamed over a directory.
	dir := direct.Do("CONFIG", "GET", "dir").Field("dir").Text
	testredis.Must(t, os.Mkdir(filepath.Join(dir, "dump.rdb"), 0o700))
	direct.Expect("OK", "CONFIG", "SET", "save", "3600 1000000")
	testredis.Must(t, direct.Do("BGSAVE").Err())
	direct.Await(t, "-MISCONF ...", "PING")

	gate.Dial(t).Play(`
		SET k v => -MISCONF ...
		GET k => nil`)
	late := subscribe(t, gate, "news")
	resp3 := gate.Dial(t)
	resp3.Play(`
		HELLO 3 => {...}
		PSUBSCRIBE n* => >["psubscribe" "n*" 1]
		GET k => nil`)
	// The sidecar may pass Redis's refusal on or not, but a PING has one reply.
	if reply := early.Do("PING"); !reply.Matches(`["pong" ""]`) && reply.Class() != "MISCONF" {
		t.Fatalf("PING got %v", reply)
	}
	direct.Expect("3", "PUBLISH", "news", "hello")
	early.ExpectNext(`["message" "news" "hello"]`)
	late.ExpectNext(`["message" "news" "hello"]`)
	resp3.ExpectNext(`>["pmessage" "n*" "news" "hello"]`)
	late.Play(`
		UNSUBSCRIBE => ["unsubscribe" "news" 0]
		GET k => nil`)
}

package upstream

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// documentedACL returns the manual's command that makes a user.
func documentedACL(t *testing.T, user string) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/upstreams.md")
	testredis.Must(t, err)
	command := regexp.MustCompile(`(?m)^ACL SETUSER ` + user + ` .*`).Find(manual)
	return strings.ReplaceAll(string(command), "PASSWORD", "filed")
}

func TestTheDocumentedUserIsEnough(t *testing.T) {
	t.Parallel()
	t.Run("one server", func(t *testing.T) {
		server := testredis.Server(t)
		expectNothingRefused(t, server, server)
	})
	t.Run("a cluster", func(t *testing.T) {
		cluster := testredis.Cluster(t, launch.ClusterOptions{})
		_, owner, _ := locate(t, cluster, "k")
		expectNothingRefused(t, owner, cluster.Nodes...)
	})
}

// expectNothingRefused uses each feature for which the sidecar sends commands of its own. The owner has the key k.
func expectNothingRefused(t *testing.T, owner *launch.Server, servers ...*launch.Server) {
	tell(t, documentedACL(t, "atomgate"), servers...)
	gate := startWith(t, "redis://atomgate@"+owner.Addr(), "password_file: pw, timeout: "+patient)
	c, other := gate.Dial(t), gate.Dial(t)
	c.Play(`
		TRYSPIN p ID r => 1
		LOCK.ACQUIRE l a 1m => ...
		LOCK.ACQUIRE l b 1m WAIT 10ms => nil
		LOCK.RELEASE l a => 1
		WATCH k => OK
		MULTI => OK
		SET k 1 => QUEUED
		EXEC => [OK]
		EVAL return(1) 1 k => 1
		WAIT 0 0 => 0`)
	if !testredis.Dial(t, owner.Addr()).Do("COMMAND", "INFO", "WAITAOF").Elems[0].IsNil() {
		c.Expect("[0 0]", "WAITAOF", "0", "0", "0")
	}
	if info := c.Do("INFO").Text; !strings.Contains(info, "maxmemory_policy:noeviction") {
		t.Errorf("INFO is:\n%s", info)
	}

	id := strconv.FormatInt(c.Int("CLIENT", "ID"), 10)
	c.Send("BLPOP", "{k}jobs", "0")
	testredis.AwaitBlocked(t, owner, 1)
	other.Expect("1", "CLIENT", "UNBLOCK", id)
	c.ExpectNext("nil")

	c.Play(`
		HELLO 3 => {...}
		CLIENT TRACKING ON OPTIN => OK
		CLIENT CACHING YES => OK
		GET k => "1"`)
	other.Expect("2", "INCR", "k")
	c.ExpectNext(`>["invalidate" ["k"]]`)

	for _, server := range servers {
		if log := ask(t, server, "ACL LOG"); log != "" {
			t.Errorf("the ACL LOG has %s", log)
		}
	}
}

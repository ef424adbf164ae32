package upstream

import (
	"regexp"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// brief is the upstream.timeout of a test that expects nothing but a failure.
const brief = "300ms"

// startWith runs a sidecar with the given keys of the upstream section, beside a file named pw.
func startWith(t *testing.T, url, settings string) *testgate.Gate {
	t.Helper()
	return testgate.Start(t, testgate.Options{Upstream: url, YAML: "upstream: {" + settings + "}", Files: map[string]string{"pw": "filed\n"}})
}

// tell runs a command on servers.
func tell(t *testing.T, command string, servers ...*launch.Server) {
	t.Helper()
	for _, server := range servers {
		_, err := server.Do(strings.Fields(command)...)
		testredis.Must(t, err)
	}
}

func ask(t *testing.T, server *launch.Server, command string) string {
	t.Helper()
	reply, err := server.Do(strings.Fields(command)...)
	testredis.Must(t, err)
	return strings.Join(reply, " ")
}

func TestOneWordBeforeTheHost(t *testing.T) {
	t.Parallel()
	expectUser := func(t *testing.T, server *launch.Server, word, settings, want string) {
		t.Helper()
		gate := startWith(t, "redis://"+word+"@"+server.Addr(), "timeout: "+patient+settings)
		defer gate.Shutdown()
		gate.Dial(t).Expect("OK", "SET", "k", "v")
		if clients := ask(t, server, "CLIENT LIST"); !regexp.MustCompile(`cmd=set .*user=` + want + `\b`).MatchString(clients) {
			t.Errorf("%s@ did not write as %s:\n%s", word, want, clients)
		}
	}
	guarded, open := testredis.Server(t, "--requirepass", "s3cr3t"), testredis.Server(t)
	tell(t, "ACL SETUSER free on nopass ~* +@all", guarded, open)
	tell(t, "ACL SETUSER gate on >filed ~* +@all", guarded)

	expectUser(t, guarded, "s3cr3t", "", "default")
	expectUser(t, guarded, "gate", ", password_file: pw", "gate")
	expectUser(t, guarded, "free:", "", "free")
	if log := ask(t, guarded, "ACL LOG"); log != "" {
		t.Errorf("the ACL LOG has %s", log)
	}
	expectUser(t, guarded, "free", "", "free")
	expectUser(t, open, "free", "", "free")

	wrong := startWith(t, "redis://nobody@"+guarded.Addr(), "timeout: "+brief)
	wrong.Dial(t).Await(t, "-UNAVAILABLE ...WRONGPASS...", "GET", "k")
}

func TestAPasswordThatHasWorkedNeverBecomesAUserName(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--requirepass", "s3cr3t")
	c := startWith(t, "redis://s3cr3t@"+server.Addr(), "timeout: "+hasty).Dial(t)
	c.Await(t, "nil", "GET", "k")
	admin := testredis.Dial(t, server.Addr())
	admin.Expect("OK", "AUTH", "s3cr3t")
	admin.Expect("OK", "CONFIG", "SET", "requirepass", "rotated")
	admin.Int("CLIENT", "KILL", "TYPE", "normal")
	c.Await(t, "-UNAVAILABLE ...WRONGPASS...", "GET", "k")
	if log := admin.Do("ACL", "LOG").Raw; strings.Contains(log, "s3cr3t") {
		t.Errorf("the ACL LOG has %s", log)
	}
}

func TestClusterUsers(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	fresh, err := cluster.AddMaster()
	testredis.Must(t, err)
	tell(t, documentedACL(t, "atomgate"), cluster.Nodes...)
	tell(t, "ACL SETUSER blind on >filed ~* +@all -cluster +cluster|slots", cluster.Nodes...)
	tell(t, "ACL SETUSER free on nopass ~* +@all", cluster.Nodes...)
	slot, _, _ := locate(t, cluster, "g")
	_, err = cluster.BeginMigration(slot, fresh)
	testredis.Must(t, err)
	tell(t, "ACL SETUSER default >s3cr3t", cluster.Nodes...)
	seed := "@" + cluster.Nodes[0].Addr()

	c := startWith(t, "redis://atomgate"+seed, "password_file: pw, timeout: "+patient).Dial(t)
	c.Expect("1", "INCR", "g")
	c.Expect("1", "TRYSPIN", "g")
	c.Int("LOCK.ACQUIRE", "l", "t", "1m", "WAIT", "1s")
	c.Expect("1", "LOCK.RELEASE", "l", "t")
	c.Expect("0", "PUBLISH", "news", "hi")

	startWith(t, "redis://free"+seed, "timeout: "+patient).Dial(t).Expect("2", "INCR", "g")
	startWith(t, "redis://s3cr3t"+seed, "timeout: "+patient).Dial(t).Expect("3", "INCR", "g")

	blind := startWith(t, "redis://blind"+seed, "password_file: pw, timeout: "+brief)
	c = blind.Dial(t)
	testredis.Eventually(t, "the log to name the missing right", func() bool {
		c.Expect("-UN...", "INCR", "g")
		return strings.Contains(blind.Log(), "+cluster|nodes")
	})
}

func TestSentinelsWithAUser(t *testing.T) {
	t.Parallel()
	group := testredis.Sentinel(t)
	sentinel := group.Sentinels[0]
	tell(t, documentedACL(t, "watcher"), sentinel)
	tell(t, "ACL SETUSER default resetpass off", sentinel)
	settings := "sentinel: {master: " + launch.MasterName + ", addrs: '" + sentinel.Addr() + "', password_file: pw"

	startWith(t, "", settings+", username: watcher}, timeout: "+patient).Dial(t).Expect("1", "INCR", "n")
	c := startWith(t, "", settings+"}, timeout: "+brief).Dial(t)
	c.Await(t, "-UNAVAILABLE ...upstream.sentinel.username...WRONGPASS...", "INCR", "n")
}

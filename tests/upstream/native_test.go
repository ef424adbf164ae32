package upstream

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const notInteger = "-ERR the key holds a value that is not an integer"

// spinCases are what a spin must answer and leave, whichever way it runs. KEY is its counter.
var spinCases = []struct{ name, plant, limit, reply, value, ttl string }{
	{"a new window", "", "2", "1", `"1"`, "~1h"},
	{"an open window keeps its end", "SET KEY 1 PX 7200000", "2", "1", `"2"`, "~2h"},
	{"used up", "SET KEY 2 PX 7200000", "2", "0", `"2"`, "~2h"},
	{"over a lowered limit", "SET KEY 9 PX 7200000", "2", "0", `"9"`, "~2h"},
	{"room and no expiry", "SET KEY 1", "2", "1", `"2"`, "~1h"},
	{"used up and no expiry", "SET KEY 2", "2", "0", `"2"`, "~1h"},
	{"over and no expiry", "SET KEY 9", "2", "0", `"9"`, "~1h"},
	{"a limit of none", "", "0", "0", "nil", "-2"},
	{"a limit of none and no expiry", "SET KEY 0", "0", "0", `"0"`, "~1h"},
	{"below zero", "SET KEY -3 PX 7200000", "2", "1", `"-2"`, "~2h"},
	{"the largest limit", "SET KEY 9007199254740990", "9007199254740991", "1", `"9007199254740991"`, "~1h"},
	{"the largest count", "SET KEY 9223372036854775807", "2", "0", `"9223372036854775807"`, "~1h"},
	{"a word", "SET KEY five", "2", notInteger, `"five"`, "-1"},
	{"an empty value", `SET KEY ""`, "2", notInteger, `""`, "-1"},
	{"a padded number", "SET KEY 01", "2", notInteger, `"01"`, "-1"},
	{"a padded number that is used up", "SET KEY 007", "2", notInteger, `"007"`, "-1"},
	{"a fraction", "SET KEY 1.0", "2", notInteger, `"1.0"`, "-1"},
	{"another type", "RPUSH KEY 1", "2", "-WRONGTYPE Operation against a key holding the wrong kind of value", "-WRONGTYPE ...", "-1"},
}

func increxCalls(t *testing.T, server *launch.Server) int {
	t.Helper()
	found := regexp.MustCompile(`cmdstat_increx:calls=(\d+)`).FindStringSubmatch(ask(t, server, "INFO commandstats"))
	if found == nil {
		return 0
	}
	calls, err := strconv.Atoi(found[1])
	testredis.Must(t, err)
	return calls
}

func TestASpinIsTheSameEitherWay(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct {
		start  func(testing.TB, ...string) *launch.Server
		args   []string
		native bool
	}{
		"native":            {start: testredis.Newest, native: true},
		"script":            {start: testredis.Newest, args: []string{"--rename-command", "INCREX", ""}},
		"script, by rights": {start: testredis.Newest, args: []string{"--user", "default", "on", "nopass", "~*", "&*", "+@all", "-increx"}},
		"the usual server":  {start: testredis.Server},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := way.start(t, way.args...)
			c := start(t, server.URL(), patient, "policy: {managed_key: off}").Dial(t)
			c.Expect("1", "TRYSPIN", "first")
			before := increxCalls(t, server)
			for i := range spinCases {
				playSpinCase(t, c, i, false)
				playSpinCase(t, c, i, true)
			}
			if log := ask(t, server, "ACL LOG"); log != "" {
				t.Errorf("the ACL LOG has %s", log)
			}
			if name != "the usual server" && (increxCalls(t, server) > before) != way.native {
				t.Errorf("INCREX ran %d times", increxCalls(t, server)-before)
			}
		})
	}
}

// playSpinCase sends the spin alone, or in a pipeline with another, where scripts merge.
func playSpinCase(t *testing.T, c *testredis.Client, i int, pipelined bool) {
	t.Helper()
	test := spinCases[i]
	player := fmt.Sprint(strings.ReplaceAll(test.name, " ", "-"), "-", pipelined)
	key := "{" + player + "}:spins"
	if test.plant != "" {
		c.Play(strings.ReplaceAll(test.plant, "KEY", key) + " => ...")
	}
	spin := "TRYSPIN " + player + " " + test.limit + " 1h"
	if pipelined {
		c.SendAll(spin, "TRYSPIN beside-"+player+" 2 1h")
		c.ExpectAll(t, test.reply, "1")
	} else {
		c.Play(spin + " => " + test.reply)
	}
	if test.ttl == "~1h" { // After a refusal by INCREX, it comes a moment later.
		testredis.Eventually(t, key+" to get an expiry", func() bool { return c.Int("PTTL", key) > 0 })
	}
	c.Play("GET " + key + " => " + test.value + "\nPTTL " + key + " => " + test.ttl)
}

func TestSpinsOnAClusterHalfUpgraded(t *testing.T) {
	t.Parallel()
	newest := testredis.NeedNewest(t)
	cluster := testredis.Cluster(t, launch.ClusterOptions{Binaries: []string{newest}})
	tell(t, "CONFIG RESETSTAT", cluster.Nodes...)
	c := start(t, cluster.URL(), patient).Dial(t)
	var spins []string
	for i := range 60 {
		spins = append(spins, fmt.Sprintf("TRYSPIN p%d 2 1h", i))
	}
	for _, want := range []string{"1", "1", "0"} {
		c.SendAll(spins...)
		for range spins {
			c.ExpectNext(want)
		}
	}
	if increxCalls(t, cluster.Nodes[0]) == 0 {
		t.Error("the upgraded node never ran INCREX")
	}
}

func TestSpinsOutliveTheRightToINCREX(t *testing.T) {
	t.Parallel()
	server := testredis.Newest(t)
	c := start(t, server.URL(), patient).Dial(t)
	c.Expect("1", "TRYSPIN", "p", "3", "1h")
	if calls := increxCalls(t, server); calls != 1 {
		t.Fatalf("INCREX ran %d times", calls)
	}
	tell(t, "ACL SETUSER default -increx", server)
	c.SendAll("TRYSPIN p 3 1h", "TRYSPIN q 3 1h")
	c.ExpectAll(t, "1", "1")
	c.Play(`
		TRYSPIN p 3 1h => 1
		TRYSPIN p 3 1h => 0
		GET {p}:spins => "3"
		GET {q}:spins => "1"`)
}

func TestARefusedSpinInAPipeline(t *testing.T) {
	t.Parallel()
	c := start(t, testredis.Newest(t).URL(), patient, "policy: {managed_key: off}").Dial(t)
	c.Expect("OK", "MSET", "{p}:spins", "5", "{p}large", strings.Repeat("x", 5<<20))
	c.SendAll("TRYSPIN p 5 1h", "PERSIST {p}:spins")
	c.ExpectAll(t, "0", "1")

	c.SendAll("GET {p}large", "TRYSPIN p 5 1h")
	c.ExpectAll(t, `"x..."`, "0")
	testredis.Eventually(t, "the counter to get an expiry", func() bool { return c.Int("PTTL", "{p}:spins") > 0 })
}

func TestEveryKeyOfAFloodOfRefusalsGetsAnExpiry(t *testing.T) {
	t.Parallel()
	const players = 100
	server := testredis.Newest(t)
	c, direct := start(t, server.URL(), patient).Dial(t), testredis.Dial(t, server.Addr())
	var spins []string
	for n := range players {
		direct.Expect("OK", "SET", fmt.Sprintf("{%d}:spins", n), "5")
		spins = append(spins, fmt.Sprint("TRYSPIN ", n))
	}
	c.SendAll(spins...)
	c.ExpectAll(t, slices.Repeat([]string{"0"}, players)...)
	if increxCalls(t, server) == 0 {
		t.Fatal("the spins did not run as INCREX")
	}
	direct.Await(t, fmt.Sprintf("...keys=%d,expires=%[1]d,...", players), "INFO", "keyspace")
}

func TestReadsGoOnWhileWritesArePaused(t *testing.T) {
	t.Parallel()
	server := testredis.Newest(t)
	tell(t, "CLIENT PAUSE 600000 WRITE", server)
	start(t, server.URL(), patient).Dial(t).Expect("nil", "GET", "k")
}

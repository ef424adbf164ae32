package upstream

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// versioned is a peer's answer as a server of some version, which may lack the commands of Redis 6.2.
func versioned(args []string, version string, outdated bool) string {
	switch {
	case args[0] == "HELLO":
		return testredis.Encode("mode", "standalone", "version", version)
	case args[0] == "GETEX" && outdated:
		return "-ERR unknown command `GETEX`, with args beginning with: \r\n"
	}
	return ""
}

func TestRedisOlderThan62(t *testing.T) {
	t.Parallel()
	const quotas = "quotas: {daily: {limit: 5, window: day}, burst: {limit: 5, window: 1m}}"
	const refusal = "-ERR ... needs Redis 6.2 or later, and the upstream is 6.0.16;..."
	server := testredis.Server(t)
	old := peer(t, server.Addr(), func(_ string, args []string) string { return versioned(args, "6.0.16", true) })

	// The first command comes before the sidecar has reached Redis.
	relay := testredis.NewRelay(t, old)
	relay.Refuse()
	gate := start(t, relay.URL(), patient, quotas)
	c := gate.Dial(t)
	c.SendAll("QUOTA.TAKE burst p ID r", "TRYSPIN p", "TRYSPIN p", "TRYSPIN p ID r", "QUOTA.TAKE daily p", "QUOTA.TAKE burst p AND daily", "BOARD.ADD b m 1")
	relay.Admit()
	c.ExpectAll(t, slices.Repeat([]string{refusal}, 7)...)
	c.SendAll("MULTI", "INCR n", "TRYSPIN p", "EXEC", "DBSIZE")
	c.ExpectAll(t, "OK", "QUEUED", refusal, "-EXECABORT ...", "0")
	c.SendAll("QUOTA.TAKE burst p", "QUOTA.PEEK daily p", "BOARD.SET b m 1", "COUNTER.INCR n ID r", "SET k v")
	c.ExpectAll(t, "[1 ...]", "[1 ...]", "1", "1", "OK")
	if !strings.Contains(gate.Log(), "older than 6.2") {
		t.Error("the log has no warning")
	}

	// An upgrade is noticed, and a version alone refuses nothing.
	relay.Retarget(peer(t, server.Addr(), func(_ string, args []string) string { return versioned(args, "4.0.0", false) }))
	relay.CutAll()
	c.Await(t, "1", "TRYSPIN", "p")

	mixed := peer(t, server.Addr(), func(self string, args []string) string { return asCluster(args, announce(self), announce(old)) })
	start(t, "redis://"+mixed, patient).Dial(t).Await(t, refusal, "TRYSPIN", "p")
}

func TestScanWithHugeCursors(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	cursors := []string{"0", "9283289373254615040", "7", "18446744073709551615", "9007199254740992", "0"}
	pages := func(shard string, args []string) string {
		at := slices.Index(cursors, args[1])
		if at < 0 {
			return "-ERR invalid cursor\r\n"
		}
		return "*2\r\n+" + cursors[at+1] + "\r\n" + testredis.Encode(shard+strconv.Itoa(at))
	}
	second := peer(t, server.Addr(), func(_ string, args []string) string {
		if args[0] == "SCAN" {
			return pages("b", args)
		}
		return ""
	})
	first := peer(t, server.Addr(), func(self string, args []string) string {
		if args[0] == "SCAN" {
			return pages("a", args)
		}
		return asCluster(args, announce(self), announce(second))
	})
	gate := start(t, "redis://"+first, patient)
	var seen []string
	for cursor := "0"; cursor != "0" || seen == nil; {
		// A pool may use another connection for each page.
		page := gate.Dial(t).Expect("[...]", "SCAN", cursor)
		cursor = page.Elems[0].Text
		seen = append(seen, page.Elems[1].Strings()...)
	}
	if got := strings.Join(seen, " "); got != "a0 a1 a2 a3 a4 b0 b1 b2 b3 b4" {
		t.Errorf("the scan saw %s", got)
	}
	ticket := gate.Dial(t).Do("SCAN", "0").Elems[0].Text
	start(t, "redis://"+first, patient).Dial(t).Expect("-ERR invalid cursor: ...start again...", "SCAN", ticket)
}

func TestClusterWithDatabases(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--databases", "4")
	url := "redis://" + peer(t, server.Addr(), func(self string, args []string) string { return asCluster(args, announce(self)) })
	if ask(t, server, "CONFIG GET cluster-databases") != "" {
		url = testredis.Cluster(t, launch.ClusterOptions{Args: []string{"--cluster-databases", "4"}}).URL()
	}
	c := start(t, url, patient).Dial(t)
	c.Expect("OK", "SELECT", "2")
	expectEveryShard(c)
	c.SendAll("TRYSPIN p", "SELECT 4", "DBSIZE", "SELECT 0", "DBSIZE")
	c.ExpectAll(t, "1", "-ERR DB index is out of range", "4", "OK", "0")
	start(t, url+"/2", patient).Dial(t).Expect(`["1" "1" "1"]`, "MGET", "a", "b", "c")
}

func TestCommandTableWithoutMovableKeys(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	table := testredis.Dial(t, server.Addr()).Do("COMMAND").Raw
	table = strings.ReplaceAll(table, "+movablekeys", "+other")
	addr := peer(t, server.Addr(), func(_ string, args []string) string {
		if args[0] == "COMMAND" && len(args) == 1 {
			return table
		}
		return ""
	})
	c := start(t, "redis://"+addr, patient).Dial(t)
	for _, command := range []string{
		"SORT {job}l STORE {job}:lock", "GEORADIUS {job}g 0 0 1 km STORE {job}:lock", "GEORADIUSBYMEMBER {job}g m 1 km STOREDIST {job}:lock",
		"ZUNIONSTORE {job}:lock 1 {job}z",
	} {
		c.Expect("-POLICY managed_key...", strings.Fields(command)...)
	}
	c.Expect("-CROSSSLOT ...", "XREAD", "STREAMS", "a", "b", "0", "0")
	c.Expect("0", "SORT", "{job}l", "STORE", "{job}sorted")
}

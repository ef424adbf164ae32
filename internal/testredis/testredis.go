// Package testredis gives tests real servers that are cleaned up with the test,
// a raw client, and a relay that breaks links on demand.
//
// The client has a parser of its own, so that a fault in the product's cannot
// hide itself.
package testredis

import (
	"cmp"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
)

const (
	// requireVariable is set to 1 where a skipped test would pass unnoticed.
	requireVariable = "ATOMGATE_TEST_REQUIRE"
	newestVariable  = "ATOMGATE_TEST_NEWEST"

	// patience is generous because it is spent only when a test fails.
	patience = 30 * time.Second
)

// Need returns the path of a program. Without it the test is skipped, or fails
// if ATOMGATE_TEST_REQUIRE=1.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program+": "+err.Error())
	}
	return path
}

// NeedServer is Need for the server that launch runs.
func NeedServer(t testing.TB) string {
	t.Helper()
	path, err := launch.Binary()
	if err != nil {
		Missing(t, "a Redis server (install one, or set "+launch.BinaryVariable+"): "+err.Error())
	}
	return path
}

// Missing skips the test for lack of what, or fails it if ATOMGATE_TEST_REQUIRE=1.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv(requireVariable) == "1" {
		t.Fatalf("%s=1, and this test needs %s", requireVariable, what)
	}
	t.Skipf("this test needs %s", what)
}

// Server starts a server with extra arguments.
func Server(t testing.TB, args ...string) *launch.Server {
	t.Helper()
	return start(t, func() (*launch.Server, error) { return launch.NewServer(args...) })
}

// NeedNewest returns the path of Redis 8.8 or later, which few systems package. Without one the test is skipped.
func NeedNewest(t testing.TB) string {
	t.Helper()
	if os.Getenv(newestVariable) == "" {
		t.Skipf("this test needs the path of Redis 8.8 or later in %s", newestVariable)
	}
	return Need(t, os.Getenv(newestVariable))
}

// Newest is Server for NeedNewest's binary.
func Newest(t testing.TB, args ...string) *launch.Server {
	t.Helper()
	binary := NeedNewest(t)
	return start(t, func() (*launch.Server, error) { return launch.NewServerOf(binary, args...) })
}

// Replica starts a replica of master.
func Replica(t testing.TB, master *launch.Server, args ...string) *launch.Server {
	t.Helper()
	return start(t, func() (*launch.Server, error) { return launch.NewReplica(master, args...) })
}

// Cluster starts a cluster of three shards.
func Cluster(t testing.TB, opts launch.ClusterOptions) *launch.Cluster {
	t.Helper()
	return start(t, func() (*launch.Cluster, error) { return launch.NewCluster(opts) })
}

// Sentinel starts a Sentinel group, with extra arguments for its data nodes.
func Sentinel(t testing.TB, args ...string) *launch.Group {
	t.Helper()
	return start(t, func() (*launch.Group, error) { return launch.NewGroup(args...) })
}

// Delay starts a relay that adds to each round trip to target.
func Delay(t testing.TB, target string, roundTrip time.Duration) *launch.Delay {
	t.Helper()
	return start(t, func() (*launch.Delay, error) { return launch.NewDelay(target, roundTrip) })
}

func start[S interface{ Close() }](t testing.TB, create func() (S, error)) S {
	t.Helper()
	NeedServer(t)
	servers, err := create()
	Must(t, err)
	t.Cleanup(servers.Close)
	return servers
}

// FreeAddr returns a loopback address on which nothing listens, and which no
// other test is given until this one ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, err := launch.ReservePort()
	Must(t, err)
	t.Cleanup(port.Release)
	return port.Addr()
}

// FreePorts is FreeAddr for ports in a row, which it also gives as shard_ports takes them.
func FreePorts(t testing.TB, count int) (setting string, addrs []string) {
	t.Helper()
	ports, err := launch.ReservePorts(count)
	Must(t, err)
	for _, port := range ports {
		t.Cleanup(port.Release)
		addrs = append(addrs, port.Addr())
	}
	return strconv.Itoa(ports[0].Number()) + "-" + strconv.Itoa(ports[count-1].Number()), addrs
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls until done returns true, and ends the test if it never does.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// Setting reads a number from the environment, such as a seed or the length of a run.
func Setting(t testing.TB, name, fallback string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), fallback), 10, 63)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

package isolation

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// fillRedis starts more workers than Redis has room for, which try again after each error as real ones do.
func fillRedis(t *testing.T, gate *testgate.Gate, server *launch.Server, workers int) {
	t.Helper()
	direct := testredis.Dial(t, server.Addr())
	direct.Expect("PONG", "PING")
	work := newBackground(t)
	for _, c := range dialMany(t, gate, workers) {
		work.run(c, func() error {
			blockForever(t.Context(), c.Conn)
			return nil
		})
	}
	awaitAnyBlocked(t, direct)
	letWorkersGoFirst()
}

// awaitAnyBlocked asks over an open connection, since Redis may have no room for another.
func awaitAnyBlocked(t *testing.T, direct *testredis.Client) {
	t.Helper()
	testredis.Eventually(t, "a worker to be blocked", func() bool {
		return !strings.Contains(direct.Do("INFO", "clients").Text, "\nblocked_clients:0")
	})
}

// letWorkersGoFirst is a pause because nothing shows that the workers have taken all the places that they can.
func letWorkersGoFirst() { time.Sleep(hasty) }

func blockForever(ctx context.Context, conn *testredis.Conn) {
	conn.Timeout = patient
	for ctx.Err() == nil {
		if _, err := conn.Do("BLPOP", "jobs", "0"); err != nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestBlockedClientsLeaveRoomInRedis(t *testing.T) {
	t.Parallel()
	const workers, maxclients = 24, "16"
	const drain = "limits: {drain: 10ms}"

	// Directly, a client that is connected can send any command to a Redis that is full.
	t.Run("for every kind of command", func(t *testing.T) {
		t.Parallel()
		server := testredis.Server(t, "--maxclients", maxclients)
		gate := start(t, server.URL(), hasty, drain)
		c := gate.Dial(t)
		c.Expect("OK", "SET", "k", "v")
		fillRedis(t, gate, server, workers)
		expectServed(t, gate, "bystander")
		value := filler(2 * mib)
		c.Expect("OK", "SET", "large", value)
		exchange{testredis.Pipeline("GET large"), bulk(value)}.run(t, c)
	})

	t.Run("after a stall", func(t *testing.T) {
		t.Parallel()
		server := testredis.Server(t, "--maxclients", maxclients)
		gate := start(t, server.URL(), hasty, drain)
		expectServed(t, gate, "before")
		fillRedis(t, gate, server, workers)

		// The shared links time out, which frees their places.
		testredis.Must(t, server.Pause())
		victims := dialMany(t, gate, 8)
		for i, c := range victims {
			c.SendAll([]string{"INCR n", "GET n"}[i%2])
		}
		for _, c := range victims {
			c.ExpectNext("-UN...")
		}
		testredis.Must(t, server.Resume())
		letWorkersGoFirst()
		victims[0].Await(t, "OK", "SET", "k", "v")
		victims[0].Await(t, `"v"`, "GET", "k")
		expectServed(t, gate, "after")
	})
}

// These need a process: one has its own limit of descriptors, and the other may hang as it starts.
func TestHealthAnswers(t *testing.T) {
	binary := testgate.Build(t)

	t.Run("with more clients than file descriptors", func(t *testing.T) {
		server := testredis.Server(t)
		cmd := launch.SidecarCommand("sh", nil, "-c", `ulimit -n 256 && exec "$0" "$@"`, binary, "--upstream", server.URL())
		sidecar, err := launch.NewSidecar(cmd)
		testredis.Must(t, err)
		t.Cleanup(sidecar.Close)
		t.Cleanup(func() {
			sidecar.Kill()
			if t.Failed() {
				t.Logf("the sidecar's log:\n%.4000s", sidecar.Log())
			}
		})
		testredis.Eventually(t, "the log to say that max_clients is lowered", func() bool {
			return strings.Contains(sidecar.Log(), "max_clients")
		})

		var admitted []*testredis.Client
		for range 300 {
			c := testredis.Dial(t, sidecar.Addr())
			reply, err := c.Conn.Do("PING")
			if reply.Matches("PONG") {
				admitted = append(admitted, c)
			} else if !reply.Matches("-ERR max number of clients reached") && !isClosed(err) {
				t.Fatalf("after %d clients, got %v and error %v", len(admitted), reply, err)
			}
		}
		if len(admitted) < 64 {
			t.Fatalf("only %d clients were admitted", len(admitted))
		}
		// A blocked client needs a second descriptor, and not all can have one.
		for _, c := range admitted[1:] {
			c.Send("BLPOP", "jobs", "0")
		}
		awaitAnyBlocked(t, testredis.Dial(t, server.Addr()))
		letWorkersGoFirst()
		awaitStatus(t, sidecar.AdminAddr(), "/healthz", http.StatusOK)
		admitted[0].Expect("1", "INCR", "n")
		admitted[0].Expect(`"1"`, "GET", "n")
	})

	t.Run("while Redis is frozen at the start", func(t *testing.T) {
		server := testredis.Server(t)
		testredis.Must(t, server.Pause())
		listen, admin := testredis.FreeAddr(t), testredis.FreeAddr(t)
		config := filepath.Join(t.TempDir(), "atomgate.yaml")
		yaml := fmt.Sprintf("upstream: {url: %q, timeout: 10m}", server.URL())
		testredis.Must(t, os.WriteFile(config, []byte(yaml), 0o600))
		process, err := launch.Start(launch.SidecarCommand(binary, nil, "--config", config, "--listen", listen, "--admin", admin))
		testredis.Must(t, err)
		t.Cleanup(process.Kill)

		awaitStatus(t, admin, "/healthz", http.StatusOK)
		awaitStatus(t, admin, "/readyz", http.StatusServiceUnavailable)
		early := testredis.Dial(t, listen)
		early.Send("INCR", "n")
		testredis.Must(t, server.Resume())
		early.ExpectNext("1")
		awaitStatus(t, admin, "/readyz", http.StatusOK)
	})
}

func awaitStatus(t *testing.T, admin, path string, want int) {
	t.Helper()
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	testredis.Eventually(t, fmt.Sprint(path, " to give ", want), func() bool {
		response, err := client.Get("http://" + admin + path)
		if err != nil {
			return false
		}
		_ = response.Body.Close()
		return response.StatusCode == want
	})
}

package testredis

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
)

// Pipeline joins commands, each given as words, as they go on the wire.
func Pipeline(commands ...string) string {
	var frames strings.Builder
	for _, command := range commands {
		frames.WriteString(Encode(strings.Fields(command)...))
	}
	return frames.String()
}

// SendAll sends a Pipeline in one write, without reading its replies.
func (c *Client) SendAll(commands ...string) {
	c.t.Helper()
	c.Write(Pipeline(commands...))
}

// ExpectAll ends t unless the next replies match. It takes the test because a subtest may read from a client of its parent.
func (c *Client) ExpectAll(t testing.TB, replies ...string) {
	t.Helper()
	for i, want := range replies {
		got, err := c.Conn.Read()
		if err != nil || !got.Matches(want) {
			t.Fatalf("reply %d:\n got %.300s, error %v\nwant %.300s", i, got, err, want)
		}
	}
}

// Await repeats a command until its reply matches want.
func (c *Client) Await(t testing.TB, want string, args ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%q to give %s", args, want), func() bool { return c.Do(args...).Matches(want) })
}

// AwaitBlocked waits until exactly so many clients are blocked in the server.
func AwaitBlocked(t testing.TB, server *launch.Server, clients int) {
	t.Helper()
	Eventually(t, fmt.Sprint(clients, " clients to be blocked in Redis"), func() bool {
		info, err := server.Info("clients")
		return err == nil && info["blocked_clients"] == strconv.Itoa(clients)
	})
}

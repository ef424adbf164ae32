package isolation

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func user(name, password string) string {
	return fmt.Sprintf("  - {name: %s, password_sha256: '%x'}\n", name, sha256.Sum256([]byte(password)))
}

// The connections say nothing while their user is absent, so none of them sees the removal.
func TestUserAddedAgainIsANewUser(t *testing.T) {
	t.Parallel()
	const head = "upstream: {timeout: 1m}\nusers:\n"
	gate := testgate.Start(t, testgate.Options{
		Upstream: testredis.Server(t).URL(),
		YAML:     head + user("again", "old") + user("kept", "old"),
	})
	reload := func(users string) {
		testredis.Must(t, os.WriteFile(gate.ConfigFile, []byte(head+users), 0o600))
		testredis.Must(t, gate.Reload())
	}
	as := func(name string) *testredis.Client {
		c := gate.Dial(t)
		c.Expect("OK", "AUTH", name, "old")
		return c
	}
	idle, queued, subscriber, kept := as("again"), as("again"), as("again"), as("kept")
	queued.Play(`
		MULTI => OK
		SET late 1 => QUEUED`)
	subscriber.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")

	reload(user("kept", "old"))
	reload(user("again", "new") + user("kept", "new"))

	idle.Play(`
		GET k => -NOAUTH ...
		AUTH again old => -WRONGPASS ...
		AUTH again new => OK
		GET k => nil`)
	queued.Expect("-...NOAUTH ...", "EXEC")
	// A new password alone logs nobody out.
	kept.Expect("nil", "GET", "late")
	kept.Int("PUBLISH", "news", "secret")
	subscriber.ExpectClosed()
}

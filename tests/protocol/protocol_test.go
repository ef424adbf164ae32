// Package protocol tests the client side of the sidecar over the wire: the
// handshake, framing, the limits on a connection, and the embedded store's guard.
package protocol

import (
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// patient keeps a loaded machine from looking like an outage.
const patient = "upstream: {timeout: 60s}\n"

func onEmbedded(t *testing.T, yaml string) *testgate.Gate {
	return testgate.Start(t, testgate.Options{Upstream: "embedded", YAML: patient + yaml})
}

func onServer(t *testing.T, yaml string) *testgate.Gate {
	return testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + yaml})
}

func onBothStores(t *testing.T, test func(t *testing.T, gate *testgate.Gate)) {
	t.Run("embedded", func(t *testing.T) { test(t, onEmbedded(t, "")) })
	t.Run("server", func(t *testing.T) { test(t, onServer(t, "")) })
}

func inBothProtocols(t *testing.T, gate *testgate.Gate, test func(t *testing.T, c *testredis.Client, version string)) {
	for _, version := range []string{"2", "3"} {
		t.Run("RESP"+version, func(t *testing.T) {
			c := gate.Dial(t)
			c.Expect("...proto..."+version+"...", "HELLO", version)
			test(t, c, version)
		})
	}
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.2000q", part, text)
		}
	}
}

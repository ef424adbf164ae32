package upstream

import (
	"crypto/tls"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func listenTLS(t *testing.T, show func(*tls.ClientHelloInfo) *testredis.Certificate) net.Listener {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return &show(hello).Pair, nil },
	})
	testredis.Must(t, err)
	return listener
}

func TestClusterWithACertificateForEachNode(t *testing.T) {
	t.Parallel()
	// The keys lie in the nodes' slots, in this order.
	nodes := []struct {
		key, name, want string
		metadata        []string
	}{
		{key: "f", name: "localhost", want: "1"},
		{key: "b", name: "127.0.0.1", want: "1"},
		{key: "c", name: "third.test", metadata: []string{"hostname", "third.test"}, want: "1"},
		{key: "d", name: "third.test", want: "-UNAVAILABLE ...valid for third.test...upstream.server_name..."},
		{key: "a", name: "localhost", want: "1"},
	}
	var listeners []net.Listener
	var masters []announced
	var authorities string
	for _, node := range nodes {
		certificate := testredis.NewCertificate(t, node.key, node.name)
		authorities += certificate.PEM
		listener := listenTLS(t, func(*tls.ClientHelloInfo) *testredis.Certificate { return &certificate })
		listeners = append(listeners, listener)
		masters = append(masters, announce(listener.Addr().String(), node.metadata...))
	}
	server := testredis.Server(t)
	for _, listener := range listeners {
		servePeer(t, listener, server.Addr(), func(_ string, args []string) string { return asCluster(args, masters...) })
	}
	c := testgate.Start(t, testgate.Options{
		Upstream: "rediss://localhost:" + masters[0].port, YAML: "upstream: {ca: ca.pem, timeout: " + hasty + "}",
		Files: map[string]string{"ca.pem": authorities},
	}).Dial(t)
	for _, node := range nodes {
		c.Await(t, node.want, "SETBIT", node.key, "0", "1")
	}
}

func TestCertificateForAnotherName(t *testing.T) {
	t.Parallel()
	certificate := testredis.NewCertificate(t, "redis", "redis.test")
	var asked atomic.Value
	listener := listenTLS(t, func(hello *tls.ClientHelloInfo) *testredis.Certificate {
		asked.Store(hello.ServerName)
		return &certificate
	})
	url := "rediss://" + servePeer(t, listener, testredis.Server(t).Addr(), func(string, []string) string { return "" })
	ca := "ca: '" + certificate.CertFile + "', "

	startWith(t, url, ca+"server_name: redis.test, timeout: "+patient).Dial(t).Expect("1", "INCR", "n")
	if asked.Load() != "redis.test" {
		t.Errorf("the handshake asked for %q", asked.Load())
	}
	for settings, want := range map[string]string{
		ca:                               "upstream.server_name",
		ca + "server_name: other.test, ": "valid for redis.test, not other.test",
		"server_name: redis.test, ":      "upstream.ca",
	} {
		startWith(t, url, settings+"timeout: "+brief).Dial(t).Await(t, "-UNAVAILABLE ..."+want+"...", "INCR", "n")
	}
}

func TestCertificateThatChanges(t *testing.T) {
	t.Parallel()
	certificates := []testredis.Certificate{testredis.NewCertificate(t, "a", "a.test"), testredis.NewCertificate(t, "b", "b.test")}
	var handshakes atomic.Int64
	listener := listenTLS(t, func(*tls.ClientHelloInfo) *testredis.Certificate { return &certificates[handshakes.Add(1)%2] })
	addr := servePeer(t, listener, testredis.Server(t).Addr(), func(string, []string) string { return "" })
	gate := startWith(t, "rediss://"+addr, "insecure_skip_verify: true, timeout: "+patient)
	gate.Dial(t).Expect("1", "INCR", "n")
	if !strings.Contains(gate.Log(), `level=WARN msg="upstream.insecure_skip_verify`) {
		t.Error("the log has no warning")
	}
}

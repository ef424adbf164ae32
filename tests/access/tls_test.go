package access

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// identity is a self-signed certificate for 127.0.0.1, and so also its own authority.
type identity struct {
	cert, key string
	pair      tls.Certificate
	pool      *x509.CertPool
}

func newIdentity(t *testing.T, name string) identity {
	t.Helper()
	made := testredis.NewCertificate(t, name, "127.0.0.1")
	id := identity{cert: made.CertFile, key: made.KeyFile, pair: made.Pair, pool: x509.NewCertPool()}
	id.pool.AddCert(id.pair.Leaf)
	return id
}

func (id identity) yaml() string { return "cert: '" + id.cert + "', key: '" + id.key + "'" }

// dialTLS leaves the handshake to the first command. It shows the certificate even to a server that asks for another.
func dialTLS(t *testing.T, addr string, server identity, shown tls.Certificate) *testredis.Client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	testredis.Must(t, err)
	return testredis.Wrap(t, tls.Client(conn, &tls.Config{
		ServerName: "127.0.0.1", RootCAs: server.pool,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown, nil },
	}))
}

func TestListenerTLS(t *testing.T) {
	t.Parallel()
	server, app, stranger := newIdentity(t, "gate"), newIdentity(t, "app"), newIdentity(t, "app")
	g := testgate.Start(t, testgate.Options{YAML: "tls: {" + server.yaml() + ", client_ca: '" + app.cert + "'}"})
	g.Dial(t) // A client that never starts its handshake holds up nobody.
	c := dialTLS(t, g.Addr(), server, app.pair)
	c.Expect("1", "TRYSPIN", "p")
	large := strings.Repeat("v", 4<<20)
	if c.Do("ECHO", large).Text != large {
		t.Error("a large value came back changed")
	}
	for name, refused := range map[string]*testredis.Client{
		"no TLS":              g.Dial(t),
		"no certificate":      dialTLS(t, g.Addr(), server, tls.Certificate{}),
		"another certificate": dialTLS(t, g.Addr(), server, stranger.pair),
	} {
		if reply, err := refused.Conn.Do("SET", "k", "v"); err == nil && reply.Err() == nil {
			t.Errorf("a client with %s got %s", name, reply)
		}
	}

	renewed := newIdentity(t, "gate")
	reload(t, g, "tls: {"+renewed.yaml()+"}")
	dialTLS(t, g.Addr(), renewed, tls.Certificate{}).Expect("PONG", "PING")
	c.Expect("nil", "GET", "k")
}

func TestUpstreamTLS(t *testing.T) {
	t.Parallel()
	redis, gate, stranger := newIdentity(t, "redis"), newIdentity(t, "gate"), newIdentity(t, "other")
	if setting, _ := testredis.Server(t).Do("CONFIG", "GET", "tls-port"); len(setting) == 0 {
		testredis.Missing(t, "a server built with TLS")
	}
	addr := testredis.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	testredis.Server(t, "--tls-port", port, "--tls-cert-file", redis.cert, "--tls-key-file", redis.key, "--tls-ca-cert-file", gate.cert)
	start := func(t *testing.T, settings string) *testgate.Gate {
		return testgate.Start(t, testgate.Options{YAML: "upstream: {url: 'rediss://" + addr + "', " + settings + "}"})
	}

	g := start(t, "timeout: 30s, ca: '"+redis.cert+"', "+gate.yaml())
	c, listener := g.Dial(t), g.Dial(t)
	listener.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")
	expectAll(c, "1", "TRYSPIN p", "RPUSH jobs a", "PUBLISH news hi")
	c.Expect(`["jobs" "a"]`, "BLPOP", "jobs", "0")
	listener.ExpectNext(`["message" "news" "hi"]`)

	for name, settings := range map[string]string{
		"an unknown server":     "ca: '" + stranger.cert + "', " + gate.yaml(),
		"the system's CAs":      gate.yaml(),
		"no client certificate": "ca: '" + redis.cert + "'",
	} {
		t.Run(name, func(t *testing.T) {
			start(t, "timeout: 300ms, "+settings).Dial(t).Expect("-UNAVAILABLE ...", "TRYSPIN", "p")
		})
	}
}

func TestUnixSockets(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	redis, gate := filepath.Join(dir, "r.sock"), filepath.Join(dir, "g.sock")
	testredis.Server(t, "--unixsocket", redis)
	g := testgate.Start(t, testgate.Options{Upstream: "unix://" + redis, Listen: "unix:" + gate, YAML: patient + "users:\n" + user("game", "")})
	g.Dial(t).Expect("-NOAUTH ...", "PING")
	login(t, g, "game").Expect("1", "TRYSPIN", "p")
	g.Shutdown()
	if _, err := os.Stat(gate); err == nil {
		t.Error("the socket outlives the sidecar")
	}
}

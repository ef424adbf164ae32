package operations

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	reloaded = `atomgate_reloads_total{result="ok"}`
	refused  = `atomgate_reloads_total{result="error"}`
)

func quota(limit int) string { return fmt.Sprintf("quotas: {q: {limit: %d, window: 1h}}\n", limit) }

func greet(script string) string {
	return `commands: {GREET: {script: ` + script + `, args: [{name: who, type: id}], keys: ["{<who>}:greeting"]}}` + "\n"
}

// users declares users whose passwords are their names.
func users(names ...string) string {
	yaml := "users:\n"
	for _, name := range names {
		yaml += fmt.Sprintf("  - {name: %s, password_sha256: [\"%x\"]}\n", name, sha256.Sum256([]byte(name)))
	}
	return yaml
}

func rewrite(t *testing.T, gate *testgate.Gate, yaml string) {
	t.Helper()
	write(t, filepath.Dir(gate.ConfigFile), filepath.Base(gate.ConfigFile), yaml)
}

func awaitReply(t *testing.T, client *testredis.Client, want string, args ...string) {
	t.Helper()
	testredis.Eventually(t, fmt.Sprint(args, " to give ", want), func() bool { return client.Do(args...).Matches(want) })
}

func awaitMetric(t *testing.T, gate *testgate.Gate, series string, want float64) {
	t.Helper()
	testredis.Eventually(t, fmt.Sprint(series, " to be ", want), func() bool { return gate.Metric(t, series) == want })
}

func (b binary) sighup(t *testing.T) {
	dir := t.TempDir()
	p := b.serve(t, "--config", write(t, dir, "a.yaml", patient+quota(1)), "--upstream", testredis.Server(t).URL(), "--audit")
	traffic, client := startLoad(t, dialer(t, p.listen)), testredis.Dial(t, p.listen)

	// No file has changed, so only the signal can be the cause.
	p.signal(t, syscall.SIGHUP)
	p.await(t, "the config was reloaded")
	for limit := 2; limit < 12; limit++ {
		write(t, dir, "a.yaml", patient+quota(limit))
		p.signal(t, syscall.SIGHUP)
		awaitReply(t, client, fmt.Sprintf("[1 %d ...]", limit), "QUOTA.PEEK", "q", "p")
	}
	write(t, dir, "a.yaml", patient+quota(99)+"lisen: x")
	p.signal(t, syscall.SIGHUP)
	p.await(t, "lisen")
	client.Expect("[1 11 ...]", "QUOTA.PEEK", "q", "p")
	contains(t, client.Do("INFO").Text, "audit:1")
	traffic.expectUnbroken(t)
}

func TestChangedFilesAreReloaded(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{
		Upstream: testredis.Server(t).URL(), YAML: patient + quota(1) + greet("a.lua"), Files: map[string]string{"a.lua": "return 1"},
	})
	traffic, client, dir := startLoad(t, dialer(t, gate.Addr())), gate.Dial(t), filepath.Dir(gate.ConfigFile)
	client.Expect("1", "GREET", "asha")

	write(t, dir, "a.lua", "return 2")
	awaitReply(t, client, "2", "GREET", "asha")

	write(t, dir, "b.lua", "return (")
	rewrite(t, gate, patient+quota(3)+greet("b.lua"))
	awaitMetric(t, gate, refused, 1)
	contains(t, gate.Log(), "b.lua")
	client.Expect("2", "GREET", "asha")
	client.Expect("[1 1 ...]", "QUOTA.PEEK", "q", "p")

	// The running config does not name b.lua, and mending it must still be noticed.
	write(t, dir, "b.lua", "return 3")
	awaitReply(t, client, "3", "GREET", "asha")
	client.Expect("[1 3 ...]", "QUOTA.PEEK", "q", "p")

	testredis.Must(t, os.Remove(gate.ConfigFile))
	awaitMetric(t, gate, refused, 2)
	client.Expect("3", "GREET", "asha")
	rewrite(t, gate, patient)
	awaitReply(t, client, "-ERR unknown command ...", "GREET", "asha")
	awaitMetric(t, gate, reloaded, 3)
	traffic.expectUnbroken(t)
}

func TestEmptiedConfigIsRefused(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{YAML: users("game")})
	const notice = "The config was not reloaded"
	rewrite(t, gate, "")
	awaitMetric(t, gate, "atomgate_config_refused", 1)
	gate.Dial(t).Expect("-NOAUTH ...", "TRYSPIN", "asha")
	contains(t, get(t, gate.AdminAddr(), "/"), notice, "the file is empty")

	rewrite(t, gate, "{}")
	awaitMetric(t, gate, "atomgate_config_refused", 0)
	gate.Dial(t).Expect("1", "TRYSPIN", "asha")
	lacks(t, get(t, gate.AdminAddr(), "/"), notice)
}

func (b binary) pipedConfig(t *testing.T) {
	listen := testredis.FreeAddr(t)
	cmd := b.command(nil, "--config", "/dev/stdin", "--upstream", "embedded", "--listen", listen, "--admin", "off")
	cmd.Stdin = strings.NewReader(users("game"))
	p := start(t, cmd)
	p.await(t, "atomgate is listening")
	p.signal(t, syscall.SIGHUP)
	p.await(t, "a pipe that was already read")
	testredis.Dial(t, listen).Expect("-NOAUTH ...", "TRYSPIN", "asha")
}

func TestChangedUpstreamCAIsNamed(t *testing.T) {
	t.Parallel()
	oldCA, _ := certificate(t, 1)
	newCA, _ := certificate(t, 2)
	gate := testgate.Start(t, testgate.Options{
		Upstream: "rediss://" + testredis.FreeAddr(t), YAML: "upstream: {ca: ca.crt}", Files: map[string]string{"ca.crt": oldCA},
	})
	testredis.Must(t, gate.Reload())
	lacks(t, gate.Log(), "upstream.ca")
	write(t, filepath.Dir(gate.ConfigFile), "ca.crt", newCA)
	testredis.Eventually(t, "a warning", func() bool { return strings.Contains(gate.Log(), "upstream.ca needs a restart") })
}

func TestSignalledChangeIsReloadedOnce(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{YAML: quota(1)})
	rewrite(t, gate, quota(2))
	testredis.Must(t, gate.Reload())
	before := gate.Metric(t, reloaded)
	time.Sleep(1500 * time.Millisecond) // Long enough for the watcher to look three times.
	if after := gate.Metric(t, reloaded); after != before {
		t.Errorf("reloads went from %v to %v with no change", before, after)
	}
}

func TestSettingsThatNeedARestart(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t, 1)
	gate := testgate.Start(t, testgate.Options{YAML: quota(1), Files: map[string]string{"c.crt": cert, "c.key": key}})
	for yaml, name := range map[string]string{
		"upstream: {timeout: 3s}":          "upstream",
		`keys: {layout: {lock: "l:<id>"}}`: "keys.layout",
		"tls: {cert: c.crt, key: c.key}":   "tls",
	} {
		rewrite(t, gate, quota(2)+yaml)
		contains(t, fmt.Sprint(gate.Reload()), "a change of "+name, "needs a restart")
		contains(t, gate.Log(), "a change of "+name)
		gate.Dial(t).Expect("[1 1 ...]", "QUOTA.PEEK", "q", "p")
	}
}

func (b binary) movedListeners(t *testing.T) {
	dir, listen := t.TempDir(), testredis.FreeAddr(t)
	const yaml = "upstream: {url: embedded}\nlisten: %s\nadmin: %s\n"
	p := start(t, b.command(nil, "--config", write(t, dir, "a.yaml", fmt.Sprintf(yaml, listen, "off"))))
	p.await(t, "atomgate is listening")
	write(t, dir, "a.yaml", fmt.Sprintf(yaml, testredis.FreeAddr(t), testredis.FreeAddr(t)))
	p.signal(t, syscall.SIGHUP)
	p.await(t, "a change of listen, admin needs a restart")
	testredis.Dial(t, listen).Expect("PONG", "PING")
}

func TestRemovedUser(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: patient + users("gone", "kept")})
	as := func(name string) *testredis.Client {
		client := gate.Dial(t)
		client.Expect("OK", "AUTH", name, name)
		return client
	}
	traffic := startLoad(t, func() *testredis.Client { return as("kept") })
	gone, queued, subscriber := as("gone"), as("gone"), as("gone")
	queued.Expect("OK", "MULTI")
	queued.Expect("QUEUED", "SET", "late", "1")
	subscriber.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")

	rewrite(t, gate, patient+users("kept", "new"))
	testredis.Must(t, gate.Reload())
	gone.Expect("-NOAUTH ...", "TRYSPIN", "asha")
	gone.Expect("-WRONGPASS ...", "AUTH", "gone", "gone")
	gone.Expect("OK", "AUTH", "new", "new")
	queued.Expect("-...NOAUTH ...", "EXEC")
	gone.Expect("nil", "GET", "late")
	traffic.expectUnbroken(t)

	gone.Do("PUBLISH", "news", "secret")
	subscriber.ExpectClosed()
}

func TestChangedPassword(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{YAML: users("game")})
	before, after := gate.Dial(t), gate.Dial(t)
	before.Expect("OK", "AUTH", "game", "game")
	rewrite(t, gate, strings.Replace(users("rotated"), "rotated", "game", 1))
	testredis.Must(t, gate.Reload())
	before.Expect("1", "TRYSPIN", "asha")
	after.Expect("-WRONGPASS ...", "AUTH", "game", "game")
	after.Expect("OK", "AUTH", "game", "rotated")
}

// certificate returns a self-signed certificate for localhost, and its key.
func certificate(t *testing.T, serial int64) (cert, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	testredis.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testredis.Must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	testredis.Must(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", signed), encode("PRIVATE KEY", secret)
}

func dialTLS(t *testing.T, addr string, trusted ...string) (client *testredis.Client, serial int64) {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(strings.Join(trusted, "")))
	conn, err := tls.Dial("tcp", addr, &tls.Config{RootCAs: roots, ServerName: "localhost"})
	testredis.Must(t, err)
	return testredis.Wrap(t, conn), conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64()
}

func TestRenewedCertificate(t *testing.T) {
	t.Parallel()
	oldCert, oldKey := certificate(t, 1)
	newCert, newKey := certificate(t, 2)
	gate := testgate.Start(t, testgate.Options{
		Upstream: testredis.Server(t).URL(), YAML: patient + "tls: {cert: c.crt, key: c.key}",
		Files: map[string]string{"c.crt": oldCert, "c.key": oldKey},
	})
	traffic := startLoad(t, func() *testredis.Client {
		client, _ := dialTLS(t, gate.Addr(), oldCert)
		return client
	})
	expectSerial := func(want int64) {
		t.Helper()
		if _, serial := dialTLS(t, gate.Addr(), oldCert, newCert); serial != want {
			t.Errorf("certificate %d is served, want %d", serial, want)
		}
	}
	write(t, filepath.Dir(gate.ConfigFile), "c.crt", newCert)
	awaitMetric(t, gate, refused, 1)
	expectSerial(1)
	write(t, filepath.Dir(gate.ConfigFile), "c.key", newKey)
	awaitMetric(t, gate, reloaded, 1)
	expectSerial(2)
	traffic.expectUnbroken(t)
}

// symlinkSwap updates the files as the kubelet does a ConfigMap: each is a link through ..data, which is replaced.
func (b binary) symlinkSwap(t *testing.T) {
	mount := t.TempDir()
	publish := func(version int) {
		dir := filepath.Join(mount, fmt.Sprint("..v", version))
		testredis.Must(t, os.Mkdir(dir, 0o700))
		write(t, dir, "a.yaml", patient+quota(version)+greet("a.lua"))
		write(t, dir, "a.lua", fmt.Sprint("return ", version))
		testredis.Must(t, os.Symlink(filepath.Base(dir), filepath.Join(mount, "..data_tmp")))
		testredis.Must(t, os.Rename(filepath.Join(mount, "..data_tmp"), filepath.Join(mount, "..data")))
		testredis.Must(t, os.RemoveAll(filepath.Join(mount, fmt.Sprint("..v", version-1))))
	}
	publish(1)
	for _, name := range []string{"a.yaml", "a.lua"} {
		testredis.Must(t, os.Symlink(filepath.Join("..data", name), filepath.Join(mount, name)))
	}
	p := b.serve(t, "--config", filepath.Join(mount, "a.yaml"), "--upstream", testredis.Server(t).URL())
	traffic, client := startLoad(t, dialer(t, p.listen)), testredis.Dial(t, p.listen)
	for version := 2; version <= 3; version++ {
		publish(version)
		awaitReply(t, client, fmt.Sprint(version), "GREET", "asha")
		client.Expect(fmt.Sprintf("[1 %d ...]", version), "QUOTA.PEEK", "q", "p")
	}
	traffic.expectUnbroken(t)
}

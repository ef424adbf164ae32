package operations

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func (b binary) precedence(t *testing.T) {
	redis := testredis.Server(t)
	type layer struct{ listen, admin, upstream, file string }
	var layers [3]layer
	for db := range layers {
		l := layer{listen: testredis.FreeAddr(t), admin: testredis.FreeAddr(t), upstream: fmt.Sprintf("%s/%d", redis.URL(), db)}
		l.file = configFile(t, fmt.Sprintf("listen: %s\nadmin: %s\nupstream: {url: %q}\nquotas: {q: {limit: %d, window: 1h}}", l.listen, l.admin, l.upstream, 10+db))
		layers[db] = l
	}
	file, env, flag := layers[0], layers[1], layers[2]
	environment := []string{
		"ATOMGATE_CONFIG=" + file.file, "ATOMGATE_LISTEN=" + env.listen, "ATOMGATE_ADMIN=" + env.admin,
		"ATOMGATE_UPSTREAM=" + env.upstream, "ATOMGATE_AUDIT=true",
	}
	// Compose and Kubernetes pass a variable that has no value as an empty one.
	empty := []string{"ATOMGATE_LISTEN=", "ATOMGATE_ADMIN=", "ATOMGATE_UPSTREAM=", "ATOMGATE_AUDIT=", "ATOMGATE_ALLOW_ANONYMOUS="}
	for db, c := range []struct {
		name         string
		env, args    []string
		limit, audit string
	}{
		{"file", empty, []string{"--config", file.file}, "10", "audit:0"},
		{"environment", environment, []string{"serve"}, "10", "audit:1"},
		{"flags", environment, []string{"--config", flag.file, "--listen", flag.listen, "--admin", flag.admin, "--upstream", flag.upstream, "--audit=false"}, "12", "audit:0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			start(t, b.command(c.env, c.args...)).await(t, "atomgate is listening")
			contains(t, get(t, layers[db].admin, "/healthz"), "200 ok")
			client, direct := testredis.Dial(t, layers[db].listen), testredis.Dial(t, redis.Addr())
			client.Expect("[1 "+c.limit+" ...]", "QUOTA.PEEK", "q", "p")
			contains(t, client.Do("INFO").Text, c.audit)
			client.Expect("OK", "SET", "winner", c.name)
			direct.Expect("OK", "SELECT", fmt.Sprint(db))
			direct.Expect(`"`+c.name+`"`, "GET", "winner")
		})
	}
}

func (b binary) check(t *testing.T) {
	upstream := testredis.NewRelay(t, testredis.FreeAddr(t))
	valid := "upstream: {url: " + upstream.URL() + "}\n"
	good := configFile(t, valid)
	b.run(t, 0, []string{"check", "--config", good}, good+": ok")
	b.run(t, 0, []string{"check", "--upstream", upstream.URL()}, "upstream: ok")
	b.run(t, 1, []string{"check", "--upstream", upstream.URL() + "?dial_timeout=1"}, "dial_timeout", "upstream.timeout")
	if upstream.Accepted() > 0 {
		t.Error("check dialled Redis")
	}
	b.run(t, 1, []string{"check"}, "--config")
	b.run(t, 80, []string{"check", "--confg", good}, "--confg")
	b.run(t, 1, []string{"check", "--config", good + ".absent"}, good+".absent")
	for yaml, cause := range map[string]string{
		"lisen: x":       "lisen",
		greet("bad.lua"): "bad.lua",
		greet("no.lua"):  "no.lua",
	} {
		bad := configFile(t, valid+yaml)
		write(t, filepath.Dir(bad), "bad.lua", "return (")
		b.run(t, 1, []string{"check", "--config", bad}, bad, cause)
		b.run(t, 1, []string{"--config", bad, "--listen", testredis.FreeAddr(t), "--admin", "off"}, bad, cause)
	}
}

func (b binary) version(t *testing.T) {
	line := b.run(t, 0, []string{"version"}, "atomgate ")
	b.run(t, 0, []string{"--version"}, line)
	version := strings.TrimSpace(strings.TrimPrefix(line, "atomgate "))
	p := b.serve(t)
	contains(t, testredis.Dial(t, p.listen).Do("INFO").Text, "atomgate_version:"+version+"\r\n")
	contains(t, get(t, p.http, "/metrics"), `atomgate_build_info{version="`+version+`"} 1`)
}

func (b binary) embedded(t *testing.T) {
	for _, args := range [][]string{nil, {"--config", configFile(t, "upstream: {url: embedded}")}} {
		p := b.serve(t, args...)
		client := testredis.Dial(t, p.listen)
		client.Expect("1", "TRYSPIN", "asha")
		contains(t, client.Do("INFO").Text, "upstream:embedded")
		contains(t, p.output(t), "embedded in-memory store")
		client.Close()
		p.signal(t, syscall.SIGINT)
		p.expectExit(t, 0)
	}
	// A config that forgets its upstream must not lose data quietly.
	b.run(t, 1, []string{"--config", configFile(t, ""), "--listen", testredis.FreeAddr(t), "--admin", "off"}, "upstream.url")
}

// occupied returns a loopback address that the test listens on.
func occupied(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testredis.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func (b binary) guards(t *testing.T) {
	// The port is taken, so that even a broken guard would open nothing to the network.
	_, port, _ := net.SplitHostPort(occupied(t))
	open, url := "0.0.0.0:"+port, "redis://"+testredis.FreeAddr(t)
	b.run(t, 1, []string{"--listen", open, "--admin", "off", "--allow-anonymous"}, "not loopback", "embedded")
	b.run(t, 1, []string{"--listen", open, "--admin", "off", "--upstream", url}, "needs users", "--allow-anonymous")

	anonymous := configFile(t, "upstream: {url: "+url+"}\n")
	for _, listen := range []string{open, ":" + port, "[::]:" + port} {
		b.run(t, 1, []string{"check", "--config", anonymous, "--listen", listen}, "needs users")
		b.run(t, 0, []string{"check", "--config", anonymous, "--listen", listen, "--allow-anonymous"})
	}
	b.run(t, 0, []string{"check", "--config", configFile(t, users("game")), "--listen", open, "--upstream", url})
	start(t, b.command([]string{"ATOMGATE_ALLOW_ANONYMOUS=1"}, "check", "--config", anonymous, "--listen", open)).expectExit(t, 0)
}

func (b binary) portInUse(t *testing.T) {
	taken := occupied(t)
	b.run(t, 1, []string{"--listen", taken, "--admin", "off"}, taken, "address already in use", "--listen")
	b.run(t, 1, []string{"--listen", testredis.FreeAddr(t), "--admin", taken}, taken, "address already in use", "--admin off")
}

func (b binary) unixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "gate") // t.TempDir can be longer than a socket's name may be.
	testredis.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "gate.sock")
	args := []string{"--listen", "unix:" + path, "--admin", "off"}

	first := start(t, b.command(nil, args...))
	first.await(t, "atomgate is listening")
	b.run(t, 1, args, "address already in use")
	testredis.Dial(t, "unix:"+path).Expect("PONG", "PING")
	first.Kill()
	_, err = os.Lstat(path)
	testredis.Must(t, err)

	second := start(t, b.command(nil, args...))
	second.await(t, "atomgate is listening")
	testredis.Dial(t, "unix:"+path).Expect("1", "TRYSPIN", "asha")
	second.signal(t, syscall.SIGTERM)
	second.expectExit(t, 0)
	if _, err := os.Lstat(path); err == nil {
		t.Error("the socket outlived an orderly shutdown")
	}

	write(t, dir, "gate.sock", "not a socket")
	b.run(t, 1, args, path)
	if text, _ := os.ReadFile(path); string(text) != "not a socket" {
		t.Error("a plain file was replaced")
	}
}

func TestWarnsOfEviction(t *testing.T) {
	t.Parallel()
	for policy, warns := range map[string]bool{"noeviction": false, "volatile-lru": true} {
		gate := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t, "--maxmemory-policy", policy).URL(), YAML: patient})
		awaitReady(t, gate, "200 ready")
		if strings.Contains(gate.Log(), "maxmemory-policy") != warns {
			t.Errorf("with %s, the log is:\n%s", policy, gate.Log())
		}
	}
}

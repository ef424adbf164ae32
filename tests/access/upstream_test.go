package access

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
	"github.com/atomgate/atomgate/proxy"
)

// secret is in every password of this file, right or wrong.
const secret = "s3cr3t"

func expectNoSecret(t *testing.T, g *testgate.Gate) {
	t.Helper()
	c := g.Dial(t)
	shown := map[string]string{}
	for _, command := range []string{"TRYSPIN p", "GET k", "SELECT 3", "INFO", "HELLO", "CLIENT LIST", "SLOWLOG GET", "GATE.REPORT"} {
		shown[command] = c.Do(strings.Fields(command)...).Raw
	}
	for _, path := range []string{"/", "/metrics", "/readyz", "/healthz"} {
		_, shown[path] = g.Get(t, path)
	}
	shown["the log"] = g.Log()
	for where, text := range shown {
		if strings.Contains(text, secret) {
			t.Errorf("%s shows the password: %s", where, text)
		}
	}
}

func TestUpstreamPassword(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--requirepass", secret)
	for name, c := range map[string]struct{ userinfo, file, want string }{
		"in the URL":             {userinfo: ":" + secret + "@", want: "0"},
		"in a file":              {file: secret + "\n", want: "0"},
		"in a file from Windows": {file: "\ufeff" + secret + "\r\n", want: "0"},
		"the file beats the URL": {userinfo: ":old-" + secret + "@", file: secret, want: "0"},
		"wrong in the URL":       {userinfo: "gate:not-" + secret + "@", want: "-UNAVAILABLE ...WRONGPASS..."},
		"wrong in a file":        {file: "not-" + secret, want: "-UNAVAILABLE ...WRONGPASS..."},
		"missing":                {want: "-UNAVAILABLE ..."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := "timeout: 30s"
			if c.want != "0" {
				settings = "timeout: 300ms"
			}
			if c.file != "" {
				settings += ", password_file: pw"
			}
			g := testgate.Start(t, testgate.Options{
				Upstream: "redis://" + c.userinfo + server.Addr(), YAML: "upstream: {" + settings + "}", Files: map[string]string{"pw": c.file},
			})
			client := g.Dial(t)
			testredis.Eventually(t, "the reply "+c.want, func() bool { return client.Do("COUNTER.GET", "n").Matches(c.want) })
			expectNoSecret(t, g)
		})
	}
}

func TestUpstreamPasswordFileIsReadAgain(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--requirepass", secret)
	g := testgate.Start(t, testgate.Options{
		Upstream: server.URL(), YAML: "upstream: {timeout: 300ms, password_file: pw}", Files: map[string]string{"pw": "old"},
	})
	c := g.Dial(t)
	c.Expect("-UNAVAILABLE ...", "COUNTER.GET", "n")
	testredis.Must(t, os.WriteFile(filepath.Join(filepath.Dir(g.ConfigFile), "pw"), []byte(secret), 0o600))
	testredis.Eventually(t, "the new password is used", func() bool { return c.Do("COUNTER.GET", "n").Matches("0") })
}

func TestPasswordsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	server, addr := testredis.Server(t, "--requirepass", secret), testredis.FreeAddr(t)
	sentinel := testredis.Sentinel(t).Sentinels[0]
	asker := testredis.Dial(t, sentinel.Addr())
	asker.Expect("OK", "SENTINEL", "MONITOR", "guarded", "127.0.0.1", strconv.Itoa(server.Port()), "1")
	asker.Expect("OK", "SENTINEL", "SET", "guarded", "auth-pass", secret)
	asker.Expect("OK", "ACL", "SETUSER", "default", ">watch-"+secret)
	file := filepath.Join(t.TempDir(), "atomgate.yaml")
	yaml := fmt.Sprintf(`upstream: {url: "redis://:old-%s@unused", sentinel: {master: guarded, addrs: "%s"}}`, secret, sentinel.Addr())
	testredis.Must(t, os.WriteFile(file, []byte(yaml), 0o600))

	var log bytes.Buffer
	cmd := exec.Command(testgate.Build(t), "--listen", addr, "--admin", "off", "--config", file)
	cmd.Env = []string{"ATOMGATE_UPSTREAM_PASSWORD=" + secret, "ATOMGATE_SENTINEL_PASSWORD=watch-" + secret}
	cmd.Stdout, cmd.Stderr = &log, &log
	process, err := launch.Start(cmd)
	testredis.Must(t, err)
	t.Cleanup(process.Kill)
	testredis.Eventually(t, "the sidecar serves", func() bool {
		conn, err := testredis.Connect(addr)
		if err != nil {
			return false
		}
		defer conn.Close()
		reply, err := conn.Do("COUNTER.GET", "n")
		return err == nil && reply.Matches("0")
	})
	if process.Stop(); strings.Contains(log.String(), secret) {
		t.Errorf("the log shows the password: %s", &log)
	}
}

func TestMistypedURLsShowNoPassword(t *testing.T) {
	t.Parallel()
	for _, url := range []string{
		"redis://:" + secret + "%zz@127.0.0.1:1", "redis://u:" + secret + "/x@127.0.0.1:1", "http://:" + secret + "@127.0.0.1:1",
		"redis://:" + secret + "@127.0.0.1:1/x", "redis://127.0.0.1:1?password=" + secret, "redis://:" + secret + "#@127.0.0.1:1",
	} {
		cfg, err := config.Load(config.Source{Upstream: url})
		testredis.Must(t, err)
		if err := proxy.Check(cfg); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%s gave %v", url, err)
		}
	}
}

// restricted starts a sidecar whose user on the servers lacks some commands.
func restricted(t *testing.T, servers []*launch.Server, rules string) *testgate.Gate {
	t.Helper()
	for _, server := range servers {
		_, err := server.Do(strings.Fields("ACL SETUSER gate on >" + secret + " ~* resetchannels +@all " + rules)...)
		testredis.Must(t, err)
	}
	return testgate.Start(t, testgate.Options{
		Upstream: "redis://gate:" + secret + "@" + servers[0].Addr(),
		YAML:     patient + "budget: {limit: 1ns}\nquotas: {daily: {limit: 5, window: day}}",
	})
}

func TestUpstreamUserWithoutAdminRights(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, servers []*launch.Server, rules string) {
		g := restricted(t, servers, rules)
		c := g.Dial(t)
		expectAllowed(t, c, "TRYSPIN p ID r", "QUOTA.TAKE daily p", "BOARD.ADD b m 1", "LOCK.ACQUIRE l t 9s WAIT 1s", "SET k v", "CONFIG GET slowlog-max-len")
		c.Expect("1", "LOCK.RELEASE", "l", "t")
		c.Expect(`..."TRYSPIN" "p"...`, "SLOWLOG", "GET")
		info := c.Do("INFO").Text
		if !strings.Contains(info, "budget_timing:redis_time") || strings.Contains(info, "redis_version:unknown") {
			t.Errorf("INFO is:\n%s", info)
		}
		if status, body := g.Get(t, "/readyz"); status != 200 {
			t.Errorf("/readyz gave %d %s", status, body)
		}
		expectNoSecret(t, g)
	}
	const noAdmin = "-@admin -@dangerous -config -slowlog -info"
	t.Run("single", func(t *testing.T) { test(t, []*launch.Server{testredis.Server(t)}, noAdmin) })
	t.Run("cluster", func(t *testing.T) {
		test(t, testredis.Cluster(t, launch.ClusterOptions{}).Nodes, noAdmin+" +cluster|slots")
	})
}

func TestUpstreamUserWithoutTime(t *testing.T) {
	t.Parallel()
	c := restricted(t, []*launch.Server{testredis.Server(t)}, "-time").Dial(t)
	testredis.Eventually(t, "INFO names the fallback", func() bool { return strings.Contains(c.Do("INFO").Text, "budget_timing:round_trip") })
	expectAll(c, "1", "TRYSPIN p", "COUNTER.INCR n", "BOARD.ADD b m 1", "EVAL return(1) 0")
	c.Expect(`[[... ["EVAL" "return(1)" "0"] ...]]`, "SLOWLOG", "GET", "1")
	c.Expect("-...", "LOCK.ACQUIRE", "l", "t", "9s")
	c.Expect("0", "EXISTS", "{l}:lock")
}

func TestTheUpstreamsLoginIsTakenWithoutUsers(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t, "--requirepass", secret, "--user", "gate", "on", ">other", "~*", "+@all", "--user", "free", "on", "nopass", "~*", "+@all")
	const noPassword, wrong = "-ERR AUTH <password> called without any password configured...under users...", "-WRONGPASS ...under users..."
	const failedLogins = `atomgate_failed_logins_total{user="(unknown)"}`
	for userinfo, dialogue := range map[string]string{
		":" + secret: "AUTH " + secret + " => OK\nAUTH other => " + noPassword,
		secret:       "AUTH " + secret + " => OK",
		"gate:other": "AUTH gate other => OK\nHELLO 2 AUTH gate other => [...]\nAUTH gate x => " + wrong + "\nAUTH free other => " + wrong,
		"free:":      "AUTH free x => OK\nHELLO 3 AUTH gate other => " + wrong + "\nAUTH x => " + noPassword,
	} {
		g := testgate.Start(t, testgate.Options{Upstream: "redis://" + userinfo + "@" + server.Addr(), YAML: patient, DropIn: true})
		g.Dial(t).Play(dialogue + "\nAUTH default x => OK\nEXISTS absent => 0")
		if guessed := g.Metric(t, failedLogins) > 0; guessed != (userinfo == ":"+secret || userinfo == "gate:other") {
			t.Errorf("with %s@, a wrong login counts as a guess: %v", userinfo, guessed)
		}
		expectNoSecret(t, g)
	}

	users := fmt.Sprintf(`users: [{name: default, password_sha256: ["%x"]}]`, sha256.Sum256([]byte("own")))
	g := testgate.Start(t, testgate.Options{Upstream: "redis://:" + secret + "@" + server.Addr(), YAML: patient + users})
	g.Dial(t).Expect("-WRONGPASS ...", "AUTH", secret)
}

func TestAVariableThatWasNotExpandedIsNamed(t *testing.T) {
	t.Parallel()
	for upstream, want := range map[string]string{
		`url: "redis://:$PASSWORD@host"`:                                "upstream.url seems to hold a variable, and variables are not expanded; set ATOMGATE_UPSTREAM_PASSWORD",
		`url: "redis://$(PASSWORD)@host"`:                               "upstream.url",
		`url: "redis://$USER:pw@host"`:                                  "upstream.url",
		`url: "redis://:%24PASSWORD@host"`:                              "",
		`url: "redis://:pa$PASSWORD@host"`:                              "",
		`sentinel: {master: "${PASSWORD}", addrs: "s:1"}`:               "upstream.sentinel.master",
		`sentinel: {master: main, addrs: "s:1", username: "$PASSWORD"}`: "upstream.sentinel.username",
	} {
		file := filepath.Join(t.TempDir(), "atomgate.yaml")
		testredis.Must(t, os.WriteFile(file, []byte("upstream: {"+upstream+"}"), 0o600))
		cfg, err := config.Load(config.Source{File: file})
		testredis.Must(t, err)
		testredis.Must(t, proxy.Check(cfg))
		got := strings.Join(proxy.Warnings(cfg), "\n")
		if !strings.Contains(got, want) || (got == "") != (want == "") || strings.Contains(got, "$PASSWORD") {
			t.Errorf("%s: got %q, want %q", upstream, got, want)
		}
	}
}

func TestEvictionWarning(t *testing.T) {
	t.Parallel()
	for policy, warned := range map[string]bool{"noeviction": false, "allkeys-lru": true, "volatile-ttl": true} {
		g := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t, "--maxmemory-policy", policy).URL(), YAML: patient})
		c := g.Dial(t)
		testredis.Eventually(t, "INFO shows "+policy, func() bool { return strings.Contains(c.Do("INFO").Text, "maxmemory_policy:"+policy) })
		if strings.Contains(g.Log(), "may evict locks") != warned {
			t.Errorf("with %s the log is:\n%s", policy, g.Log())
		}
	}
}

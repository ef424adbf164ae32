package dropin

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// unhurried keeps a loaded machine from looking like an outage.
const unhurried = "upstream: {timeout: 30s}\n"

func expectNoNodeAddress(t *testing.T, servers []*launch.Server, what, text string) {
	t.Helper()
	for _, server := range servers {
		// A figure may happen to equal a port, but not in these surroundings.
		if found := regexp.MustCompile(fmt.Sprintf(`(\.1|port)(:|=|":? ")%d\b`, server.Port())).FindString(text); found != "" {
			t.Errorf("%s shows a node's address, as %q:\n%s", what, found, text)
		}
	}
}

func TestClusterOfOneNode(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{Replicas: 1})
	front := func(t *testing.T, options testgate.Options) *testgate.Gate {
		options.Upstream = cluster.URL()
		options.YAML += "\n" + unhurried
		options.DropIn = true
		return testgate.Start(t, options)
	}

	t.Run("it describes itself", func(t *testing.T) {
		gate := front(t, testgate.Options{})
		_, port, _ := net.SplitHostPort(gate.Addr())
		c := gate.Dial(t)
		id := c.Do("CLUSTER", "MYID").Text
		if !regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString(id) {
			t.Fatalf("the node's id is %q", id)
		}
		c.Play(strings.NewReplacer("PORT", port, "NAME", id).Replace(`
			CLUSTER SLOTS => [[0 16383 ["127.0.0.1" PORT "NAME"]]]
			cluster nodes => "NAME 127.0.0.1:PORT@0 myself,master - 0 0 1 connected 0-16383\n"
			CLUSTER SHARDS => [["slots" [0 16383] "nodes" [["id" "NAME" "port" PORT "ip" "127.0.0.1" "endpoint" "127.0.0.1" ... "health" "online"]]]]
			CLUSTER INFO => "cluster_state:ok\r\ncluster_slots_assigned:16384\r\n...cluster_known_nodes:1\r\n...
			INFO => ...redis_mode:cluster\r\n...tcp_port:PORT\r\n...cluster_enabled:1\r\n...
			CLUSTER => -ERR wrong number of arguments ...
			CLUSTER KEYSLOT => -ERR wrong number of arguments for 'cluster|keyslot' command
			CLUSTER FAILOVER => -ERR unknown subcommand of CLUSTER: ...
			CLUSTER REPLICAS NAME => -ERR unknown subcommand of CLUSTER: ...
			HELLO 3 => {... "mode": "cluster", "role": "master", ...}
			CLUSTER SHARDS => [{"slots": [0 16383], "nodes": [{"id": "NAME", "port": PORT, ...}]}]
			CLUSTER NODES => ="NAME ...`))
		direct := testredis.Dial(t, cluster.Nodes[0].Addr())
		for _, key := range []string{"", "asha", "{asha}:spins", "{}a", "a{b}{c}"} {
			c.Expect(direct.Do("CLUSTER", "KEYSLOT", key).String(), "CLUSTER", "KEYSLOT", key)
		}
	})

	t.Run("at the announced address", func(t *testing.T) {
		for announce, want := range map[string]string{"gate.internal:7000": `"gate.internal" 7000`, "[fd00::1]:7000": `"fd00::1" 7000`, ":7000": `"127.0.0.1" 7000`} {
			front(t, testgate.Options{YAML: "announce: '" + announce + "'"}).Dial(t).Expect("[[0 16383 ["+want+" ...]]]", "CLUSTER", "SLOTS")
		}
	})

	t.Run("at the name that a TLS client used", func(t *testing.T) {
		files, trusted := exampleCertificate(t)
		gate := front(t, testgate.Options{YAML: "tls: {cert: cert.pem, key: key.pem}", Files: files})
		conn, err := tls.Dial("tcp", gate.Addr(), &tls.Config{ServerName: "example.com", RootCAs: trusted})
		testredis.Must(t, err)
		testredis.Wrap(t, conn).Play(`
			CLUSTER SLOTS => [[0 16383 ["example.com" <port> ...]]]
			CLUSTER SHARDS => ... "tls-port" <port> ...`)
	})

	t.Run("a Unix socket needs announce", func(t *testing.T) {
		gate := front(t, testgate.Options{Listen: "unix:" + filepath.Join(t.TempDir(), "s")})
		gate.Dial(t).Expect("-ERR ...; set announce...", "CLUSTER", "SLOTS")
	})

	t.Run("no reply names a real node", func(t *testing.T) {
		for _, node := range cluster.Nodes {
			testredis.Dial(t, node.Addr()).Expect("-WRONGPASS ...", "AUTH", "nobody", "wrong")
		}
		c := front(t, testgate.Options{Audit: true}).Dial(t)
		for _, protocol := range []string{"2", "3"} {
			c.Do("HELLO", protocol)
			for command, want := range map[string]string{
				"ROLE": `["master" ... []]`, "CONFIG GET *": `..."maxmemory"...`, "ACL LOG": `..."client-info"...`,
				"INFO everything": "...connected_slaves:1...", "CLIENT LIST": "...", "CONFIG GET port": "...",
			} {
				words := strings.Fields(command)
				expectNoNodeAddress(t, cluster.Nodes, command, c.Expect(want, words...).String())
				c.Send("MULTI")
				c.Send(words...)
				c.Send("EXEC")
				c.ExpectNext("OK")
				c.ExpectNext("QUEUED")
				expectNoNodeAddress(t, cluster.Nodes, command+" in MULTI", c.ExpectNext("["+want+"]").String())
			}
		}
	})

	t.Run("own commands show the id that decides their slot", func(t *testing.T) {
		gate := front(t, testgate.Options{
			YAML:  "commands: {GIFT: {script: gift.lua, keys: ['{<to>}:gifts:<from>'], args: [{name: from, type: id}, {name: to, type: id}]}}",
			Files: map[string]string{"gift.lua": "return 1"},
		})
		c := gate.Dial(t)
		for _, command := range []string{
			"TRYSPIN asha", "QUOTA.TAKE spins asha", "QUOTA.REFUND spins asha r1", "CL.THROTTLE asha 1 1 1",
			"COUNTER.GET asha", "BOARD.RANK asha ravi", "LOCK.RELEASE asha token", "GIFT ravi asha",
		} {
			words := strings.Fields(command)
			place, _ := c.Do("COMMAND", "INFO", words[0]).Elems[0].Elems[3].Int()
			key := c.Do(append([]string{"COMMAND", "GETKEYS"}, words...)...).Elems[0].Text
			if c.Int("CLUSTER", "KEYSLOT", words[place]) != c.Int("CLUSTER", "KEYSLOT", key) {
				t.Errorf("%s is routed by %q, and its key is %q", command, words[place], key)
			}
		}
	})

	t.Run("a cluster client that reads COMMAND", func(t *testing.T) {
		client := redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: []string{front(t, testgate.Options{}).Addr()}, ReadOnly: true,
			CommandMetadata: &redis.CommandMetadataConfig{Mode: redis.CommandMetadataPreferLive},
		})
		defer func() { _ = client.Close() }()
		ctx := t.Context()
		testredis.Must(t, client.Ping(ctx).Err())
		// Once connected, the client takes up the table in the background. Until then it hashes the quota's name, and refuses the transaction.
		testredis.Eventually(t, "a transaction of a take and a write", func() bool {
			_, err := client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
				tx.Do(ctx, "QUOTA.TAKE", "spins", "meena")
				return tx.Incr(ctx, "{meena}:tries").Err()
			})
			return err == nil
		})
		if got := client.MGet(ctx, "{meena}:spins", "{meena}:tries").Val(); fmt.Sprint(got) != "[1 1]" {
			t.Errorf("the transaction left %v", got)
		}
	})

	t.Run("only with drop_in", func(t *testing.T) {
		testgate.Start(t, testgate.Options{Upstream: cluster.URL(), YAML: unhurried}).Dial(t).Play(`
			CLUSTER SLOTS => -ERR This instance has cluster support disabled
			HELLO => ... "mode" "standalone" ...
			INFO => ...redis_mode:standalone...cluster_enabled:0...
			COMMAND INFO tryspin => [["tryspin" -2 [write] 0 0 0 ...`)
	})
}

// exampleCertificate borrows the standard library's, which is for example.com.
func exampleCertificate(t *testing.T) (files map[string]string, trusted *x509.CertPool) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	testredis.Must(t, err)
	trusted = x509.NewCertPool()
	trusted.AddCert(server.Certificate())
	return map[string]string{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}, trusted
}

func TestOneServerIsNoCluster(t *testing.T) {
	t.Parallel()
	testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: unhurried, DropIn: true}).Dial(t).Play(`
		CLUSTER SLOTS => -ERR This instance has cluster support disabled
		HELLO => ... "mode" "standalone" ...
		INFO cluster => ...cluster_enabled:0...`)
}

func TestClusterFailuresNameNoNode(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	options := testgate.Options{Upstream: cluster.URL(), YAML: "upstream: {timeout: 300ms}"}
	plain := testgate.Start(t, options).Dial(t)
	options.DropIn = true
	c := testgate.Start(t, options).Dial(t)
	slot, owner, other, err := cluster.Locate("asha")
	testredis.Must(t, err)
	expectConcealed := func(failure string) {
		t.Helper()
		testredis.Eventually(t, "without drop_in, the error names the node", func() bool { return plain.Do("TRYSPIN", "asha").Matches(failure) })
		expectNoNodeAddress(t, cluster.Nodes, "TRYSPIN", c.Expect("-UN...", "TRYSPIN", "asha").Text)
	}

	// The owner sends the key on to a node that is not importing it, and that one sends it back.
	testredis.Dial(t, owner.Addr()).Expect("OK", "CLUSTER", "SETSLOT", strconv.Itoa(slot), "MIGRATING", testredis.Dial(t, other.Addr()).Do("CLUSTER", "MYID").Text)
	expectConcealed("-UNAVAILABLE Redis answered '... 127.0.0.1:...")

	owner.Kill()
	expectConcealed("-UNAVAILABLE Redis at " + owner.Addr() + "...")
	testredis.Eventually(t, "the live shards keep the cluster ok", func() bool { return c.Do("CLUSTER", "INFO").Matches(`"cluster_state:ok...`) })

	cluster.Close()
	testredis.Eventually(t, "the cluster has failed", func() bool { return c.Do("CLUSTER", "INFO").Matches(`"cluster_state:fail...`) })
	c.Expect("[[0 16383 ...]]", "CLUSTER", "SLOTS")
}

func TestAClusterThatIsDownAtFirstIsNotDenied(t *testing.T) {
	t.Parallel()
	cluster := testredis.Cluster(t, launch.ClusterOptions{})
	seed := testredis.NewRelay(t, cluster.Nodes[0].Addr())
	seed.Refuse()
	c := testgate.Start(t, testgate.Options{Upstream: seed.URL(), YAML: unhurried, DropIn: true}).Dial(t)
	c.Expect("PONG", "PING")
	c.Send("CLUSTER", "SLOTS")
	seed.Admit()
	c.ExpectNext("[[0 16383 ...]]")
}

func TestReadOnlyChangesNothing(t *testing.T) {
	t.Parallel()
	for _, upstream := range []string{"", testredis.Server(t).URL()} {
		testgate.Start(t, testgate.Options{Upstream: upstream}).Dial(t).Play(`
			READONLY => OK
			SET k v => OK
			READWRITE => OK
			GET k => "v"
			READONLY now => -ERR wrong number of arguments for 'readonly' command`)
	}
}

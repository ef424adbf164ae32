package clients

import (
	"net"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const connectPHP = `$url = parse_url(getenv('ATOMGATE_URL')); $gate = new Redis(); $gate->connect($url['host'], $url['port']);`

// ioredis returns a program that runs body with a client made with options.
func ioredis(t *testing.T, options, body string) program {
	return node(t, "--input-type=module", "-e",
		`import Redis from "ioredis"; const gate = new Redis(process.env.ATOMGATE_URL, `+options+`);`+body+`; await gate.quit()`)
}

func TestTraps(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient})
	stored := func(t *testing.T, want string, keys ...string) {
		testredis.Dial(t, server.Addr()).Expect(want, append([]string{"MGET"}, keys...)...)
	}

	t.Run("phpredis gives false for nil and for ERR, and throws for POLICY", func(t *testing.T) {
		php(t, "-r", connectPHP+`
			echo json_encode([$gate->rawCommand('LOCK.INFO', 'free'), $gate->rawCommand('LOCK.ACQUIRE', 'free', 'token', 30)]);
			try { $gate->rawCommand('KEYS', '*'); } catch (RedisException $e) { echo strtok($e->getMessage(), ' '); }`,
		).expect(t, "[false,false]POLICY", gate.Addr())
	})

	t.Run("the prefix of phpredis misses own commands", func(t *testing.T) {
		php(t, "-r", connectPHP+`$gate->setOption(Redis::OPT_PREFIX, 'shop:'); $gate->incr('php'); echo $gate->rawCommand('TRYSPIN', 'php');`).
			expect(t, "1", gate.Addr())
		stored(t, `["1" "1"]`, "shop:php", "{php}:spins")
	})

	t.Run("the prefix of ioredis misses own commands, and a layout mends that", func(t *testing.T) {
		spin := ioredis(t, `{keyPrefix: "shop:"}`, `await gate.incr("node"); console.log(await gate.call("TRYSPIN", "node"))`)
		spin.expect(t, "1\n", gate.Addr())
		stored(t, `["1" "1" nil]`, "shop:node", "{node}:spins", "shop:{node}:spins")

		shop := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient + `keys: {layout: {spins: "shop:{<id>}:spins"}}`})
		spin.expect(t, "1\n", shop.Addr())
		stored(t, `["2" "1" "1"]`, "shop:node", "{node}:spins", "shop:{node}:spins")
	})

	t.Run("without ID a resend by ioredis spins twice", func(t *testing.T) {
		relay := testredis.NewRelay(t, gate.Addr())
		relay.CutReply("unlucky")
		ioredis(t, "{}", `console.log(await gate.call("TRYSPIN", "unlucky"))`).expect(t, "1\n", relay.Addr())
		stored(t, `["2"]`, "{unlucky}:spins")
	})
}

// This is how ioredis disconnects, and so how every BullMQ worker stops. It would report a reply as an error.
func TestAClientThatLeavesWhileBlockedHearsNothing(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	gate := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient})
	for _, addr := range []string{server.Addr(), gate.Addr()} {
		worker := testredis.Dial(t, addr)
		worker.Send("BZPOPMIN", "jobs", "0")
		testredis.Eventually(t, "the worker blocks", func() bool {
			info, err := server.Info("clients")
			return err == nil && info["blocked_clients"] == "1"
		})
		testredis.Must(t, worker.Conn.NetConn().(*net.TCPConn).CloseWrite())
		worker.ExpectClosed()
	}
	if lost := gate.Metric(t, `atomgate_commands_total{command="BZPOPMIN",result="uncertain"}`); lost != 0 {
		t.Errorf("%v replies count as lost, which would raise an alert", lost)
	}
}

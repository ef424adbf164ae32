package merge_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	connections = 4
	depth       = 8
	merged      = "atomgate_merged_calls_total"
	patient     = "upstream: {timeout: 30s}"
)

func pick[T string | int](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

func keysOf(ids []string) (keys []string) {
	for _, id := range ids {
		keys = append(keys, "{"+id+"}:spins", "{"+id+"}:counter")
	}
	return keys
}

// pipeline draws few enough kinds of operation that repeats, and clashes on a key, are common.
func pipeline(random *rand.Rand, ids []string) (operations []operation) {
	for len(operations) < depth {
		id, request, key := pick(random, ids...), pick(random, "", "", "", "a", "b"), pick(random, keysOf(ids)...)
		var next operation
		switch kind := random.IntN(25); {
		case kind < 6:
			next = spin(id, pick(random, 3, 9), request)
		case kind < 11:
			next = take(id, pick(random, 3, 9), pick(random, 1, 2, 4), request)
		case kind < 15:
			next = increment(id, pick(random, 1, 3, -2), pick(random, 4, 20), request)
		case kind < 17:
			next = get(key)
		case kind < 18:
			next = set(key, pick(random, "2", notNumber))
		case kind < 19:
			next = remove(key)
		case kind < 20:
			next = push(key)
		default:
			next = count(id)
		}
		for range pick(random, 1, 1, 3) {
			operations = append(operations, next)
		}
	}
	return operations[:depth]
}

// play runs one pipeline a client: all in flight at once, or else one command at a time.
func play(clients []*testredis.Client, pipelines [][]operation, atOnce bool) [][]exchange {
	history := make([][]exchange, len(clients))
	for i := 0; atOnce && i < len(clients); i++ {
		var frames strings.Builder
		for _, o := range pipelines[i] {
			frames.WriteString(testredis.Encode(o.args...))
		}
		clients[i].Write(frames.String())
	}
	for step := range depth {
		for i, client := range clients {
			o := pipelines[i][step]
			if !atOnce {
				client.Send(o.args...)
			}
			history[i] = append(history[i], exchange{o, client.Read()})
		}
	}
	return history
}

func show(history [][]exchange) string {
	var text strings.Builder
	for i, exchanges := range history {
		for _, e := range exchanges {
			fmt.Fprintf(&text, "%d: %s -> %s\n", i, strings.Join(e.args, " "), e.reply)
		}
	}
	return text.String()
}

func TestSomeOrderExplainsEveryReply(t *testing.T) {
	t.Parallel()
	single, cluster := testredis.Server(t).URL(), testredis.Cluster(t, launch.ClusterOptions{}).URL()
	for _, run := range []struct {
		name, upstream string
		atOnce         bool
		// ids is 1 on a cluster, which keeps order only within a slot.
		ids int
	}{{"merged", single, true, 2}, {"unmerged", single, false, 2}, {"merged-cluster", cluster, true, 1}} {
		t.Run(run.name, func(t *testing.T) {
			gate := testgate.Start(t, testgate.Options{Upstream: run.upstream, YAML: patient, Audit: true})
			var clients []*testredis.Client
			for range connections {
				clients = append(clients, gate.Dial(t))
			}
			for seed := range uint64(150) {
				random := rand.New(rand.NewPCG(seed, 1))
				ids := []string{fmt.Sprint(run.name, seed, "x"), fmt.Sprint(run.name, seed, "y")}[:run.ids]
				var pipelines [][]operation
				for range connections {
					pipelines = append(pipelines, pipeline(random, ids))
				}
				history := play(clients, pipelines, run.atOnce)
				var after []exchange
				for _, key := range keysOf(ids) {
					after = append(after, exchange{get(key), clients[0].Do("GET", key)})
				}
				if !explained(history, after) {
					t.Fatalf("seed %d: no order explains\n%s", seed, show(append(history, after)))
				}
			}
			if calls := gate.Metric(t, merged); (calls > 0) != run.atOnce {
				t.Errorf("%v calls were merged", calls)
			}
		})
	}
}

func TestTheSearchCatchesNaiveMerging(t *testing.T) {
	t.Parallel()
	client := testgate.Start(t, testgate.Options{Audit: true}).Dial(t)
	do := func(o operation) exchange { return exchange{o, client.Do(o.args...)} }

	first, second := do(spin("p", 1, "")), do(spin("p", 1, ""))
	if !explained([][]exchange{{first}, {second}}, nil) {
		t.Error("a true history is refused")
	}
	if explained([][]exchange{{first}, {first}}, nil) {
		t.Error("giving both callers of a merged call the same reply is accepted")
	}

	spun, read := do(spin("q", 1, "")), do(get("{q}:spins"))
	if explained([][]exchange{{read, spun}}, nil) {
		t.Error("moving a spin ahead of its connection's earlier GET is accepted")
	}
}

func TestAHotKeyCostsRedisFewWrites(t *testing.T) {
	t.Parallel()
	const calls = 3000
	server := testredis.Server(t)
	client := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient}).Dial(t)
	direct := testredis.Dial(t, server.Addr())
	for _, command := range []struct {
		args  []string
		reply func(n int) string
	}{
		{[]string{"TRYSPIN", "hot", "2000", "60"}, func(n int) string { return strconv.Itoa(min(2000/n, 1)) }},
		{[]string{"QUOTA.TAKE", "api", "hot", "COST", "2", "LIMIT", "4001", "WINDOW", "1h"}, func(n int) string {
			return fmt.Sprintf("[%d 4001 %d ...]", min(2000/n, 1), max(4001-2*n, 1))
		}},
		{[]string{"COUNTER.INCR", "hot", "BY", "7"}, func(n int) string { return strconv.Itoa(7 * n) }},
	} {
		direct.Expect("OK", "CONFIG", "RESETSTAT")
		client.Write(strings.Repeat(testredis.Encode(command.args...), calls))
		for n := 1; n <= calls; n++ {
			client.ExpectNext(command.reply(n))
		}
		_, after, _ := strings.Cut(direct.Do("INFO", "stats").Text, "total_commands_processed:")
		if processed, _ := strconv.Atoi(strings.Fields(after)[0]); processed > calls/2 {
			t.Errorf("%s: Redis ran %d commands for %d calls", command.args[0], processed, calls)
		}
	}
}

func TestALongPipelineOfDistinctKeysIsCutIntoShortCalls(t *testing.T) {
	t.Parallel()
	const players = 5000
	server := testredis.Server(t, "--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000")
	client := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient}).Dial(t)
	direct := testredis.Dial(t, server.Addr())
	for _, run := range []struct {
		command, reply string
		mostKeys       int
	}{{"TRYSPIN %d", "1", 256}, {"QUOTA.TAKE spins %d", "[1 ...]", 96}} {
		direct.Expect("OK", "FLUSHALL")
		direct.Expect("OK", "SLOWLOG", "RESET")
		var frames []byte
		for n := range players {
			frames = append(frames, testredis.Encode(strings.Fields(fmt.Sprintf(run.command, n))...)...)
		}
		client.Write(string(frames))
		for range players {
			client.ExpectNext(run.reply)
		}
		direct.Expect(strconv.Itoa(players), "DBSIZE")
		most := 0
		for _, entry := range direct.Do("SLOWLOG", "GET", "100000").Elems {
			if args := entry.Elems[3].Elems; strings.HasPrefix(args[0].Text, "EVAL") {
				keys, _ := strconv.Atoi(args[2].Text)
				most = max(most, keys)
			}
		}
		if most < 2 || most > run.mostKeys {
			t.Errorf("%s: the largest script call had %d keys", run.command, most)
		}
	}
}

func TestSpinsLeaveAloneWhatOnlyLuaReadsAsANumber(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	client := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: patient}).Dial(t)
	direct := testredis.Dial(t, server.Addr())
	for n, value := range []string{"007", "5.0", "2.0", "1e3", "0x10", " 9", "-0"} {
		direct.Expect("OK", "SET", "{odd}:spins", value)
		client.Write(testredis.Encode("TRYSPIN", "odd") + testredis.Encode("TRYSPIN", strconv.Itoa(n)))
		client.ExpectNext("-ERR the key holds a value that is not an integer")
		client.ExpectNext("1")
		direct.Expect("-1", "PTTL", "{odd}:spins")
	}
}

package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// refusal is commands of which the sidecar refuses one, and the finding that this makes if Redis runs them all.
type refusal struct{ commands, command, remedy string }

var refusals = []refusal{
	{"CLIENT NO-EVICT on", "CLIENT|NO-EVICT", "turn this option off"},
	{"CLIENT NO-TOUCH on", "CLIENT|NO-TOUCH", "turn this option off"},
	{"CLIENT REPLY on", "CLIENT|REPLY", "pipeline"},
	{"CLIENT PAUSE 0", "CLIENT|PAUSE", "Redis directly"},
	{"CLIENT PAUSE", "", ""},
	{"CLIENT secret", "", ""},
	{"CLIENT SETNAME " + strings.Repeat("n", 300), "CLIENT|SETNAME", "shorter"},
	{"CLIENT TRACKING on", "CLIENT|TRACKING", "HELLO 3"},
	{"CLIENT TRACKING on REDIRECT ID", "CLIENT|TRACKING", "leave out REDIRECT"},
	{"CLIENT TRACKING on secret", "", ""},
	{"HELLO 3;CLIENT TRACKING on;HELLO 2", "HELLO", "TRACKING off"},
	{"CLUSTER COUNTKEYSINSLOT 1", "CLUSTER|COUNTKEYSINSLOT", "Redis directly"},
	{"CLUSTER secret", "", ""},
	{"ASKING", "ASKING", "follows redirects"},
	{"MULTI;SELECT 0", "SELECT", "before MULTI"},
	{"MULTI;UNSUBSCRIBE a;SUBSCRIBE a", "SUBSCRIBE", "outside MULTI"},
	{"MULTI;CONFIG GET slowlog-max-len port;EXEC", "CONFIG", "of their own"},
	{"MONITOR", "MONITOR", "Redis directly"},
}

// fails reports whether any of the commands gets an error. ID stands for the connection's.
func fails(c *testredis.Client, commands string) (failed bool) {
	id := c.Do("CLIENT", "ID").String()
	for command := range strings.SplitSeq(strings.ReplaceAll(commands, " ID", " "+id), ";") {
		reply := c.Do(strings.Fields(command)...)
		failed = failed || reply.Err() != nil || slices.ContainsFunc(reply.Elems, func(r testredis.Reply) bool { return r.Err() != nil })
	}
	return failed
}

func TestTheAuditNamesEachRefusalThatRedisWouldNotMake(t *testing.T) {
	t.Parallel()
	eachUpstream(t, func(t *testing.T, url string, _ bool) {
		g := testgate.Start(t, testgate.Options{Upstream: url, YAML: patient, Audit: true, DropIn: true})
		for i, r := range refusals {
			c, who := g.Dial(t), "client-"+string(rune('a'+i))
			run(t, c, "CLIENT SETNAME "+who)
			if !fails(c, r.commands) {
				t.Errorf("%s was not refused", r.commands)
			}
			direct := testredis.Dial(t, strings.TrimPrefix(url, "redis://"))
			likeRedis := fails(direct, r.commands)
			direct.Close()
			found := slices.DeleteFunc(report(g.Dial(t)), func(f finding) bool { return f.who != who })
			named := len(found) == 1 && found[0].rule == "unsupported" && found[0].command == r.command && strings.Contains(found[0].fix, r.remedy)
			// Redis 6.2 takes one parameter, and its table has no arity for a subcommand.
			differsByVersion := r.command == "CONFIG" || r.commands == "CLIENT PAUSE"
			if (likeRedis && len(found) > 0 && !differsByVersion) || (!likeRedis && !named) {
				t.Errorf("%.40s: Redis refuses it: %v; the findings are %+v", r.commands, likeRedis, found)
			}
		}
	})
}

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	t.Parallel()
	yaml := patient + "fleet: {name: shop}\nlimits: {max_request: 1MiB}"
	g := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: yaml, Audit: true})
	c, large := g.Dial(t), g.Dial(t)
	large.Write("*2\r\n$3\r\nGET\r\n$2000000\r\n")
	large.ExpectNext("-ERR Protocol error: ...")
	c.Play(`
		SENTINEL get-master-addr-by-name secret => -ERR unknown command 'SENTINEL': ...plain connection
		AUTH app secret => -WRONGPASS ...
		READWRITE => OK
		READONLY => OK
		CLIENT TRACKING on => -ERR ...
		GATE.FLEET => [...]
		CLIENT TRACKING on REDIRECT 1 => -ERR ...
		CLIENT TRACKING on => -ERR ...`)
	want := []string{
		"unsupported CLIENT|TRACKING: ...HELLO 3...", "unsupported (any): raise limits.max_request...", "unsupported AUTH: ...under users",
		"unsupported SENTINEL: use a plain connection...", "replica_reads READONLY: ...the masters get this load...",
	}
	for _, ask := range []string{"GATE.REPORT", "GATE.REPORT FLEET"} {
		reply := c.Do(strings.Fields(ask)...)
		if text := reply.String(); len(reply.Elems) != len(want) || strings.Count(text, "REDIRECT") != 1 || strings.Contains(text, "secret") {
			t.Fatalf("%s gave %s", ask, text)
		}
		for i, row := range reply.Elems {
			kind, fix, _ := strings.Cut(want[i], ": ")
			if row.Field("rule").Text+" "+row.Field("command").Text != kind || !row.Field("fix").Matches(`"`+fix+`"`) {
				t.Errorf("%s has %s, want %s", ask, row, want[i])
			}
		}
	}
}

func TestAStrangerMakesNoFinding(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{YAML: "users:\n" + user("app", ""), Audit: true})
	stranger := g.Dial(t)
	stranger.Expect("-NOAUTH ...", "MONITOR")
	stranger.Write("*2\r\n$3\r\nGET\r\n$5000\r\n")
	stranger.ExpectNext("-ERR Protocol error: ...")
	g.Dial(t).Play("AUTH app secret => OK\nGATE.REPORT => []")
}

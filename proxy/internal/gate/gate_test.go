package gate

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// upstreamTable has a row for each command: name, arity, flag, and the first and last key.
var upstreamTable = []struct {
	name        string
	arity       int64
	flag        string
	first, last int64
}{
	{"get", 2, "readonly", 1, 1}, {"set", -3, "write", 1, 1}, {"mget", -2, "readonly", 1, -1}, {"mset", -3, "write", 1, -1},
	{"blpop", -3, "blocking", 1, -2}, {"keys", 2, "readonly", 0, 0}, {"dbsize", 1, "readonly", 0, 0}, {"odd", -2, "movablekeys", 0, 0},
}

func newSnapshot(t testing.TB, yaml string) (*Snapshot, *policy.Report) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file := filepath.Join(t.TempDir(), "atomgate.yaml")
	must(os.WriteFile(file, []byte(yaml), 0o600))
	cfg, err := config.Load(config.Source{File: file, Upstream: config.Embedded})
	must(err)
	s := &Snapshot{Config: cfg, KnowsUpstream: true, Clock: func([]byte) time.Time { return time.Now() }}
	s.Table, err = commands.Compile(cfg)
	must(err)
	s.Users, err = access.New(cfg.Users)
	must(err)

	var table resp.Writer
	table.Array(len(upstreamTable))
	for _, row := range upstreamTable {
		table.Array(6)
		table.String(row.name)
		table.Int(row.arity)
		table.Strings(row.flag)
		table.Int(row.first)
		table.Int(row.last)
		table.Int(1)
	}
	log, m := slog.New(slog.DiscardHandler), metrics.New("test")
	report := policy.NewReport(log, m)
	s.Rules = policy.New(cfg, s.Table.Advise, report)
	s.Budget = budget.New(log)
	s.Budget.Configure(cfg.Budget)
	s.Commands = registry.New(registry.Sources{
		Upstream: catalog.Parse(table.Buf), Own: s.Table.Commands(), Users: s.Users, Metrics: m, Budget: s.Budget,
		Locals: []registry.Facts{
			{Name: "AUTH", Arity: -2, Flags: registry.BeforeAuth | registry.ForEveryone | registry.NotInMulti},
			{Name: "EXEC", Arity: 1, Flags: registry.NotQueued},
			{Name: "PING", Arity: -1, Flags: registry.WhileSubscribed},
		},
	})
	return s, report
}

func requestOf(line string) *Request {
	return &Request{Command: new(wire.Arena).Keep(resp.Command(strings.Fields(line)...))}
}

var routeNames = map[Route]string{Batched: "batched", Queued: "queued", Local: "local", Waiting: "waiting", Blocking: "blocking", FannedOut: "fanned out"}

// verdict is the refusal, or else the route and the keys.
func verdict(g *Gate, s *Snapshot, caller Caller, r *Request) string {
	caller.Rules = s.Rules
	caller.History = new(policy.History)
	if err := g.Admit(s, &caller, r); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%s %s", routeNames[r.Route], r.Plan.Keys)
}

func TestAdmit(t *testing.T) {
	open, _ := newSnapshot(t, "policy: {inline_limit: deny}")
	guarded, _ := newSnapshot(t, fmt.Sprintf(
		"users: [{name: game, password_sha256: [%x], commands: [TRYSPIN, '@read'], keys: ['{*}:spins', 'own:*']}]", sha256.Sum256([]byte("pw"))))
	early := *open
	early.KnowsUpstream = false
	game := Caller{User: guarded.Users[0], Client: policy.Client{User: "game"}}
	queuing := Caller{Tx: Tx{Phase: Queuing, FirstKey: []byte("{a}")}}

	for _, test := range []struct {
		snapshot   *Snapshot
		caller     Caller
		line, want string
	}{
		{open, Caller{}, "get k", "batched [k]"},
		{open, Caller{}, "TRYSPIN asha", "batched [{asha}:spins]"},
		{open, Caller{}, "PING", "local []"},
		{open, Caller{}, "BLPOP q 0", "blocking [q]"},
		{open, Caller{}, "LOCK.ACQUIRE l t 1s WAIT 1s", "waiting [{l}:lock]"},
		{open, Caller{}, "MGET a b", "batched [a b]"},
		{open, Caller{Cluster: true}, "MGET a b", "fanned out [a b]"},
		{open, Caller{Cluster: true}, "DBSIZE", "fanned out []"},

		{open, Caller{}, "NOPE", "ERR unknown command 'NOPE'"},
		{open, Caller{}, "GET", "ERR wrong number of arguments for 'get'"},
		{open, Caller{}, "KEYS *", "POLICY dangerous"},
		{open, Caller{}, "SET {a}:lock v", "POLICY managed_key"},
		{open, Caller{}, "MSET a 1 b 2", "CROSSSLOT"},
		{open, Caller{}, "TRYSPIN asha 9 1h", "POLICY inline_limit"},
		{open, Caller{}, "ODD k", ErrNeedsKeys.Error()},
		{&early, Caller{}, "NOPE", ErrNeedsTable.Error()},
		{&early, Caller{}, "COUNTER.INCR n", "batched"},
		{&early, Caller{}, "TRYSPIN asha", ErrNeedsTable.Error()},

		{open, Caller{PubSubOnly: true}, "GET k", "ERR Can't execute 'get'"},
		{open, Caller{PubSubOnly: true}, "PING", "local"},
		{open, queuing, "TRYSPIN a", "queued"},
		{open, queuing, "TRYSPIN b", "CROSSSLOT"},
		{open, queuing, "PING", "queued"},
		{open, queuing, "EXEC", "local"},
		{open, queuing, "AUTH pw", "ERR Command not allowed inside a transaction"},

		{guarded, Caller{}, "GET own:k", "NOAUTH"},
		{guarded, Caller{}, "GET", "ERR wrong number"},
		{guarded, Caller{}, "AUTH pw", "local"},
		{guarded, game, "GET own:k", "batched"},
		{guarded, game, "TRYSPIN asha", "batched"},
		{guarded, game, "GET other", "NOPERM User game has no permissions to access the 'other' key"},
		{guarded, game, "SET own:k v", "NOPERM User game has no permissions to run the 'set' command"},
		{guarded, game, "DBSIZE", "NOPERM User game has no permissions to run this 'dbsize' command"},
	} {
		if got := verdict(new(Gate), test.snapshot, test.caller, requestOf(test.line)); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s, by %+v:\n got %s\nwant %s", test.line, test.caller, got, test.want)
		}
	}
}

func TestKeysThatRedisTellsPassTheSameChecks(t *testing.T) {
	s, _ := newSnapshot(t, "keys: {allow: ['ok:*']}")
	for key, want := range map[string]string{"ok:1": "batched [ok:1]", "other": "POLICY key_layout"} {
		r := requestOf("ODD x")
		r.ToldKeys = resp.Command(key)
		if got := verdict(new(Gate), s, Caller{}, r); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", key, got, want)
		}
	}
}

func TestExecChecksPermissionsAgainButNotThePolicy(t *testing.T) {
	s, report := newSnapshot(t, fmt.Sprintf("users: [{name: u, password_sha256: [%x], commands: [KEYS]}]", sha256.Sum256([]byte("pw"))))
	caller := Caller{User: s.Users[0], Tx: Tx{Phase: Executing}}
	if got := verdict(new(Gate), s, caller, requestOf("KEYS *")); got != "batched []" || len(report.Findings()) > 0 {
		t.Errorf("got %s, and the findings %v", got, report.Findings())
	}
	if got := verdict(new(Gate), s, caller, requestOf("GET k")); !strings.HasPrefix(got, "NOPERM") {
		t.Errorf("got %s, want NOPERM", got)
	}
}

func TestARequestLastsUntilResetAndNoLonger(t *testing.T) {
	s, _ := newSnapshot(t, "{}")
	var g Gate
	verdict(&g, s, Caller{}, requestOf("TRYSPIN "+strings.Repeat("w", 200)))
	g.Reset() // The buffer has now grown, so the plans below share it.
	get, spin := requestOf("MGET a b"), requestOf("TRYSPIN asha")
	for _, r := range []*Request{get, spin, requestOf("GET c"), requestOf("TRYSPIN ravi")} {
		verdict(&g, s, Caller{}, r)
	}
	key := spin.Plan.Call.Key
	if got := fmt.Sprintf("%s %s", get.Plan.Keys, key); got != "[a b] {asha}:spins" {
		t.Errorf("after later requests, the keys are %s", got)
	}
	g.Reset()
	if string(key) == "{asha}:spins" {
		t.Error("a plan's bytes were not poisoned at Reset")
	}
}

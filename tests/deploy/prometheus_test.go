package deploy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// alerts returns each alert's query by its name.
func alerts(t *testing.T) map[string]string {
	type group struct {
		Rules []struct{ Alert, Expr string }
	}
	queries := map[string]string{}
	for _, g := range decode[struct{ Groups []group }](t, "deploy/prometheus/alerts.yml").Groups {
		for _, rule := range g.Rules {
			queries[rule.Alert] = rule.Expr
		}
	}
	return queries
}

// panels returns the dashboard's queries, with Grafana's variables filled in.
func panels(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testredis.Must(t, json.Unmarshal([]byte(read(t, "deploy/grafana/dashboards/atomgate.json")), &dashboard))
	variables := strings.NewReplacer("$instance", ".*", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if queries == nil {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func TestEveryAlertIsOnTheOnCallPage(t *testing.T) {
	t.Parallel()
	page := read(t, "docs/on-call.md")
	for name := range alerts(t) {
		if !strings.Contains(page, "| `"+name+"` |") {
			t.Errorf("docs/on-call.md has no row for %s", name)
		}
	}
}

func TestPromtool(t *testing.T) {
	t.Parallel()
	promtool, dir := testgate.NeedTool(t, "promtool"), filepath.Join(root, "deploy/prometheus")
	run(t, dir, promtool, "check", "config", "prometheus.yml")
	run(t, dir, promtool, "test", "rules", "alerts_test.yml")
	for name := range alerts(t) {
		expectIn(t, read(t, "deploy/prometheus/alerts_test.yml"), "alertname: "+name)
	}
}

// prometheus is the address of a running server.
type prometheus string

func startPrometheus(t *testing.T, target string) prometheus {
	program, dir, addr := testgate.NeedTool(t, "prometheus"), t.TempDir(), testredis.FreeAddr(t)
	write(t, filepath.Join(dir, "prometheus.yml"), fmt.Sprintf(
		"scrape_configs: [{job_name: atomgate, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}]", target))
	cmd := exec.Command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+addr)
	cmd.Dir = dir
	process, err := launch.Start(cmd)
	testredis.Must(t, err)
	t.Cleanup(process.Kill)
	return prometheus(addr)
}

// finds reports whether a query has a result. A server that is still starting has none.
func (p prometheus) finds(t *testing.T, query string) bool {
	t.Helper()
	response, err := http.PostForm("http://"+string(p)+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusServiceUnavailable {
		return false
	}
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		t.Fatalf("%s: %v %s", query, err, answer.Error)
	}
	return len(answer.Data.Result) > 0
}

const slowScript = "for i = 1, 1000000 do end"

// TestRealPrometheus causes the fault behind each alert, so that a wrong metric, label or value fails it.
func TestRealPrometheus(t *testing.T) {
	t.Parallel()
	testgate.NeedTool(t, "prometheus")
	link := testredis.NewRelay(t, testredis.Server(t).Addr())
	settings := fmt.Sprintf(`
upstream: {timeout: 5s}
budget: {limit: 1ms}
limits: {max_clients: 1}
fleet: {name: shop}
policy: {exempt: [{commands: FLUSHDB}]}
users: [{name: default, password_sha256: %x}]
quotas: {open: {limit: 1, window: 1h, on_unavailable: allow}}
`, sha256.Sum256([]byte("secret")))
	gate := testgate.Start(t, testgate.Options{Upstream: link.URL(), YAML: settings})
	admin := testredis.NewRelay(t, gate.AdminAddr())
	server, client, pending := startPrometheus(t, admin.Addr()), gate.Dial(t), alerts(t)

	client.Play("AUTH secret => OK\nFLUSHDB => OK")
	testredis.Eventually(t, "the first scrape", func() bool { return server.finds(t, "atomgate_upstream_up == 1") })
	for name, query := range pending {
		// A loaded machine can miss a scrape or a health check, which these two wait out.
		if name != "AtomgateDown" && name != "AtomgateUpstreamDown" && server.finds(t, query) {
			t.Errorf("%s holds for a healthy sidecar", name)
		}
	}
	// The fault repeats, because a counter that is born above 0 shows no increase.
	provoke := func(alert string, fault func()) {
		t.Helper()
		testredis.Eventually(t, alert+" holds", func() bool {
			fault()
			return server.finds(t, pending[alert])
		})
		delete(pending, alert)
	}
	provoke("AtomgateLocksLost", func() {
		client.Do("TRYSPIN", "asha")
		client.Expect("0", "LOCK.RELEASE", "payout", "stale")
	})
	provoke("AtomgatePolicyRefusals", func() { client.Expect("-POLICY ...", "KEYS", "*") })
	provoke("AtomgateOverBudget", func() { client.Expect("nil", "EVAL", slowScript, "0") })
	provoke("AtomgateClientsDropped", func() { gate.Dial(t).ExpectNext("-ERR ...") })
	provoke("AtomgateQuotasUnchecked", func() {
		link.CutReply("unchecked")
		client.Do("QUOTA.TAKE", "open", "unchecked")
	})
	// Twenty failures would take half a minute, and drift needs a second sidecar. alerts_test.yml has both, and their metrics are looked for below.
	client.Expect("-WRONGPASS ...", "AUTH", "wrong")
	delete(pending, "AtomgateLoginsFailing")
	delete(pending, "AtomgateConfigDrift")
	write(t, gate.ConfigFile, "no_such_key: 1")
	provoke("AtomgateReloadFailed", func() { _ = gate.Reload() })
	provoke("AtomgateUncertainWrites", func() {
		link.CutReply("lost-reply")
		client.Do("INCR", "lost-reply")
	})

	for _, query := range panels(t) {
		testredis.Eventually(t, "data for "+query, func() bool { return server.finds(t, query) })
	}
	// A query with "or" or "unless" has a result even if one of its names is wrong.
	shipped := read(t, "deploy/prometheus/alerts.yml") + read(t, "deploy/grafana/dashboards/atomgate.json")
	for _, metric := range regexp.MustCompile(`\b(atomgate|process)_\w+`).FindAllString(shipped, -1) {
		testredis.Eventually(t, "the metric "+metric, func() bool { return server.finds(t, metric) })
	}

	link.Refuse()
	link.CutAll()
	provoke("AtomgateUpstreamDown", func() {})
	const burst = 100
	client.Write(strings.Repeat(testredis.Encode("TRYSPIN", "asha"), burst))
	for range burst {
		client.ExpectNext("-UN...")
	}
	provoke("AtomgateUnavailable", func() {})
	admin.Refuse()
	admin.CutAll()
	provoke("AtomgateDown", func() {})
	for name := range pending {
		t.Errorf("nothing here provokes %s", name)
	}
}

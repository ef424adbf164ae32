package admin

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

const (
	// maxRows bounds each table; the Redis commands give the rest.
	maxRows = 50
	// These are fewer, since they come first.
	maxKeys, maxFindings = 6, 8
	// rateSpan is the least time that rates are averaged over, once the sidecar has run that long.
	rateSpan = 4 * time.Second
)

//go:embed status.html
var statusHTML string

var statusTemplate = template.Must(template.New("status").Funcs(template.FuncMap{
	"ms":      func(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()*1000) },
	"share":   func(part, whole time.Duration) string { return fmt.Sprintf("%.3f", part.Seconds()/whole.Seconds()) },
	"typed":   typed,
	"grouped": grouped,
	"key":     func(name string) string { return typed([]string{name}) },
	"mask":    finding.Mask,
}).Parse(statusHTML))

// grouped puts commas in the digits of a count.
func grouped(digits string) string {
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// typed shows a command as one would type it, so that the id "a b" does not read as two arguments.
func typed(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = strconv.Quote(arg); arg != "" && !strings.ContainsAny(words[i], ` \`) {
			words[i] = arg
		}
	}
	return strings.Join(words, " ")
}

// sample is how often each command had been answered at one time.
type sample struct {
	at    time.Time
	calls map[string]uint64
}

type statusPage struct {
	Sidecar
	started time.Time

	mu           sync.Mutex
	older, newer sample
}

func newStatusPage(s Sidecar) *statusPage {
	start := sample{at: time.Now()}
	return &statusPage{Sidecar: s, started: start.at, older: start, newer: start}
}

type commandRow struct {
	metrics.Total
	Rate float64
	Mean time.Duration
}

type status struct {
	Version          string
	Uptime, RateSpan time.Duration
	Clients, MaxRows int
	NotReady         error
	ConfigRefused    error
	Audit, Embedded  bool
	Facts            *upstream.Facts
	Masters          []upstream.Master
	Commands         []commandRow
	Scripts          []budget.Summary
	Slow             []budget.Entry
	Findings         []finding.Finding
	Hot, Big         []keys.Key
	// Fleet is nil outside one.
	Fleet *fleetStatus
}

// Pressing returns the first of the findings.
func (s status) Pressing() []finding.Finding { return s.Findings[:min(len(s.Findings), maxFindings)] }

// State is "ready", "not ready", or "degraded" while only some masters serve.
func (s status) State() string {
	switch {
	case s.NotReady != nil:
		return "not ready"
	case slices.ContainsFunc(s.Masters, func(m upstream.Master) bool { return m.Problem != "" }):
		return "degraded"
	}
	return "ready"
}

// shows reports whether the page, which shows ids, may be served. By default the request must also
// name a loopback host, or a web page could read it through a name that it points at 127.0.0.1.
func shows(cfg *config.Config, r *http.Request) bool {
	if cfg.StatusPage != nil {
		return *cfg.StatusPage
	}
	return config.IsLocal(cfg.Admin) && config.IsLocal(net.JoinHostPort((&url.URL{Host: r.Host}).Hostname(), "80"))
}

func firstRows[T budget.Summary | budget.Entry | commandRow](rows []T) []T {
	return rows[:min(len(rows), maxRows)]
}

func (p *statusPage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	cfg := p.Config()
	if !shows(cfg, r) {
		http.Error(w, "The status page is off here. It shows ids; status_page: true in the config turns it on.", http.StatusNotFound)
		return
	}
	now := time.Now()
	commands, span := p.commands(now)
	hot, big := p.Keys.Hottest(now), p.Keys.Biggest(now)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
	w.Header().Set("Cache-Control", "no-store")
	// The only error left after parsing is a client that went away.
	_ = statusTemplate.Execute(w, status{
		Version: version.String(), Uptime: time.Since(p.started).Round(time.Second), RateSpan: span.Round(time.Second),
		Clients: p.Clients(), MaxRows: maxRows, NotReady: p.Ready(), ConfigRefused: p.Refused(),
		Audit: cfg.Auditing(), Embedded: cfg.Upstream.URL == config.Embedded,
		Facts: p.Upstream.Facts(), Masters: p.Upstream.Masters(), Commands: firstRows(commands),
		Scripts: firstRows(p.Budget.Summaries()), Slow: firstRows(p.Budget.Log.Entries()), Findings: p.Findings(),
		Hot: hot[:min(len(hot), maxKeys)], Big: big[:min(len(big), maxKeys)], Fleet: p.fleet(r.Context(), cfg),
	})
}

// commands returns the rates since an earlier view of the page, busiest first, and how long ago that was.
func (p *statusPage) commands(at time.Time) ([]commandRow, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := sample{at: at, calls: map[string]uint64{}}
	if now.at.Sub(p.newer.at) >= rateSpan {
		p.older, p.newer = p.newer, now
	}
	span := now.at.Sub(p.older.at)
	var rows []commandRow
	for _, total := range p.Metrics.Totals() {
		now.calls[total.Name] = total.Calls
		rate := float64(total.Calls-p.older.calls[total.Name]) / span.Seconds()
		rows = append(rows, commandRow{total, rate, total.TotalDurations / time.Duration(total.Calls)})
	}
	slices.SortStableFunc(rows, func(a, b commandRow) int { return cmp.Compare(b.Rate, a.Rate) })
	return rows, span
}

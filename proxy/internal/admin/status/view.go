package status

import (
	"context"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy/internal/admin/history"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

const (
	// recent is how long an event needs attention, and current how long a failure counts as going on.
	recent  = 5 * time.Minute
	current = 10 * time.Second
	// A table starts with so many rows.
	fewRows, someRows = 6, 10
)

// view is all that one showing of the page has.
type view struct {
	Now                     time.Time
	Host, Version, Listen   string
	Uptime                  time.Duration
	Clients                 int
	Audit, TLS              bool
	NotReady, ConfigRefused error

	history  history.History
	failures []metrics.Failure

	Redis    redisView
	Quotas   table[quotaRow]
	Denied   table[keys.Key]
	Holds    table[holdRow]
	Findings findingsView
	// Fleet is nil outside one.
	Fleet    *fleetView
	Hot, Big table[keys.Key]
	Scripts  table[budget.Summary]
	Slow     table[budget.Entry]
	Commands table[commandRow]

	// Alerts has the gravest first. judge fills it in.
	Alerts []alert
}

// expanded is the id of the table that the reader wants whole.
type expanded string

// table is a list of which the page shows the head, and links to the rest.
type table[T any] struct {
	ID       string
	All      []T
	Rows     []T
	Expanded bool
}

func newTable[T any](id string, all []T, shown int, whole expanded) table[T] {
	if len(all) > shown && whole == expanded(id) {
		return table[T]{id, all, all, true}
	}
	return table[T]{id, all, head(all, shown), false}
}

func head[T any](all []T, most int) []T { return all[:min(len(all), most)] }

func (p *Page) gather(ctx context.Context, whole expanded) *view {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	awaitFleet, awaitMemory, awaitHolders := p.fleet.ask(ctx), p.memory.ask(ctx), p.holders.ask(ctx)
	overview, memories, holders := awaitFleet(), awaitMemory(), awaitHolders()

	snapshot, past := p.Current(), p.recorder.Until(p.sample())
	cfg, now := snapshot.Config, past.Now().At
	v := &view{
		Now: now, Host: p.host, Version: version.String(), Listen: p.Listen, Uptime: now.Sub(p.started), Clients: p.Clients(),
		Audit: cfg.Auditing(), NotReady: p.Ready(), ConfigRefused: p.Refused(), history: past, failures: p.Metrics.Failures.Latest(),

		Redis:    newRedisView(p.Upstream.Facts(), p.Upstream.Masters(), memories),
		Quotas:   newTable("quotas", quotaRows(cfg.Quotas, snapshot.Table.Entries(), past), fewRows, whole),
		Denied:   newTable("denied", p.Keys.Denied.List(now), fewRows, whole),
		Holds:    newTable("holds", holdRows(p.Keys.Waited.List(now), holders), fewRows, whole),
		Hot:      newTable("hot", p.Keys.Hot.List(now), fewRows, whole),
		Big:      newTable("big", p.Keys.Big.List(now), fewRows, whole),
		Scripts:  newTable("scripts", scriptRows(p.Budget.Summaries(), now), fewRows, whole),
		Slow:     newTable("slowlog", p.Budget.Log.Entries(), someRows, whole),
		Commands: newTable("commands", commandRows(past), someRows, whole),
	}
	v.TLS = cfg.TLS.Cert != ""
	v.Redis.TLS = p.RedisTLS
	v.Redis.Trying = p.Trying
	v.Redis.Embedded = cfg.Upstream.URL == config.Embedded
	v.Redis.Shortfalls = p.Upstream.Shortfalls()
	if cfg.Fleet.Name != "" {
		v.Fleet = newFleetView(cfg.Fleet.Name, p.Fleet.ID, overview, whole)
	}
	v.Findings = newFindingsView(snapshot.Rules.Review(v.Fleet.findingsWith(p.Report.Findings(), now)), v.Audit || v.Fleet.audits(), whole)
	return v
}

// Ago words the age of an event.
func (v *view) Ago(at time.Time) string { return ago(v.Now.Sub(at)) }

// Recent reports whether an event still needs attention.
func (v *view) Recent(at time.Time) bool { return v.Now.Sub(at) < recent }

// Unused reports that no client has sent a command yet.
func (v *view) Unused() bool { return len(v.Commands.All) == 0 }

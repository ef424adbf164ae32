// Package status is the page for whoever has been paged: it gathers a view of the sidecar, judges what needs attention, and draws both.
package status

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/admin/history"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/fleet"
	"github.com/atomgate/atomgate/proxy/internal/holds"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	layout     = template.Must(template.New("page").Funcs(formats).Parse(markup))
	scriptHash = sha256.Sum256([]byte(script))
	// policy lets the browser run no script but the page's own, and fetch nothing but the page.
	policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; script-src 'sha256-" +
		base64.StdEncoding.EncodeToString(scriptHash[:]) + "'"
)

// Sidecar is what the page reports on.
type Sidecar struct {
	*conn.Services
	// Listen is where clients connect, and Trying the addresses that the config gives for Redis or its sentinels.
	Listen string
	Trying []string
	// RedisTLS is set if Redis is reached over TLS.
	RedisTLS bool
	// Ready says why /readyz fails, and Refused why the last reload did.
	Ready, Refused func() error
	Clients        func() int
}

// Page is the status page of one sidecar.
type Page struct {
	Sidecar
	host     string
	started  time.Time
	recorder history.Recorder
	// Each has its own goroutine, so that a shard that hangs hides only what is on it.
	fleet   *reader[fleet.Overview]
	memory  *reader[map[string]memory]
	holders *reader[map[hold]holds.Hold]
}

// New returns a page whose Run must be running.
func New(s Sidecar) *Page {
	p := &Page{Sidecar: s, started: time.Now()}
	p.host, _ = os.Hostname()
	p.recorder.Add(history.Sample{At: p.started})
	p.fleet = newReader(s.Fleet.Overview)
	p.memory = newReader(p.readMemory)
	p.holders = newReader(p.readHolders)
	return p
}

// Run keeps the history, and asks Redis when the page is viewed, until ctx ends.
func (p *Page) Run(ctx context.Context) {
	var readers sync.WaitGroup
	defer readers.Wait()
	readers.Go(func() { p.fleet.run(ctx) })
	readers.Go(func() { p.memory.run(ctx) })
	readers.Go(func() { p.holders.run(ctx) })
	ticker := time.NewTicker(history.Step)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			p.recorder.Add(p.sample())
		}
	}
}

func (p *Page) sample() history.Sample {
	return history.Sample{At: time.Now(), Counts: p.Metrics.Counts()}
}

func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v := p.gather(r.Context(), expanded(r.URL.Query().Get("all")))
	v.judge()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Cache-Control", "no-store")
	// The only error left after parsing is a client that went away.
	_ = layout.Execute(w, v)
}

// Package admin serves metrics, health checks and the status page over HTTP.
package admin

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/fleet"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// Sidecar is what the routes report on.
type Sidecar struct {
	Config   func() *config.Config
	Ready    func() error
	Refused  func() error
	Clients  func() int
	Upstream *upstream.Upstream
	Metrics  *metrics.Metrics
	Budget   *budget.Budget
	Findings func() []finding.Finding
	Fleet    *fleet.Fleet
	Keys     *keys.Watch

	// Shortfalls words what a sidecar that is ready cannot serve.
	Shortfalls func() []string
}

// Handler returns the routes.
func Handler(s Sidecar) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.Metrics.Registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
		for _, shortfall := range s.Shortfalls() {
			_, _ = fmt.Fprintln(w, "warning:", shortfall)
		}
	})
	mux.Handle("GET /{$}", newStatusPage(s))
	return mux
}

// Package admin serves metrics, health checks and the status page over HTTP.
package admin

import (
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// Sidecar is what the routes report on.
type Sidecar struct {
	Config  func() *config.Config
	Ready   func() error
	Metrics *metrics.Metrics
	Page    http.Handler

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
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		if !shows(s.Config(), r) {
			http.Error(w, "The status page is off here. It shows ids; status_page: true in the config turns it on.", http.StatusNotFound)
			return
		}
		s.Page.ServeHTTP(w, r)
	})
	return mux
}

// shows reports whether the page, which shows ids, may be served. By default the request must also
// name a loopback host, or a web page could read it through a name that it points at 127.0.0.1.
func shows(cfg *config.Config, r *http.Request) bool {
	if cfg.StatusPage != nil {
		return *cfg.StatusPage
	}
	return config.IsLocal(cfg.Admin) && config.IsLocal(net.JoinHostPort((&url.URL{Host: r.Host}).Hostname(), "80"))
}

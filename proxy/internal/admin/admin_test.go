package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

func request(host, path string) *http.Request {
	return httptest.NewRequest(http.MethodGet, "http://"+host+path, nil)
}

func TestWhereThePageShows(t *testing.T) {
	for _, c := range []struct {
		admin, host string
		setting     *bool
		want        bool
	}{
		{"127.0.0.1:9380", "127.0.0.1:9380", nil, true},
		{"127.0.0.1:9380", "localhost", nil, true},
		{"[::1]:9380", "[::1]:9380", nil, true},
		{"127.0.0.1:9380", "rebound.example:9380", nil, false},
		{"127.0.0.1:9380", "localhost", new(false), false},
		{"0.0.0.0:9380", "localhost", nil, false},
		{":9380", "127.0.0.1:9380", nil, false},
		{":9380", "gate.example", new(true), true},
	} {
		if got := shows(&config.Config{Admin: c.admin, StatusPage: c.setting}, request(c.host, "/")); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestOffLoopbackOnlyMetricsAndHealthAreServed(t *testing.T) {
	handler := Handler(Sidecar{
		Config: func() *config.Config { return &config.Config{Admin: "0.0.0.0:9380"} },
		Ready:  func() error { return nil }, Shortfalls: func() []string { return nil }, Metrics: metrics.New("test"),
	})
	for path, want := range map[string]int{"/": 404, "/debug/pprof/": 404, "/metrics": 200, "/healthz": 200, "/readyz": 200} {
		response := httptest.NewRecorder()
		if handler.ServeHTTP(response, request("localhost", path)); response.Code != want {
			t.Errorf("%s: status %d, want %d", path, response.Code, want)
		}
	}
}

package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestGateway(t *testing.T) {
	config, err := os.ReadFile("atomgate.yaml")
	testredis.Must(t, err)
	// Nothing then comes back while the test runs.
	slow := strings.NewReplacer("window: 1m", "window: 9000d", "window: month", "window: 9000d", "url: embedded", "timeout: 30s")
	sidecar := testgate.Start(t, testgate.Options{Upstream: testredis.Server(t).URL(), YAML: slow.Replace(string(config))})
	client := redis.NewClient(&redis.Options{Addr: sidecar.Addr(), ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	ask := func(user string, words int) (status int, limits string) {
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("word ", words)))
		request.Header.Set("X-Org", "acme")
		request.Header.Set("X-User", user)
		response := httptest.NewRecorder()
		gateway{client}.ServeHTTP(response, request)
		if (response.Code == http.StatusTooManyRequests) != (response.Header().Get("Retry-After") != "") {
			t.Errorf("status %d with the headers %v", response.Code, response.Header())
		}
		return response.Code, strings.Join(response.Header().Values("RateLimit"), ", ")
	}
	expect := func(user string, words, wantStatus int, wantLimits ...string) {
		t.Helper()
		status, limits := ask(user, words)
		for _, want := range wantLimits {
			if status != wantStatus || !strings.Contains(limits, want) {
				t.Fatalf("got %d with %s, want %d with %s", status, limits, wantStatus, want)
			}
		}
	}

	expect("u7", 1100, http.StatusOK, `"rpm";r=59;`, `"tpm";r=39200;`, `"user-rpm";r=9;`)
	expect("u7", 0, http.StatusOK, `"tpm";r=38100;`)
	for range 8 {
		ask("u7", 0)
	}
	expect("u7", 0, http.StatusTooManyRequests, `"user-rpm";r=0;`, `"rpm";r=50;`)
	expect("u8", 50000, http.StatusOK, `"user-rpm";r=9;`)
	expect("u8", 0, http.StatusTooManyRequests, `"tpm";r=0;`)
	for command, want := range map[string]float64{"QUOTA.TAKE": 13, "QUOTA.SETTLE": 11} {
		if got := sidecar.Metric(t, `atomgate_commands_total{command="`+command+`",result="ok"}`); got != want {
			t.Errorf("%v of %s, want %v", got, command, want)
		}
	}
}

package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func start(t *testing.T, upstream string) (*testgate.Gate, *redis.Client) {
	config, err := os.ReadFile("atomgate.yaml")
	testredis.Must(t, err)
	// Nothing then comes back while the test runs.
	slow := strings.NewReplacer("window: 1m", "window: 9000d", "window: month", "window: 9000d", "url: embedded", "timeout: 30s")
	sidecar := testgate.Start(t, testgate.Options{Upstream: upstream, YAML: slow.Replace(string(config))})
	client := redis.NewClient(&redis.Options{Addr: sidecar.Addr(), ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	return sidecar, client
}

func TestGateway(t *testing.T) {
	sidecar, client := start(t, testredis.Server(t).URL())
	ask := func(user string, words int) (status int, limits string) {
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("word ", words)))
		request.Header.Set("X-Org", "acme")
		request.Header.Set("X-User", user)
		response := httptest.NewRecorder()
		gateway{client}.ServeHTTP(response, request)
		if (response.Code == http.StatusTooManyRequests) != (response.Header().Get("Retry-After") != "") {
			t.Errorf("status %d with the headers %v", response.Code, response.Header())
		}
		checkFields(t, response.Header())
		return response.Code, strings.Join(response.Header().Values("RateLimit"), ", ") + " tokens=" + response.Header().Get("Token-Remaining") + "."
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

	expect("u7", 1100, http.StatusOK, `"rpm";r=59;`, "tokens=39200.", `"user-rpm";r=9;`)
	expect("u7", 0, http.StatusOK, "tokens=38100.")
	for range 8 {
		ask("u7", 0)
	}
	expect("u7", 0, http.StatusTooManyRequests, `"user-rpm";r=0;`)
	expect("u8", 50000, http.StatusOK, `"user-rpm";r=9;`, `"rpm";r=49;`)
	expect("u8", 0, http.StatusTooManyRequests, "tokens=0.")
	for command, want := range map[string]float64{"QUOTA.TAKE": 13, "QUOTA.SETTLE": 11} {
		if got := sidecar.Metric(t, `atomgate_commands_total{command="`+command+`",result="ok"}`); got != want {
			t.Errorf("%v of %s, want %v", got, command, want)
		}
	}
}

// checkFields holds a response to the draft: its limits count requests, and none ends after Retry-After.
func checkFields(t *testing.T, header http.Header) {
	t.Helper()
	retry, err := strconv.Atoi(header.Get("Retry-After"))
	for _, field := range append(header.Values("RateLimit"), header.Values("RateLimit-Policy")...) {
		_, text, _ := strings.Cut(field, ";t=")
		until, _ := strconv.Atoi(text)
		if strings.Contains(field, tokenQuota) || (err == nil && until > retry) {
			t.Errorf("%s is among %v", field, header)
		}
	}
}

func TestUsageIsChargedThoughItsTakeIsUnknown(t *testing.T) {
	server := testredis.Server(t)
	sidecar, client := start(t, server.URL())

	// Redis loses its data while the model works.
	prompt := readerFunc(func(into []byte) (int, error) {
		testredis.Dial(t, server.Addr()).Expect("OK", "FLUSHALL")
		return copy(into, "three short words"), io.EOF
	})
	request := httptest.NewRequest(http.MethodPost, "/", prompt)
	request.Header.Set("X-Org", "acme")
	request.Header.Set("X-User", "u7")
	gateway{client}.ServeHTTP(httptest.NewRecorder(), request)
	sidecar.Dial(t).Play(`QUOTA.INFO tpm acme => [["tpm" 40000 "default" 3 ...]]`)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

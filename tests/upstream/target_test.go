package upstream

import (
	"strings"
	"testing"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/testredis"
	"github.com/atomgate/atomgate/proxy"
)

func TestUpstreamURLs(t *testing.T) {
	for url, want := range map[string]string{
		"localhost:6379":                       "",
		"redis://[::1]/2":                      "",
		"redis://:p%23%3F$,@redis_1:6379":      "",
		"unix:///run/redis.sock?db=2":          "",
		"6379":                                 "must look like",
		"$REDIS_URL":                           "must look like",
		"redis://a,b:6379":                     "must look like",
		"redis://localhost:63790000":           "must look like",
		"redis://:#secret@localhost":           "must look like",
		"rediss://localhost?skip_verify=true":  "upstream.insecure_skip_verify",
		"redis://localhost?db=1&max_retries=3": `"max_retries"`,
	} {
		cfg, err := config.Load(config.Source{Upstream: url})
		testredis.Must(t, err)
		if err := proxy.Check(cfg); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gave %v, want %q", url, err, want)
		}
	}
}

func TestAMissingPasswordSaysWhereItGoes(t *testing.T) {
	t.Parallel()
	c := start(t, testredis.Server(t, "--requirepass", "p").URL(), hasty).Dial(t)
	c.Await(t, "-UNAVAILABLE ...ATOMGATE_UPSTREAM_PASSWORD...", "TRYSPIN", "p")
}

package finding

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/errs"
)

func TestMaskLeavesWhatAProgrammerWrote(t *testing.T) {
	for _, text := range []string{
		"global_feature_flags_v2", "cache:homepageRecommendations", "ZREMRANGEBYSCORE", "redis.call('zrevrangebyscore', KEYS[1])",
		"getUserProfileById", "MAX_CONCURRENT_EXPORT_JOBS", "nightly-report-2026-03-17", "user:1234567",
	} {
		if got := Mask(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
	if got := Mask("celery-task-meta-ab12cd34-0000-4000-8000-123456789abc"); !strings.HasPrefix(got, "celery-task-meta-…") || strings.Contains(got, "ab12") {
		t.Errorf("got %s", got)
	}
}

func TestMaskHidesTokensAndTellsThemApart(t *testing.T) {
	random, raw := rand.NewChaCha8([32]byte{}), make([]byte, 18)
	masked := map[string]bool{}
	for range 500 {
		_, _ = random.Read(raw)
		for _, token := range []string{hex.EncodeToString(raw), base64.URLEncoding.EncodeToString(raw)} {
			got := Mask("sess:" + token)
			if strings.Contains(got, token[12:]) || masked[got] {
				t.Errorf("%s became %s", token, got)
			}
			masked[got] = true
		}
	}
	for _, token := range []string{"secretwithoutdigits", "4111111111111111", "JBSWYDPEHPKPXPAB"} {
		if got := Mask(token); !strings.HasPrefix(got, "…") {
			t.Errorf("%s became %s", token, got)
		}
	}
}

func TestALineOfLuaLosesItsKeys(t *testing.T) {
	for line, want := range map[string]string{
		`redis.call('ZREMRANGEBYSCORE', "user:42", '-inf', 'cart:asha`: `redis.call('ZREMRANGEBYSCORE', "user:*", '-inf', 'cart:*`,
		`f([[user:42]], KEYS[ARGV[1]], [=[cart:asha`:                   `f([[user:*]], KEYS[ARGV[1]], [=[cart:*`,
		`f('user:o\'hara', 'cart:a\\', 'cart:b', '')`:                  `f('user:*', 'cart:*', 'cart:*', '')`,
		`return 1 -- for asha@example.com`:                             `return 1`,
		`--[[it's]] f('cart:asha')`:                                    `--[[*]] f('cart:*')`,
	} {
		if got := LuaShape(errs.Printable(line)); got != want {
			t.Errorf("%s became %s", line, got)
		}
	}
}

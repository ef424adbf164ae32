package finding

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/atomgate/atomgate/internal/glob"
)

func TestShapes(t *testing.T) {
	for key, want := range map[string]string{
		"spins:asha": "spins:*", "{asha}:cart": "{*}:cart", "app:{7}:order:1234": "app:{*}:order:*", "user1234": "user*", "plain": "plain",
		"alice@example.com": "*@*", "user:alice:{cart}": "user:*{*}", "csrf_Tlzqk_9x8y7": "csrf_*",
		"shop17:cart:9": "shop*:*", "{u}:token:lettersonly": "{*}:token:*", "9f86d081884c:cart": "*:*", "sess_qLxWzRtYuKm": "sess_*",
		"celery-task-meta-ab12cd34-0000-4000-8000-123456789abc":                    "celery-task-meta-*",
		":1:django.contrib.sessions.cacheq8w7e6r5t4y3u2i1o0p9a8s7d6f5g4h3":         ":1:django.contrib.sessions.*",
		"shop:1:views.decorators.cache.cache_page..GET.d41d8cd98f00b204.en-us.UTC": "shop:1:views.decorators.cache.cache_page..*",
		"celery\x06\x163": "celery*",
		":1:user:42":      ":1:user:*",
	} {
		if got := Shape([]byte(key)); got != want {
			t.Errorf("%s has the shape %s, want %s", key, got, want)
		}
	}
}

// A baseline is made of shapes, so one that missed its own key would refuse audited traffic.
func TestAShapeMatchesItsKey(t *testing.T) {
	pieces := []string{"a", "cart", "7", ":", ":1:", "{", "}", "*", "[", "\\", "-", ".", "\xff", "玩", " ", strings.Repeat("x", 200)}
	keys := rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 12)
	for seed := range 20000 {
		key := []byte(strings.Join(keys.Example(seed), ""))
		if shape := Shape(key); !glob.Match(shape, key) {
			t.Fatalf("%q does not match %q", shape, key)
		}
	}
}

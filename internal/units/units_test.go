package units

import (
	"strings"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"500ms": 500 * time.Millisecond, "30 S": 30 * time.Second, "1h 30m": 90 * time.Minute, "7d": 7 * Day, "1.5d": 36 * time.Hour, "36500d": MaxDuration,
	} {
		got, err := ParseDuration(text)
		if again, _ := ParseDuration(FormatDuration(got)); got != want || err != nil || again != want {
			t.Errorf("%q: got %v and %v, then %v; want %v", text, got, err, again, want)
		}
	}
	for text, want := range map[string]string{
		"30": "30s or 30ms?", "0": "longer than zero", "0d": "longer than zero", "-5": "longer than zero", "-200000d": "longer than zero",
		"36501d": "at most", "900000h": "at most", "": "such as", "d": "such as", "1w": "such as", "1 30s": "such as", "1h2d": "such as",
	} {
		if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v and %v, want an error with %q", text, got, err, want)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int{"100": 100, "512KiB": 512 << 10, "64 mb": 64 << 20, "1.5GiB": 3 << 29, "-1": 0, "1TB": 0, "1025GiB": 0} {
		if got, err := ParseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d and %v, want %d", text, got, err, want)
		}
	}
}

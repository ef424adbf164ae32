package units

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

func FuzzAmounts(f *testing.F) {
	for _, seed := range []string{"1h 30m", "1.5d", "36500d", "-200000d", "1 30s", "1500ns", "30", "64MiB", "1.5 kb", "1024GiB", "1025gb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := plainAmount(text, durationUnits)
		// Each term may lose less than a nanosecond, and a number of days is read as hours.
		if d, err := ParseDuration(text); err == nil {
			again, _ := ParseDuration(FormatDuration(d))
			if d <= 0 || d > MaxDuration || again != d || !isNear(int64(d), want, 24*len(text)) {
				t.Fatalf("%q is read as %v, which reads back as %v; want %v ns", text, d, again, want)
			}
		} else if wellWritten.MatchString(text) && want != nil && want.Sign() > 0 && want.Cmp(big.NewRat(int64(MaxDuration), 1)) <= 0 {
			t.Fatalf("%q %v", text, err)
		}

		if size, err := ParseSize(text); err == nil {
			again, _ := ParseSize(strconv.Itoa(size))
			if want := plainAmount(text, sizeUnits); size < 0 || again != size || !isNear(int64(size), want, 1) {
				t.Fatalf("%q is read as %d, which reads back as %d; want %v bytes", text, size, again, want)
			}
		}
	})
}

var (
	durationUnits = map[string]int64{
		"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "m": int64(time.Minute), "h": int64(time.Hour), "d": int64(Day),
	}
	sizeUnits = map[string]int64{"": 1, "b": 1, "kb": 1 << 10, "kib": 1 << 10, "mb": 1 << 20, "mib": 1 << 20, "gb": 1 << 30, "gib": 1 << 30}

	wellWritten = regexp.MustCompile(`^(\d+d|(\d+(ms|s|m|h))+)$`)
	term        = regexp.MustCompile(`([\d.]+)([^\d.]*)`)
)

// plainAmount adds up each number times its unit, exactly. It is nil if one of them is unknown.
func plainAmount(text string, units map[string]int64) *big.Rat {
	sum := new(big.Rat)
	for _, parts := range term.FindAllStringSubmatch(strings.Join(strings.Fields(strings.ToLower(text)), ""), -1) {
		n, isNumber := new(big.Rat).SetString(parts[1])
		unit, isUnit := units[parts[2]]
		if !isNumber || !isUnit {
			return nil
		}
		sum.Add(sum, n.Mul(n, big.NewRat(unit, 1)))
	}
	return sum
}

func isNear(got int64, want *big.Rat, slack int) bool {
	return want != nil && want.Cmp(big.NewRat(got-int64(slack), 1)) >= 0 && want.Cmp(big.NewRat(got+int64(slack), 1)) <= 0
}

// Package units reads durations and sizes, the same way in commands and in the config.
package units

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours, whatever the calendar does.
const Day = 24 * time.Hour

// MaxDuration keeps every expiry time, in microseconds, exact in Lua.
const MaxDuration = 36500 * Day

var (
	errTooLong     = errors.New("must be at most 36500d")
	errNotDuration = errors.New("must be a duration such as 500ms, 30s, 5m, 24h or 7d")
	// Spaces are dropped, which must not make 130s of "1 30s".
	splitNumber = regexp.MustCompile(`[\d.] +[\d.]`)
)

// ParseDuration reads a positive duration with a unit: 500ms, 30s, 5m, 24h, 7d, or 1h30m.
// Its errors read well after the name of the setting or argument.
func ParseDuration(text string) (time.Duration, error) {
	if strings.Contains(text, " ") && splitNumber.MatchString(text) {
		return 0, errNotDuration
	}
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	d, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok && !strings.ContainsAny(days, "hmsu") {
		if d, err = time.ParseDuration(days + "h"); d > MaxDuration/24 {
			return 0, errTooLong
		}
		d = max(d, 0) * 24
	}
	if err != nil {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return 0, errNotDuration
		}
		if n > 0 {
			return 0, fmt.Errorf("needs a unit: %ds or %dms?", n, n)
		}
	}
	switch {
	case d <= 0:
		return 0, errors.New("must be longer than zero")
	case d > MaxDuration:
		return 0, errTooLong
	}
	return d, nil
}

// FormatDuration writes d in the largest unit that it is a whole number of.
func FormatDuration(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{Day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}, {time.Millisecond, "ms"}} {
		if d%unit.size == 0 {
			return strconv.FormatInt(int64(d/unit.size), 10) + unit.name
		}
	}
	return d.String()
}

// Millis rounds d up to whole milliseconds, so that a positive duration stays positive.
func Millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmg])i?b|b)?$`)

// ParseSize reads a number of bytes. As in redis.conf, MB means the same as MiB.
func ParseSize(text string) (int, error) {
	parts := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, errors.New("must be a size such as 512KiB, 64MiB or 1GiB")
	}
	n, err := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		n *= math.Pow(1024, float64(strings.Index("kmg", parts[2])+1))
	}
	if err != nil || n > 1<<40 {
		return 0, errors.New("must be at most 1024GiB")
	}
	return int(n), nil
}

// IsZero reports whether text is a duration of nothing, which ParseDuration refuses.
func IsZero(text string) bool {
	d, err := time.ParseDuration(strings.ToLower(text))
	return err == nil && d == 0
}

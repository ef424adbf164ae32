package commands_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/atomgate/atomgate/internal/testredis"
)

func TestADowngradeLocksNobodyOut(t *testing.T) {
	t.Parallel()
	redis := newSteered(t, `
quotas:
  q:        {limit: 100, window: 1d, algorithm: bucket, plans: {pro: 100000}, adjustable: true}
  planless: {limit: 100, window: 1d, algorithm: bucket, adjustable: true}`)
	redis.after(0, `
		QUOTA.TAKE q s PLAN pro COST 50000 => [1 100000 50000 0 43200000]
		QUOTA.OVERRIDE q lent 100000 => OK
		QUOTA.TAKE q lent COST 50000 ID r => [1 100000 50000 0 43200000]
		QUOTA.OVERRIDE q lent NONE => OK
		QUOTA.SETTLE q lent r 50001 PLAN free => 1
		QUOTA.TAKE q lent => [0 100 0 43976757 44064000]
		QUOTA.OVERRIDE planless s 100000 => OK
		QUOTA.TAKE planless s ID r => [1 ...]
		QUOTA.OVERRIDE planless s NONE => OK
		QUOTA.CHARGE planless s 50000 ID r => 50000
		QUOTA.PEEK planless s => [0 100 0 43114465 43200000]`)
	stored := redis.redis.Do("GET", "{s}:quota:q#bucket").String()
	redis.after(time.Hour, "QUOTA.TAKE q s => [0 100 0 39514465 39600000]")
	redis.redis.Expect(stored, "GET", "{s}:quota:q#bucket")
	redis.after(0, "QUOTA.PEEK q s PLAN pro => [1 100000 54166 0 39600000]")
	redis.after(39514465*time.Millisecond, `
		QUOTA.TAKE q s => [1 100 0 0 86399000]
		QUOTA.TAKE q s => [0 100 0 863001 86399000]`)
}

func TestAShortenedSlidingWindowAppliesAtOnce(t *testing.T) {
	t.Parallel()
	redis := newSteered(t, "quotas: {q: {limit: 2, window: 1h, algorithm: sliding}}")
	redis.after(time.Second, "QUOTA.TAKE q s COST 2 => [1 2 0 0 3779000]")
	redis.table = compile(t, "quotas: {q: {limit: 2, window: 1s, algorithm: sliding}}")
	redis.after(400*time.Millisecond, `
		QUOTA.PEEK q s => [0 2 0 651 650]
		QUOTA.TAKE q s => [0 2 0 651 650]`)
	redis.after(651*time.Millisecond, "QUOTA.TAKE q s COST 2 => [1 2 0 0 1049]")
}

func TestAReloadBetweenATakeAndItsCorrection(t *testing.T) {
	t.Parallel()
	const (
		a     = "a: {limit: 100, window: 1h}, "
		b     = "b: {limit: 100, window: 100h, algorithm: bucket}, "
		both  = a + b + "g: {all: [a, b]}"
		zoned = "q: {limit: 100, window: year, per: member, timezone: caller}"
		named = "q: {limit: 100, window: year, per: member}"
		calls = "q: {limit: 100, window: 1h, counts: calls}"
		costs = "q: {limit: 100, window: 1h}"

		takeMember   = "QUOTA.TAKE q $ MEMBER m COST 50 ID r => [1 100 50 ...]"
		countsStayed = `
			QUOTA.TAKE q $ MEMBER m COST 10 => [1 100 40 ...]
			QUOTA.SETTLE q $ r 20 MEMBER m => -30
			QUOTA.REFUND q $ r MEMBER m => 20
			QUOTA.PEEK q $ MEMBER m => [1 100 90 ...]`
	)
	gate := startGate(t, stores["server"](t), "")
	c := gate.Dial(t)
	// Each case is quotas and a transcript, in turns.
	for name, steps := range map[string][]string{
		"a quota leaves its group": {both, "QUOTA.TAKE g $ COST 50 ID r => [1 ...]", a + b + "g: {all: [a]}", `
			QUOTA.SETTLE g $ r 60 => 10
			QUOTA.PEEK a $ AND b DETAIL => [... [["a" 1 100 40 ...] ["b" 1 100 40 ...]]]`},
		"a quota leaves the config": {both, `
			QUOTA.TAKE g $ COST 50 ID r => [1 ...]
			QUOTA.TAKE a $ COST 5 AND b ID s => [1 ...]`, a + "g: {all: [a]}", `
			QUOTA.CHARGE g $ 60 ID r => 60
			QUOTA.SETTLE a $ s 7 AND b => 2
			QUOTA.REFUND g $ r => 60
			GET {$}:quota:a => "7"`},
		"a group leaves the config": {both, "QUOTA.TAKE g $ COST 50 ID r => [1 ...]", a + b, `
			QUOTA.SETTLE g $ r 60 => -ERR ...or AND a if a group that held it is gone...
			QUOTA.SETTLE g $ r 60 AND a AND b => 10
			GET {$}:quota:a => "60"`},
		"a bucket's limit falls": {"q: {limit: 1000, window: 10h, algorithm: bucket}", "QUOTA.TAKE q $ COST 100 ID r => [1 ...]",
			"q: {limit: 1, window: 10h, algorithm: bucket}", `
			QUOTA.SETTLE q $ r 500 => 400
			QUOTA.PEEK q $ => [0 1 0 ~5h ~5h]`},
		"a quota counts by another word": {a + "b: {limit: 9, window: 1h, per: ip}", "QUOTA.TAKE a $ AND b BY ip x ID r => [1 ...]",
			a + "b: {limit: 9, window: 1h, per: user}", `
			QUOTA.SETTLE a $ r 3 AND b BY ip x BY user x => 2
			QUOTA.PEEK b $ BY user x => [1 9 9 0 0]`},
		"the caller's zone comes": {named, takeMember, zoned, countsStayed, named, "QUOTA.PEEK q $ MEMBER m => [1 100 90 ...]"},
		"the caller's zone goes": {zoned, takeMember, named, countsStayed + `
			QUOTA.TAKE q $ MEMBER m COST 70 => [1 100 20 ...]`, zoned, "QUOTA.PEEK q $ MEMBER m => [1 100 20 ...]"},
		"it comes to count calls": {costs, "QUOTA.TAKE q $ COST 50 ID r => [1 ...]", calls, `
			QUOTA.SETTLE q $ r 10 => -40
			GET {$}:quota:q => "10"`},
		"it stops counting calls": {calls, "QUOTA.TAKE q $ COST 50 ID r => [1 ...]", costs, `
			QUOTA.SETTLE q $ r 10 => -40
			GET {$}:quota:q => "1"`},
		"it becomes a balance": {costs, "QUOTA.TAKE q $ COST 50 ID r => [1 ...]", "q: {algorithm: balance}", `
			QUOTA.REFUND q $ r => 0
			EXISTS {$}:quota:q#balance => 0`},
		"it is no longer adjustable": {"q: {limit: 1, window: 1h, adjustable: true}", `
			QUOTA.GRANT q $ 5 ID g => 5
			QUOTA.TAKE q $ COST 3 ID r => [1 ...]`, costs, `
			QUOTA.REFUND q $ r => -ERR ...no longer adjustable; nothing was changed
			QUOTA.SETTLE q $ r 10 => 7
			GET {$}:quota:q => "8"`},
		"a block is shortened": {"q: {limit: 1, window: 1h, block: 9h}", `
			QUOTA.TAKE q $ => [1 ...]
			QUOTA.TAKE q $ => [0 1 0 ~9h ~9h]`, "q: {limit: 5, window: 1h, block: 2h}", "QUOTA.TAKE q $ => [0 5 0 ~2h ~2h]",
			costs, "QUOTA.TAKE q $ => [1 100 98 0 ~1h]"},
	} {
		t.Log(name)
		for subject := freshID(); len(steps) > 0; steps = steps[2:] {
			testredis.Must(t, os.WriteFile(gate.ConfigFile, []byte(patient+"quotas: {"+steps[0]+"}"), 0o600))
			testredis.Must(t, gate.Reload())
			c.Play(strings.ReplaceAll(steps[1], "$", subject))
		}
	}
}

func TestEveryPathReadsAStoredCountAlike(t *testing.T) {
	t.Parallel()
	const notInteger = "-ERR the key holds a value that is not an integer"
	values := map[string]string{
		"0": "1", "4": "1", "-3": "1", "-9223372036854775808": "1", "-1000000000000000000": "1",
		"50": "0", "999999999999999999": "0", "9223372036854775807": "0",
		"9223372036854775808": notInteger, "-9223372036854775809": notInteger, "12345678901234567890": notInteger,
		"007": notInteger, "5.0": notInteger, "1e3": notInteger, " 1": notInteger, "x": notInteger, "": notInteger,
	}
	for store, start := range map[string]func(*testing.T) string{
		"scripts": stores["server"],
		"INCREX":  func(t *testing.T) string { return testredis.Newest(t).URL() },
	} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			c := startGate(t, start(t), "quotas: {spins: {limit: 50, window: 1h}}").Dial(t)
			for value, want := range values {
				for _, path := range []string{"TRYSPIN $", "TRYSPIN $ ID r", "QUOTA.TAKE spins $", "QUOTA.TAKE spins $ ID r", "QUOTA.TAKE spins $ DETAIL"} {
					// The calls of a pipeline share a script, which is not that of a call alone.
					for calls := 1; calls <= 2; calls++ {
						var pipeline string
						for range calls {
							subject := freshID()
							c.Expect("OK", "SET", "{"+subject+"}:spins", value, "EX", "600")
							pipeline += testredis.Encode(words(strings.Replace(path, "$", subject, 1))...)
						}
						c.Write(pipeline)
						for range calls {
							if reply := c.Read(); !reply.Matches(want) && !reply.Matches("["+want+" ...]") {
								t.Errorf("%d of %s on %q: got %v, want %s", calls, path, value, reply, want)
							}
						}
					}
				}
			}
		})
	}
}

func TestAnchoredWindows(t *testing.T) {
	t.Parallel()
	redis := &stoppedClock{Miniredis: miniredis.RunT(t)}
	const yaml = `
quotas:
  monthly: {limit: 1, window: month, anchor: caller, timezone: Asia/Tokyo}
  yearly: {limit: 1, window: year, anchor: caller, per: user}
  local: {limit: 1, window: month, anchor: caller, timezone: caller}`
	days := func(n float64) int64 { return int64(n * 24 * float64(time.Hour.Milliseconds())) }
	redis.moveTo(t, "2031-02-10T00:00:00+09:00")
	do := redis.gate(t, yaml)
	play(t, do, fmt.Sprintf(`
		QUOTA.TAKE monthly a ANCHOR 2026-03-17 ID r KEEP 30d => [1 1 0 0 %[1]d]
		QUOTA.TAKE monthly a ANCHOR 2026-03-11 => [0 1 0 ... %[1]d]
		QUOTA.TAKE monthly b ANCHOR 2026-01-31 => [1 1 0 0 %d]
		QUOTA.TAKE monthly c => [1 1 0 0 %d]
		QUOTA.TAKE yearly a BY user u ANCHOR 2024-02-29 => [1 1 0 0 %d]
		QUOTA.TAKE yearly a BY user v ANCHOR 2024-03-29 => [1 1 0 0 %d]
		QUOTA.TAKE local a TZ Asia/Tokyo ANCHOR 2026-03-17 => [1 1 0 0 %[1]d]`, days(7), days(18), days(19), days(18.375), days(47.375)))
	redis.moveTo(t, "2031-02-28T00:00:00+09:00")
	play(t, redis.gate(t, yaml), fmt.Sprintf(`
		QUOTA.TAKE monthly b ANCHOR 2026-01-31 => [1 1 0 0 %d]
		QUOTA.SETTLE monthly a r 3 ANCHOR 2026-03-17 => 2
		QUOTA.INFO monthly a => [["monthly" 1 "default" 2 0 %d]]`, days(31), days(17)))
}

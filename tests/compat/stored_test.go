package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// declared returns a config with a quota, board and command of every kind.
func declared() string {
	return patient + strings.ReplaceAll(`
receipts: {ttl: 1h}
quotas:
  hourly: {limit: 10, window: 1h}
  daily: {limit: 20, window: day, timezone: ZONE}
  monthly: {limit: 100, window: month, timezone: ZONE}
boards:
  - {match: speedrun, order: asc, ties: shared, max_size: 3}
  - {match: day, period: day, timezone: ZONE, keep: 2}
  - {match: week, period: week, timezone: ZONE, keep: 2}
  - {match: month, period: month, timezone: ZONE, keep: 2}
commands:
  TALLY:
    script: tally.lua
    keys: ["{<who>}:tally"]
    args: [{name: who, type: id}, {name: by, type: int}]
`, "ZONE", middayZone())
}

const untaggedLayout = `keys:
  layout: {spins: "spins:<id>", quota: "quota:<name>:<id>", counter: "counter:<id>", board: "board:<id>", lock: "lock:<id>"}
`

// record is what one version stores, and how another must find it.
type record struct {
	// Both are dialogues. The writes that have an ID are also resent before read, and must get their first replies.
	write, read string
	// Only keys that share a hash tag can be joined.
	needsTags bool
	// A refunded ID cannot be resent.
	refunded bool
}

var records = map[string]record{
	"spins": {
		write: `
			TRYSPIN asha => 1
			TRYSPIN asha ID a => 1
			TRYSPIN asha ID b => 1
			TRYSPIN ravi 1 3600 ID a => 1`,
		read: `
			QUOTA.PEEK spins asha => [1 5 2 0 ~24h]
			QUOTA.REFUND spins asha a => 1
			QUOTA.TAKE spins asha COST 3 => [1 5 0 0 ...]
			TRYSPIN asha => 0
			TRYSPIN ravi 1 3600 => 0
			TRYSPIN ravi 2 3600 ID a => -ERR this ID was already used...`,
	},
	"declared quota": {
		write: `
			QUOTA.TAKE hourly a COST 4 ID x => [1 10 6 0 ...]
			QUOTA.TAKE hourly a => [1 10 5 0 ...]`,
		read: `
			QUOTA.TAKE hourly a COST 6 => [0 10 5 ~1h ~1h]
			QUOTA.TAKE hourly a COST 5 ID x => -ERR this ID was already used...
			QUOTA.REFUND hourly a x => 4
			QUOTA.REFUND hourly a x => 0
			QUOTA.PEEK hourly a => [1 10 9 0 ...]
			QUOTA.RESET hourly a => 1`,
	},
	"inline quota": {
		write: `QUOTA.TAKE adhoc b LIMIT 3 WINDOW 90m COST 2 ID x => [1 3 1 0 ...]`,
		read: `
			QUOTA.PEEK adhoc b LIMIT 3 WINDOW 90m => [1 3 1 0 ~90m]
			QUOTA.REFUND adhoc b x => 2`,
	},
	"calendar quota": {
		write: `
			QUOTA.TAKE daily c COST 7 ID x => [1 20 13 0 ...]
			QUOTA.TAKE adhoc c LIMIT 3 WINDOW week TZ ZONE ID x => [1 3 2 0 ...]`,
		read: `
			QUOTA.TAKE daily c => [1 20 12 0 ...]
			QUOTA.REFUND daily c x => 7
			QUOTA.PEEK daily c => [1 20 19 0 ...]
			QUOTA.REFUND adhoc c x => 1`,
	},
	"joined quotas": {
		needsTags: true,
		write:     `QUOTA.TAKE hourly d AND monthly AND daily COST 3 ID x => [1 10 7 0 ...]`,
		read: `
			QUOTA.TAKE hourly d AND daily AND monthly COST 3 ID x => [1 10 7 0 ...]
			QUOTA.PEEK monthly d => [1 100 97 0 ...]
			QUOTA.REFUND hourly d x => 3
			QUOTA.PEEK hourly d => [1 10 10 0 ...]
			QUOTA.PEEK daily d => [1 20 20 0 ...]
			QUOTA.PEEK monthly d => [1 100 100 0 ...]`,
	},
	"spent refunds": {
		write: `
			QUOTA.TAKE hourly e COST 2 ID ended => [1 10 8 0 ...]
			QUOTA.RESET hourly e => 1
			QUOTA.TAKE hourly e COST 3 ID refunded => [1 10 7 0 ...]
			QUOTA.TAKE hourly e COST 4 => [1 10 3 0 ...]
			QUOTA.REFUND hourly e refunded => 3`,
		refunded: true,
		read: `
			QUOTA.REFUND hourly e ended => 0
			QUOTA.REFUND hourly e refunded => 0
			QUOTA.TAKE hourly e COST 3 ID refunded => -ERR ...refunded...
			QUOTA.PEEK hourly e => [1 10 6 0 ~1h]`,
	},
	"counters": {
		write: `
			COUNTER.INCR orders ID a => 1
			COUNTER.INCR orders BY -5 MIN -10 MAX 10 TTL 1h ID b => -4
			COUNTER.INCR large BY 9223372036854775806 ID a => 9223372036854775806
			COUNTER.INCR visits BY 8 => 8
			COUNTER.RESET visits ID r => 8
			COUNTER.INCR visits => 1`,
		read: `
			COUNTER.GET orders => -4
			COUNTER.INCR orders BY 2 ID a => -ERR this ID was already used...
			COUNTER.INCR large => 9223372036854775807
			COUNTER.RESET visits => 1`,
	},
	"plain board": {
		write: `
			BOARD.ADD game asha 120 ravi 90 meena 0.1 => 3
			BOARD.INCR game ravi 50.5 ID a => "140.5"`,
		read: `
			BOARD.TOP game => [[0 "ravi" "140.5"] [1 "asha" "120"] [2 "meena" "0.1"]]
			BOARD.AROUND game meena 1 => [[1 "asha" "120"] [2 "meena" "0.1"]]
			BOARD.INCR game ravi 1 ID a => -ERR this ID was already used...
			BOARD.ADD game asha 100 => 0
			BOARD.SET game asha 150 => 1
			BOARD.RANK game ravi => 1
			BOARD.REMOVE game meena => 1
			BOARD.CLEAR game => 1`,
	},
	"capped ascending board": {
		write: `BOARD.ADD speedrun a 30 b 30 c 40 d 50 => 3`,
		read: `
			BOARD.AMONG speedrun c b d => [[0 "b" "30"] [2 "c" "40"]]
			BOARD.ADD speedrun e 10 => 1
			BOARD.SCORE speedrun c => nil
			BOARD.SIZE speedrun => 3`,
	},
	"throttle": {
		write: `CL.THROTTLE user:7 4 1 3600 3 => [0 5 2 -1 ...]`,
		read: `
			CL.THROTTLE user:7 4 1 3600 => [0 5 1 -1 ...]
			CL.THROTTLE user:7 4 1 3600 2 => [1 5 1 ...]`,
	},
	"team's command": {
		write: `TALLY asha 5 ID a => [5 "text" DONE [1 [2]] nil 1]`,
		read: `
			TALLY asha 6 ID a => -ERR this ID was already used...
			TALLY asha 1 => [6 ...]`,
	},
}

// A keeper stores something through a client, and returns the check of it through another.
type keeper func(t *testing.T, writer *testredis.Client) check

type check func(reader *testredis.Client)

// stored has one version write and end, and the other open what it left.
func (v versions) stored(t *testing.T) {
	for name, layout := range map[string]string{"default layout": "", "untagged layout": untaggedLayout} {
		keepers := map[string]keeper{"periodic boards": keepPeriods, "held lock": keepLock}
		for name, r := range records {
			if layout == "" || !r.needsTags {
				keepers[name] = r.keep
			}
		}
		t.Run(name, func(t *testing.T) {
			v.bothWays(t, func(t *testing.T, first, second launch.Build) {
				redis := testredis.Server(t)
				config := configFile(t, declared()+layout)
				writer := serve(t, first, redis.URL(), config)
				checks := make(map[string]check)
				for name, keep := range keepers {
					checks[name] = keep(t, testredis.Dial(t, writer.Addr()))
				}
				writer.Stop()

				reader := serve(t, second, redis.URL(), config)
				for _, name := range slices.Sorted(maps.Keys(checks)) {
					t.Run(name, func(t *testing.T) { checks[name](testredis.Dial(t, reader.Addr())) })
				}
			})
		})
	}
}

func (r record) keep(t *testing.T, writer *testredis.Client) check {
	var resends strings.Builder
	testredis.Play(t, func(args ...string) testredis.Reply {
		reply := writer.Do(args...)
		if slices.Contains(args, "ID") && !r.refunded {
			fmt.Fprintln(&resends, strings.Join(args, " "), "=>", reply)
		}
		return reply
	}, strings.ReplaceAll(r.write, "ZONE", middayZone()))
	return func(reader *testredis.Client) { reader.Play(resends.String() + r.read) }
}

func keepPeriods(t *testing.T, writer *testredis.Client) check {
	var r record
	for _, board := range []string{"day", "week", "month"} {
		label := writer.Expect(`["..." 0]`, "BOARD.PERIOD", board, "AGO", "1").Elems[0].Text
		fill := strings.NewReplacer("NAME", board, "LABEL", label).Replace
		r.write += fill(`
			BOARD.ADD NAME asha 10 => 1
			BOARD.INCR NAME ravi 20 ID now => "20"
			BOARD.INCR NAME@LABEL meena 30 ID late => "30"`)
		r.read += fill(`
			BOARD.PERIOD NAME AGO 1 => ["LABEL" 0]
			BOARD.TOP NAME => [[0 "ravi" "20"] [1 "asha" "10"]]
			BOARD.TOP NAME@LABEL => [[0 "meena" "30"]]`)
	}
	return r.keep(t, writer)
}

func keepLock(_ *testing.T, writer *testredis.Client) check {
	// A waiting acquire also stores a claim in its fence key.
	fences := map[string]int64{
		"plain":   writer.Int("LOCK.ACQUIRE", "plain", "mine", "1h"),
		"claimed": writer.Int("LOCK.ACQUIRE", "claimed", "mine", "1h", "WAIT", "1m"),
	}
	return func(reader *testredis.Client) {
		for lock, fence := range fences {
			reader.Play(fmt.Sprintf(`
				LOCK.INFO %[1]s => [%[2]d ~1h]
				LOCK.ACQUIRE %[1]s other 1h => nil
				LOCK.RELEASE %[1]s other => 0
				LOCK.EXTEND %[1]s mine 2h => 1
				LOCK.ACQUIRE %[1]s mine 1h => %[2]d
				LOCK.RELEASE %[1]s mine => 1
				LOCK.INFO %[1]s => nil`, lock, fence))
		}
	}
}

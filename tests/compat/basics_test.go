package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

// basics are plain quotas, counters, boards, locks, the throttle and a team's commands.
var basics = feature{
	declared: sections{
		"receipts": `{ttl: 1h}`,
		"quotas": `
  declared: {limit: 1, window: 1h}
  hourly: {limit: 10, window: 1h}
  daily: {limit: 20, window: day, timezone: ZONE}
  monthly: {limit: 100, window: month, timezone: ZONE}`,
		"boards": `
  - {match: speedrun, order: asc, ties: shared, max_size: 3}
  - {match: day, period: day, timezone: ZONE, keep: 2}
  - {match: week, period: week, timezone: ZONE, keep: 2}
  - {match: month, period: month, timezone: ZONE, keep: 2}`,
		"commands": `
  TALLY:
    script: tally.lua
    keys: ["{<who>}:tally"]
    args: [{name: who, type: id}, {name: by, type: int}]`,
	},
	records: basicRecords,
	keepers: map[string]keeper{"periodic boards": keepPeriods, "held lock": keepLock},
	resent: []resend{
		{"TRYSPIN a", "1", "QUOTA.PEEK spins a => [1 5 3 ...]"},
		{"QUOTA.TAKE hourly a AND monthly COST 2", "[1 10 6 ...]", "QUOTA.PEEK monthly a => [1 100 96 ...]"},
		{"COUNTER.INCR a BY 3", "6", "COUNTER.GET a => 6"},
		{"BOARD.INCR week a 4", `"8"`, `BOARD.SCORE week a => "8"`},
		{"TALLY a 5", "[10 ...]", `GET {a}:tally => "10"`},
	},
	raced: []race{
		{"TRYSPIN hot 30 3600", "0", 30},
		{"TRYSPIN receipts 30 3600 ID <unique>", "0", 30},
		{"QUOTA.TAKE daily hot AND monthly COST 2", "[0 ...]", 10},
		{"COUNTER.INCR hot MAX 30", "nil", 30},
		{"CL.THROTTLE hot 29 1 3600", "[1 ...]", 30},
		{"LOCK.ACQUIRE hot <unique> 1h", "nil", 1},
	},
	holds: []hold{lock},
	probes: []string{
		"QUOTA.PEEK spins a", "QUOTA.PEEK spins a LIMIT 6 WINDOW 1h", "QUOTA.PEEK api-minute a AND api-month",
		"BOARD.ADD speedrun:1 a 2 b 1 c 1", "BOARD.TOP speedrun:1", "SET {a}:wallet 100", "WALLET.SPEND a 30", "WALLET.SPEND a 0",
		"LOCK.ACQUIRE job token 25h", "KEYS *", "SET {a}:spins 0", "RENAME a b", "SETNX k v",
	},
	tour: `
		TRYSPIN a => -NOAUTH ...
		AUTH reader wrong => -WRONGPASS ...
		AUTH reader secret => OK
		TRYSPIN a => -NOPERM ...
		AUTH admin secret => OK
		HELLO 4 => -NOPROTO ...
		NO.SUCH => -ERR unknown command ...
		TRYSPIN {a} => -ERR ...
		RENAME a b => -CROSSSLOT ...
		KEYS * => -POLICY dangerous: ...
		SET {a}:spins 0 => -POLICY managed_key: ...
		SETNX k v => 1
		LPUSH k v => -WRONGTYPE ...
		MULTI => OK
		TRYSPIN => -ERR wrong number of arguments ...
		EXEC => -EXECABORT ...
		SLOW a => 1
		SLOW a => -BUDGET ...
		TRYSPIN a => 1
		QUOTA.TAKE declared a => [1 ...]
		QUOTA.TAKE declared a => [0 ...]
		QUOTA.TAKE adhoc a LIMIT 1 WINDOW 1h => [1 ...]
		LOCK.RELEASE job token => 0
		EVAL return(1) 0 => 1
		SLOWLOG LEN => 1
		INCR lost-reply => -UNCERTAIN ...`,
}

var basicRecords = map[string]record{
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

func keepPeriods(t *testing.T, writer *testredis.Client) reading {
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

func keepLock(_ *testing.T, writer *testredis.Client) reading {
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

package compat

import "testing"

// boardIndexes are what a board keeps beside its scores: who reached one first, and each member's data.
var boardIndexes = feature{
	declared: sections{"boards": `
  - {match: first, ties: first, data: true}
  - {match: first-asc, order: asc, ties: first, max_size: 3}
  - {match: season, period: month, timezone: ZONE, grace: 10m, ties: first, data: true}`},
	// The members arrive in an order that is neither that of their names nor its reverse.
	records: map[string]record{
		"indexed board": {
			write: `
				BOARD.SUBMIT first b 10 DATA of-b => [1 0 "10" 1]
				BOARD.ADD first c 10 => 1
				BOARD.INCR first a 10 ID x => "10"
				BOARD.DATA first a of-a => 1`,
			read: `
				BOARD.TOP first => [[0 "b" "10" "of-b"] [1 "c" "10" nil] [2 "a" "10" "of-a"]]
				BOARD.SUBMIT first d 10 DATA of-d => [1 3 "10" 4]
				BOARD.SUBMIT first b 9 DATA worse => [0 0 "10" 4]
				BOARD.REMOVE first c => 1
				BOARD.AMONG first d b => [[0 "b" "10" "of-b"] [2 "d" "10" "of-d"]]
				BOARD.AROUND first d 1 => [[1 "a" "10" "of-a"] [2 "d" "10" "of-d"]]
				BOARD.CLEAR first => 1`,
		},
		"capped ascending indexed board": {
			write: `BOARD.ADD first-asc c 30 d 30 b 30 => 3`,
			read: `
				BOARD.SUBMIT first-asc a 30 => [0 nil nil 3]
				BOARD.SET first-asc e 10 => 1
				BOARD.TOP first-asc => [[0 "e" "10"] [1 "c" "30"] [2 "d" "30"]]`,
		},
		"indexed period": {
			write: `
				BOARD.SUBMIT season b 5 DATA of-b => [1 0 "5" 1]
				BOARD.ADD season c 5 a 5 => 2`,
			read: `
				BOARD.TOP season => [[0 "b" "5" "of-b"] [1 "c" "5" nil] [2 "a" "5" nil]]
				BOARD.PERIOD season AGO 1 => ["..." 0 0]`,
		},
	},
	resent: []resend{{"BOARD.INCR first a 4", `"8"`, `BOARD.TOP first => [[0 "a" "8" nil]]`}},
	probes: []string{"BOARD.SUBMIT season:1 b 1 DATA d", "BOARD.ADD season:1 c 1 a 1", "BOARD.TOP season:1"},
	checks: checks{"shared index": versions.sharedIndex},
}

// sharedIndex has the two versions add equal scores in turn.
func (v versions) sharedIndex(t *testing.T) {
	p := v.newPair(t, v.released, v.present)
	for i, member := range []string{"b", "d", "a", "c"} {
		p.dial(t, i).Expect("1", "BOARD.ADD", "first", member, "1")
	}
	for i := range p.sidecars {
		p.dial(t, i).Play(`BOARD.TOP first => [[0 "b" "1" nil] [1 "d" "1" nil] [2 "a" "1" nil] [3 "c" "1" nil]]`)
	}
}

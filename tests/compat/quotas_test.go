package compat

import (
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

// quotaKinds are the quotas that are not plain, with settling, overrides and grants.
var quotaKinds = feature{
	// The buckets refill too slowly to gain a unit during a test.
	declared: sections{"quotas": `
  sliding: {limit: 10, window: 1h, algorithm: sliding, plans: {pro: 30}}
  bucket: {limit: 10, window: 1000h, algorithm: bucket, plans: {pro: 30}}
  calls: {limit: 3, window: 1h, per: member, counts: calls}
  member-sliding: {limit: 10, window: 1h, per: member, algorithm: sliding}
  member-bucket: {limit: 10, window: 1000h, per: member, algorithm: bucket}
  member-zoned: {limit: 10, window: day, per: member, timezone: caller}
  shadow: {limit: 2, window: 1h, mode: shadow}
  zoned: {limit: 5, window: day, timezone: caller}
  adjustable: {limit: 10, window: 1h, adjustable: true}`},
	declaredWithTags: sections{"quotas": `
  group: {all: [sliding, bucket, calls, shadow], on_unavailable: deny}`},
	records: quotaRecords,
	resent: []resend{
		{"QUOTA.TAKE sliding a AND bucket COST 2", "[1 10 6 ...]", "QUOTA.PEEK bucket a => [1 10 6 ...]"},
		{"QUOTA.TAKE calls a MEMBER m", "[1 3 1 ...]", "QUOTA.PEEK calls a MEMBER m => [1 3 1 ...]"},
		{"QUOTA.GRANT adjustable a 4", "8", `QUOTA.INFO adjustable a => [["adjustable" 10 "default" 0 8 0]]`},
	},
	raced: []race{
		{"QUOTA.TAKE sliding hot PLAN pro", "[0 ...]", 30},
		{"QUOTA.TAKE bucket hot PLAN pro ID <unique>", "[0 ...]", 30},
		{"QUOTA.TAKE zoned hot TZ ZONE", "[0 ...]", 5},
		{"QUOTA.TAKE group joined MEMBER m", "[0 ...]", 3},
	},
	probes: []string{"QUOTA.PEEK api a PLAN pro MEMBER m DETAIL", "QUOTA.INFO api a MEMBER m", "QUOTA.GRANT spins a 2 ID g"},
	tour: `
		QUOTA.TAKE group a MEMBER m COST 3 PLAN unknown => [1 ...]
		QUOTA.TAKE group lost-reply MEMBER m => [0 ... 0 0 -1]`,
	checks:        checks{"later quota commands": versions.laterQuotaCommands},
	checksWithout: checks{"settled refunds": versions.settledRefunds},
}

var quotaRecords = map[string]record{
	"sliding quota": {
		write: `
			QUOTA.TAKE sliding f COST 4 ID x => [1 10 6 0 ...]
			QUOTA.TAKE sliding f COST 3 PLAN pro ID y => [1 30 23 0 ...]`,
		read: `
			QUOTA.TAKE sliding f COST 4 => [0 10 3 ...]
			QUOTA.TAKE sliding f COST 5 ID x => -ERR this ID was already used...
			QUOTA.REFUND sliding f x => 4
			QUOTA.SETTLE sliding f y 5 => 2
			QUOTA.INFO sliding f PLAN pro => [["sliding" 30 "plan" 5 0 ...]]
			QUOTA.RESET sliding f => 1`,
	},
	"bucket": {
		write: `
			QUOTA.TAKE bucket g COST 2 ID x => [1 10 8 0 ...]
			QUOTA.TAKE bucket g COST 4 ID y => [1 10 4 0 ...]`,
		read: `
			QUOTA.TAKE bucket g COST 5 => [0 10 4 ...]
			QUOTA.REFUND bucket g y => 4
			QUOTA.SETTLE bucket g x 3 => 1
			QUOTA.PEEK bucket g => [1 10 7 0 ...]
			QUOTA.RESET bucket g => 1`,
	},
	"members' quotas": {
		write: `
			QUOTA.TAKE calls h MEMBER m COST 9 ID x => [1 3 2 0 ...]
			QUOTA.TAKE member-sliding h MEMBER m COST 2 ID x => [1 10 8 0 ...]
			QUOTA.TAKE member-bucket h MEMBER m COST 3 ID x => [1 10 7 0 ...]
			QUOTA.TAKE member-zoned h MEMBER m COST 4 TZ ZONE ID x => [1 10 6 0 ...]`,
		read: `
			QUOTA.PEEK calls h MEMBER m => [1 3 2 0 ~1h]
			QUOTA.PEEK calls h MEMBER other => [1 3 3 0 0]
			QUOTA.PEEK member-sliding h MEMBER m => [1 10 8 0 ...]
			QUOTA.PEEK member-bucket h MEMBER m => [1 10 7 0 ...]
			QUOTA.PEEK member-zoned h MEMBER m TZ ZONE => [1 10 6 0 ...]
			QUOTA.REFUND calls h x MEMBER other => -ERR ...
			QUOTA.REFUND calls h x MEMBER m => 1
			QUOTA.REFUND member-sliding h x MEMBER m => 2
			QUOTA.REFUND member-zoned h x MEMBER m => 4`,
	},
	"caller's zone": {
		write: `QUOTA.TAKE zoned i COST 2 TZ ZONE ID x => [1 5 3 0 ...]`,
		read: `
			QUOTA.TAKE zoned i TZ Asia/Kolkata => [1 5 2 0 ...]
			QUOTA.REFUND zoned i x => 2
			QUOTA.PEEK zoned i => [1 5 4 0 ...]`,
	},
	"overrides and grants": {
		write: `
			QUOTA.OVERRIDE adjustable j 4 TTL 1h => OK
			QUOTA.GRANT adjustable j 5 ID x KEEP 1h => 5
			QUOTA.TAKE adjustable j COST 6 ID x => [1 4 3 0 ...]`,
		read: `
			QUOTA.INFO adjustable j => [["adjustable" 4 "override" 4 3 ~1h]]
			QUOTA.GRANT adjustable j 6 ID x => -ERR this ID was already used...
			QUOTA.REFUND adjustable j x => 6
			QUOTA.OVERRIDE adjustable j NONE => OK
			QUOTA.INFO adjustable j => [["adjustable" 10 "default" 0 5 ...]]`,
	},
	"group": {
		needsTags: true,
		// The shadow is charged for the first take only.
		write: `
			QUOTA.TAKE group k MEMBER m COST 2 ID x => [1 3 2 0 ...]
			QUOTA.TAKE group k MEMBER m COST 3 DETAIL ID y => [1 3 1 0 ... [["sliding" 1 10 5 0 ...] ["bucket" 1 10 5 0 ...] ["calls" 1 3 1 0 ...]]]`,
		read: `
			QUOTA.REFUND group k y MEMBER m => 3
			QUOTA.INFO group k MEMBER m => [["sliding" 10 "default" 2 0 ...] ["bucket" 10 "default" 2 0 ...] ["calls" 3 "default" 1 0 ~1h] ["shadow" 2 "default" 2 0 ~1h]]
			QUOTA.SETTLE group k x 4 MEMBER m => 2
			QUOTA.INFO shadow k => [["shadow" 2 "default" 4 0 ~1h]]`,
	},
	"settled takes": {
		write: `
			QUOTA.TAKE hourly l COST 4 ID x => [1 10 6 0 ...]
			QUOTA.SETTLE hourly l x 7 => 3
			QUOTA.TAKE sliding l COST 4 ID x => [1 10 6 0 ...]
			QUOTA.SETTLE sliding l x 1 => -3`,
		read: `
			QUOTA.SETTLE hourly l x 7 => 3
			QUOTA.SETTLE hourly l x 8 => -ERR ...
			QUOTA.REFUND hourly l x => 7
			QUOTA.SETTLE hourly l x 7 => nil
			QUOTA.SETTLE sliding l x 1 => -3
			QUOTA.PEEK sliding l => [1 10 9 0 ...]
			QUOTA.REFUND sliding l x => 1`,
	},
}

// guards let a team's command charge a quota or need a lock.
var guards = feature{
	declaredWithTags: sections{"commands": `
  PAID:
    script: tally.lua
    keys: ["{<who>}:paid"]
    args: [{name: who, type: id}, {name: by, type: int}]
    takes: {quota: hourly, subject: who, cost: by}
  FENCED:
    script: tally.lua
    keys: ["{<job>}:fenced"]
    args: [{name: job, type: id}, {name: by, type: int}, {name: token, type: string}]
    holds: {lock: job, token: token}`},
	records: map[string]record{
		"guarded commands": {
			needsTags: true,
			write: `
				PAID n 6 ID x => [1 [6 "text" ...]]
				LOCK.ACQUIRE n mine 1h => <fence>
				FENCED n 2 mine ID x => [2 "text" ...]`,
			read: `
				PAID n 5 => [0 ~1h]
				PAID n 4 => [1 [10 ...]]
				FENCED n 1 mine => [3 ...]`,
		},
	},
	resent: []resend{{"PAID paid 2", "[1 [4 ...]]", "QUOTA.PEEK hourly paid => [1 10 6 ...]"}},
	probes: []string{"GAME.SPIN a 10"},
	tour: `
		FENCED job 1 token => -NOTHELD ...`,
}

// settledRefunds has the release refund takes that it does not know were settled.
func (v versions) settledRefunds(t *testing.T) {
	p := v.newPair(t, v.released, v.present)
	released, present := p.dial(t, 0), p.dial(t, 1)
	for subject, tc := range map[string]struct{ cost, difference string }{"more": {"7", "3"}, "less": {"1", "-3"}, "none": {"0", "-4"}} {
		take := "QUOTA.TAKE hourly " + subject + " AND monthly"
		released.Play(take + " => [1 ...]")
		released.Play(take + " COST 4 ID r => [1 10 5 ...]")
		present.Expect(tc.difference, "QUOTA.SETTLE", "hourly", subject, "r", tc.cost, "AND", "monthly")
		released.Play(take + " COST 4 ID r => [1 10 5 ...]")
		released.Expect(tc.cost, "QUOTA.REFUND", "hourly", subject, "r")
		present.Expect("0", "QUOTA.REFUND", "hourly", subject, "r")
		present.Expect(`["1" "1"]`, "MGET", "{"+subject+"}:quota:hourly", "{"+subject+"}:quota:monthly")
	}

	// The release has an older config, and so must not give the window units that came from the bonus.
	adjustable := configFile(t, patient+"quotas: {hourly: {limit: 10, window: 1h, adjustable: true}}")
	testredis.Dial(t, serve(t, v.present, p.redis.URL(), adjustable).Addr()).Play(`
		QUOTA.GRANT hourly bonus 5 ID g => 5
		QUOTA.TAKE hourly bonus COST 8 => [1 10 7 ...]
		QUOTA.TAKE hourly bonus COST 4 ID r => [1 10 3 ...]`)
	released.Play(`
		QUOTA.REFUND hourly bonus r => 0
		GET {bonus}:quota:hourly => "10"`)
}

// laterQuotaCommands has the release meet what KEEP, QUOTA.CHARGE and a zone's copy leave, none of which it knows.
func (v versions) laterQuotaCommands(t *testing.T) {
	p := v.newPair(t, v.released, v.present)
	released, present := p.dial(t, 0), p.dial(t, 1)
	present.Play(`
		QUOTA.TAKE sliding a COST 2 ID kept KEEP 6h => [1 10 8 ...]
		QUOTA.CHARGE sliding a 3 ID charged => 3
		QUOTA.TAKE member-zoned a MEMBER m COST 4 ID r => [1 10 6 ...]`)
	released.Play(`
		QUOTA.TAKE sliding a COST 2 ID kept => [1 10 8 ...]
		QUOTA.TAKE sliding a ID charged => -ERR this ID was already used...
		QUOTA.SETTLE sliding a kept 1 => -1
		QUOTA.REFUND sliding a charged => 3
		QUOTA.REFUND member-zoned a r MEMBER m => 4`)
	present.Play(`
		QUOTA.PEEK sliding a => [1 10 9 ...]
		QUOTA.TAKE member-zoned a MEMBER m => [1 10 9 ...]`)
	released.Play("QUOTA.PEEK member-zoned a MEMBER m => [1 10 9 ...]")
}

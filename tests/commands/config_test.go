package commands_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestRefusedAtLoad(t *testing.T) {
	t.Parallel()
	refused := func(yaml, lua string, wants ...string) {
		t.Helper()
		cfg, err := loadConfig(t, yaml, lua)
		testredis.Must(t, err)
		_, err = commands.Compile(cfg)
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s %s: got %v, want an error with %q", yaml, lua, err, want)
			}
		}
	}
	for layout, cause := range map[string]string{
		`lock: "lock"`:                    "must hold <id> once",
		`lock: "<id>:<id>"`:               "must hold <id> once",
		`lock: "{<id>}"`:                  "needs some literal text",
		`lock: "{lock}:<id>"`:             "braces only as {<id>}",
		`lock: "{lock:<id>}"`:             "braces only as {<id>}",
		`lock: "lock#<id>"`:               "must not hold #",
		`lock: "lock:<name>:<id>"`:        "may hold only <id>",
		`quota: "quota:<id>"`:             "must also hold <name>",
		`quota: "q:<id>.<name>"`:          "two quotas the same key",
		`quota: "{<id>}:<name>"`:          "could produce the same key",
		`lock: "{<id>}:board"`:            "could produce the same key",
		`lock: "l:<id>", board: "<id>:b"`: "could produce the same key",
	} {
		refused("keys: {layout: {"+layout+"}}", "", "keys.layout.", cause)
	}
	const id = `args: [{name: p, type: id}], `
	for _, c := range []struct{ name, fields, lua, cause string }{
		{"MINE", id + `keys: ["{<p>}:a", "{x}:<p>"]`, "", "do not share one hash tag"},
		{"MINE", id + `keys: ["a:<p>", "b:<p>"]`, "", "do not share one hash tag"},
		{"MINE", id + `keys: ["{<q>}:a"]`, "", "uses <q>, which is not an arg of type id"},
		{"MINE", id + `keys: ["{<p>}#a"]`, "", "must not hold #"},
		{"MINE", id + `keys: []`, "", "at least one template"},
		{"MINE", `keys: [k]`, "local a\nreturn = 1", "line:2"},
		{"MINE", `keys: [k]`, "end return (function()", "syntax error"},
		{"MINE", `keys: [k]`, "#!lua\nlocal a\nreturn = 1", "line:3"},
		{"MINE", `keys: [k]`, "#!lua flags=no-writes,fast\nreturn 1", `the flag "fast"`},
		{"MINE", `keys: [k]`, "#!lua name=library\nreturn 1", `the option "name=library"`},
		{"MINE", `keys: [k]`, "#!/usr/bin/lua\nreturn 1", "must be #!lua"},
		{"MINE", id + `keys: ["{<p>}:a"], takes: {quota: spins, subject: p}`, "#!lua flags=no-writes\nreturn 1", "no-writes cannot go with takes"},
		{"MINE", `keys: [k]`, "goto done\n::done::", "no goto"},
		{"MINE", `keys: [k], args: [{name: n, type: float}]`, "", "must have the type"},
		{"MINE", `keys: [k], args: [{name: n, type: int, min: 2, max: 1}]`, "", "min above its max"},
		{"MINE", `keys: [k], args: [{name: n, type: duration, max: 5}]`, "", "needs a unit"},
		{"MINE", `keys: [k], args: [{name: n, type: id}, {name: n, type: int}]`, "", "declared twice"},
		{"MINE", id + `keys: ["{x}:a"], takes: {quota: spins, subject: p}`, "", "would not share a slot"},
		{"MINE", id + `keys: ["{<p>}:a"], takes: {quota: api, subject: p}`, "", "not a declared quota"},
		{"MINE", id + `keys: ["{<p>}:a"], takes: {quota: spins, subject: p, cost: p}`, "", "must name an arg of type int"},
		{"MINE", id + `keys: ["{<p>}:a"], takes: {quota: spins, subject: p, by: {ip: q}}`, "", `takes.by.ip "q" must name an arg`},
		{"MINE", id + `keys: ["{<p>}:a"], takes: {quota: spins, subject: p, member: p, by: {member: p}}`, "", "gives the member twice"},
		{"MINE", id + `keys: ["{<p>}:a"], takes: {}`, "", "needs both quota and subject"},
		{"MINE", id + `keys: ["{<p>}:a"], holds: {lock: p, token: t}`, "", "must name an arg of type string"},
		{"MINE", `args: [{name: p, type: id}, {name: t, type: string}], keys: [k], holds: {lock: p, token: t}`, "", "would not share a slot"},
		{"get", `keys: [k]`, "", "already a command"},
		{"Board.Add", `keys: [k]`, "", "already a command"},
		{"GATE.REPORT", `keys: [k]`, "", "already a command"},
		{"MY COMMAND", `keys: [k]`, "", "a name has"},
	} {
		refused("commands: {"+c.name+": {script: mine.lua, "+c.fields+"}}", c.lua, c.name, "mine.lua", c.cause)
	}
	refused("quotas: {q: {limit: 1, window: 1s, per: ip}}\ncommands: {MINE: {script: mine.lua, "+id+`keys: ["{<p>}:a"], takes: {quota: q, subject: p}}}`, "", "needs by: {ip: ARG}")
	refused("commands: {MINE: {script: absent.lua, keys: [k]}}", "", "absent.lua", "no such file")
}

func TestAdoptedKeys(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		play(t, startGate(t, url, `
quotas: {a: {limit: 5, window: 1h}, b: {limit: 5, window: 1h}}
keys: {layout: {spins: "spins:<id>", quota: "q:<name>:<id>", counter: "n:{<id>}:v", board: "board:<id>", lock: "lock:<id>"}}`).Dial(t).Do, `
			SET spins:$ 4 EX 3600 => OK
			TRYSPIN $ ID r => 1
			TRYSPIN $ => 0
			EXISTS {spins:$}#id:r {spins:$}#window => 2
			QUOTA.REFUND spins $ r => 1
			GET spins:$ => "4"
			PTTL spins:$ => ~1h
			QUOTA.TAKE a $ AND b => -CROSSSLOT ...'q:a:$' and 'q:b:$'...
			QUOTA.TAKE a $ ID r => [1 5 4 0 ~1h]
			QUOTA.REFUND a $ r => 1
			COUNTER.INCR $ ID r => 1
			EXISTS n:{$}:v n:{$}:v#id:r => 2
			ZADD board:$ 1 old => 1
			BOARD.INCR $ old 1 ID r => "2"
			SET lock:$ old NX PX 3600000 => OK
			LOCK.ACQUIRE $ new 1h => nil
			DEL lock:$ => 1
			LOCK.ACQUIRE $ new 1h => <fence>
			SET lock:$ old NX PX 30000 => nil
			GET {lock:$}#fence => "<fence> ..."`)
	})
}

func TestALoweredCapTrimsABoundedAmount(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		before := startGate(t, url, "").Dial(t)
		for page := range 3 {
			args := words("BOARD.ADD big")
			for i := range 1000 {
				args = append(args, "m"+strconv.Itoa(page*1000+i), strconv.Itoa(page*1000+i))
			}
			before.Expect("1000", args...)
		}
		play(t, startGate(t, url, `boards: [{match: big, max_size: 2}]`).Dial(t).Do, `
			BOARD.ADD big best 5000 => 1
			BOARD.SIZE big => 2000
			BOARD.INCR big best 1 => "5001"
			BOARD.SIZE big => 999
			BOARD.SET big worst 0 => 0
			BOARD.TOP big => [[0 "best" "5001"] [1 "m2999" "2999"]]`)
	})
}

func TestReceiptsAreForgotten(t *testing.T) {
	t.Parallel()
	c := startGate(t, stores["embedded"](t), "receipts: {ttl: 20ms}").Dial(t)
	testredis.Eventually(t, "the id to count again", func() bool { return c.Int(words("COUNTER.INCR n ID r")...) == 2 })
}

// Sidecars of different releases share one Redis, so none of this may change within format 1.
func TestStoredFormat(t *testing.T) {
	t.Parallel()
	c := startDeclared(t, stores["server"](t)).Dial(t)
	play(t, c.Do, `
		QUOTA.TAKE large $ COST 2 AND small ID r => [1 2 0 0 ~1h]
		GET {$}:quota:large => "2"
		GET {$}:quota:large#id:r => "`+fingerprint("2&small")+` taken 2 large ... 10 0 ~5h small ... 2 0 ~1h"
		PTTL {$}:quota:large#id:r => ~10m
		STRLEN {$}:quota:small#window => 16
		PTTL {$}:quota:small#window => ~1h
		QUOTA.REFUND large $ r => 2
		GET {$}:quota:large#id:r => "`+fingerprint("2&small")+` refunded"
		PTTL {$}:quota:large#id:r => ~10m
		TRYSPIN $ ID r => 1
		GET {$}:spins#id:r => "`+fingerprint("1=5/1d")+` taken 1 spins ... 5 0 ~24h"
		COUNTER.INCR $ BY 7 ID r => 7
		GET {$}:counter#id:r => "`+fingerprint(bulks("7", "-9223372036854775808", "9223372036854775800", ""))+` 0"
		COUNTER.RESET $ ID s => 7
		GET {$}:counter#id:s => "`+fingerprint("reset")+` 7"
		BOARD.INCR $ m 1.5 ID r => "1.5"
		GET {$}:board#id:r => "`+fingerprint(bulks("m", "1.5"))+` 1.5"
		TEAM.SHAPE fixed status ID r => DONE
		GET {fixed}:counter#id:r => "`+fingerprint("TEAM.SHAPE"+bulks("fixed", "status"))+` t1:s2:oks4:DONE"
		LOCK.ACQUIRE $ abc 1h => <fence>
		GET {$}:lock#fence => "<fence> a9993e364706816aba3e25717850c26c9cd0d89d -"
		PTTL {$}:lock#fence => ~61m
		LOCK.RELEASE $ abc => 1
		GET {$}:lock#fence => "<fence> - -"
		PTTL {$}:lock#fence => ~1m`)
	if keys := allKeys(c, "*"); len(keys) != 15 {
		t.Errorf("the format has other keys than those pinned here: %q", keys)
	}
}

func fingerprint(meaning string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(meaning)))[:16]
}

func bulks(texts ...string) string {
	_, rest, _ := strings.Cut(testredis.Encode(texts...), "\n")
	return rest
}

func TestTheReferenceAndTheTableCoverEveryCommand(t *testing.T) {
	t.Parallel()
	cfg, err := loadConfig(t, "", "")
	testredis.Must(t, err)
	table, err := commands.Compile(cfg)
	testredis.Must(t, err)
	var syntaxes, documented []string
	transcripts := "\n" + strings.Join(slices.Collect(maps.Values(cases(t))), "\n")
	for _, command := range table.Commands() {
		syntaxes = append(syntaxes, command.Syntax())
		if !strings.Contains(transcripts, "\n"+command.Name+" ") {
			t.Errorf("testdata has no test of %s", command.Name)
		}
	}
	for _, page := range words("quotas counters boards locks once") {
		for _, heading := range regexp.MustCompile("(?m)^### `(.*)`$").FindAllStringSubmatch(readFile(t, "../../docs/"+page+".md"), -1) {
			documented = append(documented, heading[1])
		}
	}
	if !slices.Equal(documented, syntaxes) {
		t.Errorf("the pages have the headings\n%s\nwant\n%s", strings.Join(documented, "\n"), strings.Join(syntaxes, "\n"))
	}
}

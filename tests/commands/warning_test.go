package commands_test

import (
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestWarningsOfAConfig(t *testing.T) {
	t.Parallel()
	const command = `commands: {MINE: {script: mine.lua, args: [{name: p, type: id}], keys: [%]}}`
	for yaml, want := range map[string]string{
		`boards: [{match: "w*"}, {match: "weekly:[ab]?", order: asc}]`:  `boards[1] ("weekly:[ab]?") never applies`,
		`boards: [{match: "a?"}, {match: "a?"}]`:                        "boards[1]",
		`boards: [{match: "*a*"}, {match: "[ab]"}, {match: "x*"}]`:      "",
		`boards: [{match: "weekly:*"}, {match: "w*"}]`:                  "",
		`semaphores: [{match: "*", max: 1}, {match: "jobs:*", max: 2}]`: "semaphores[1]",
		strings.Replace(command, "%", `"{<p>}:lock"`, 1):                "use the guard takes or holds",
		strings.Replace(command, "%", `"{<p>}:wallet"`, 1):              "",
	} {
		cfg, err := loadConfig(t, yaml, "")
		testredis.Must(t, err)
		table, err := commands.Compile(cfg)
		testredis.Must(t, err)
		if got := strings.Join(table.Warnings(), "\n"); !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%s: got %q, want %q", yaml, got, want)
		}
	}
}

func TestWarningsOfABoardsUse(t *testing.T) {
	t.Parallel()
	gate := startDeclared(t, stores["server"](t))
	for rule, transcript := range map[string]string{
		"member_named_id": "BOARD.ADD $ asha 100 ID 7731 => 2",
		"board_hidden":    "ZADD {$:season}:board 1 old => 1\nBOARD.RANK $:season old => nil",
		"board_unindexed": "ZADD {first:$}:board 1 old => 1\nBOARD.ADD first:$ new 2 => 1",
	} {
		c := gate.Dial(t)
		play(t, c.Do, "BOARD.ADD $:season ID 1 => 1\nBOARD.ADD first:$ a 1 => 1")
		if strings.Contains(c.Do("GATE.REPORT").String(), rule) {
			t.Errorf("%s was reported without cause", rule)
		}
		play(t, c.Do, transcript)
		c.Expect("[..."+rule+"...]", "GATE.REPORT")
	}
}

func TestAdviceWorksWhenItIsTyped(t *testing.T) {
	t.Parallel()
	gate := testgate.Start(t, testgate.Options{YAML: `
policy: {inline_limit: deny}
boards: [{match: "s", period: month}]
quotas:
  credits: {algorithm: balance}
  login: {limit: 1, window: 1h, per: ip, block: 1h, adjustable: true}
  both: {all: [paced, login]}
  paced: {limit: 1, window: 1h, algorithm: bucket}`})
	gate.Dial(t).Play(`
		DEL {a}:counter#id:r => -POLICY ...; atomgate removes it when it is no longer needed
		EXPIRE {a}:board 60 => -POLICY ...; a board lasts until BOARD.CLEAR a, unless the config gives it a period
		DEL {s}:board#period:2026-12 => -POLICY ... or BOARD.CLEAR s@2026-12
		DEL {a}:board#period:2026-12 => -POLICY ... no longer needed
		DEL {s}:board => -POLICY ...; no command reaches it while the board has a period...
		DEL {a}:lock => -POLICY ... use LOCK.BREAK a fence...
		DEL {a}:lock#sem => -POLICY ... use SEM.BREAK a fence...
		DEL {a}:lock#sem#queue => -POLICY ... no longer needed
		PEXPIRE {a}:lock#once 1 => -POLICY ...; use ONCE.EXTEND a token ttl
		DEL {a}:lock#once#record => -POLICY ... use ONCE.BREAK a fence... use ONCE.RESET a or ...
		QUOTA.GRANT credits a 5 ID r => 5
		DEL {a}:quota:credits#balance => -POLICY ...; use QUOTA.GRANT credits a units ID request-id, ...
		QUOTA.GRANT credits a -5 ID request-id => 0
		QUOTA.GRANT both a 5 ID r => -ERR ... such as 'login'
		QUOTA.TAKE paced a => [1 ...]
		DEL {a}:quota:paced#bucket => -POLICY ...; use QUOTA.RESET paced a
		QUOTA.RESET paced a => 1
		QUOTA.TAKE login a BY ip v => [1 ...]
		QUOTA.TAKE login a BY ip v => [0 ...]
		QUOTA.OVERRIDE login a 1 BY ip v => OK
		DEL {a}:quota:login#by:ip:v#block => -POLICY ...; use QUOTA.RESET login a BY ip value
		QUOTA.RESET login a BY ip v => 1
		DEL {a}:quota:login#by:ip:v#override => -POLICY ...; use QUOTA.OVERRIDE login a limit BY ip value, with NONE ...
		QUOTA.OVERRIDE login a NONE BY ip v => OK
		EXISTS {a}:quota:credits#balance {a}:quota:paced#bucket {a}:quota:login#by:ip:v#block {a}:quota:login#by:ip:v#override => 0
		SEM.ACQUIRE a t 1s MAX 5 => -POLICY inline_limit: ...declare it under semaphores...
		MULTI => OK
		BOARD.ADD a m 1 => QUEUED
		BOARD.ADD b m 1 => -CROSSSLOT ...so send their commands apart, as in a pipeline
		DISCARD => OK
		MULTI => OK
		SET last m => QUEUED
		BOARD.ADD a m 1 => -CROSSSLOT ...as in '{a}:last'
		DISCARD => OK
		MULTI => OK
		SET {a}:last m => QUEUED
		BOARD.ADD a m 1 => QUEUED
		EXEC => [OK 1]`)
}

func TestAPeriodBecomesFinal(t *testing.T) {
	t.Parallel()
	redis := &stoppedClock{Miniredis: miniredis.RunT(t)}
	redis.moveTo(t, "2031-01-31T23:00:00Z")
	do := redis.gate(t, "receipts: {ttl: 2h}\nboards: [{match: s, period: month, grace: 10m, ties: first, data: true}]")
	play(t, do, `
		BOARD.PERIOD s => ["2031-01" 3600000 4200000]
		BOARD.INCR s a 5 ID r => "5"`)
	redis.moveTo(t, "2031-02-01T00:09:59.999Z")
	play(t, do, `
		BOARD.PERIOD s AGO 1 => ["2031-01" 0 1]
		BOARD.SUBMIT s@2031-01 b 5 DATA late => [1 1 "5" 2]`)
	redis.moveTo(t, "2031-02-01T00:10:00Z")
	const final = " => -ERR this period has ended and its grace has passed...\n"
	play(t, do, "BOARD.ADD s@2031-01 c 9"+final+"BOARD.SET s@2031-01 a 9"+final+"BOARD.SUBMIT s@2031-01 c 9"+final+"BOARD.INCR s@2031-01 a 9"+final+`
		BOARD.PERIOD s@2031-01 => ["2031-01" 0 0]
		BOARD.INCR s a 5 ID r => "5"
		BOARD.REMOVE s@2031-01 a => 1
		BOARD.TOP s@2031-01 => [[0 "b" "5" "late"]]`)
	redis.moveTo(t, "2031-03-01T00:00:00Z")
	if keys := redis.Keys(); len(keys) > 0 {
		t.Errorf("%q are left", keys)
	}
}

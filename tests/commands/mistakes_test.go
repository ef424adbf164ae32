package commands_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestAWindowThatCouldMeanMonthsIsRefused(t *testing.T) {
	testgate.Start(t, testgate.Options{}).Dial(t).Expect("-ERR ...minutes or months...", "QUOTA.TAKE", "api", "u", "LIMIT", "5", "WINDOW", "1M")
}

func TestACustomKeyCannotNameAReceipt(t *testing.T) {
	client := testgate.Start(t, testgate.Options{
		YAML:  "commands: {BUMP: {script: b.lua, args: [{name: t, type: id}, {name: p, type: id}], keys: ['{<t>}:b:<p>']}}",
		Files: map[string]string{"b.lua": "return redis.call('INCR', KEYS[1])"},
	}).Dial(t)
	client.Expect("1", "BUMP", "t#1", "p", "ID", "r")
	client.Expect("-ERR ...companion keys...", "BUMP", "t#1", "p#id:r")
}

func TestATransactionCarriesEachScriptOnceUnlessItFlushesThem(t *testing.T) {
	server := testredis.Server(t)
	client := testgate.Start(t, testgate.Options{Upstream: server.URL(), YAML: "upstream: {timeout: 30s}", Audit: true}).Dial(t)
	client.Expect("OK", "MULTI")
	for n := range 6 {
		if n == 3 {
			client.Expect("QUEUED", "SCRIPT", "FLUSH")
		}
		client.Expect("QUEUED", "COUNTER.INCR", "c", "BY", strconv.Itoa(n))
	}
	client.Expect("[0 1 3 OK 6 10 15]", "EXEC")
	// EVAL is not what is counted, since the sidecar also asks about its rights by one.
	stats := testredis.Dial(t, server.Addr()).Do("INFO", "commandstats").Text
	if !strings.Contains(stats, "cmdstat_evalsha:calls=4,") {
		t.Errorf("not exactly four of the six calls went without the body:\n%s", stats)
	}
}

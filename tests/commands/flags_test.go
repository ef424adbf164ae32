package commands_test

import (
	"strings"
	"testing"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func startFlagged(t *testing.T, url string) *testredis.Client {
	const increments = "return redis.call('INCR', KEYS[1])"
	files := map[string]string{
		"PEEK":  "#!lua flags=no-writes,allow-stale\r\nreturn redis.call('GET', KEYS[1])",
		"CHEAT": "#!lua flags=no-writes\n" + increments,
		"BUMP":  "\ufeff#!lua\n" + increments,
		"FORCE": "#!lua flags=allow-oom\n" + increments,
	}
	yaml := patient + "commands:\n"
	for name := range files {
		yaml += "  " + name + ": {script: " + name + ", keys: [n]}\n"
	}
	return testgate.Start(t, testgate.Options{Upstream: url, YAML: yaml, Files: files}).Dial(t)
}

func TestAScriptsFlagsAreInForce(t *testing.T) {
	t.Parallel()
	const tooOld = "-ERR this command's script starts with #!lua, and its flags need Redis 7..."
	startFlagged(t, config.Embedded).Expect(tooOld, "PEEK")

	server := testredis.Server(t)
	c := startFlagged(t, server.URL())
	if strings.HasPrefix(c.Do("HELLO").Field("version").Text, "6.") {
		c.Play("BUMP => " + tooOld + "\nBUMP => " + tooOld)
		return
	}
	c.Play(`
		BUMP ID r => 1
		BUMP ID r => 1
		PEEK ID r => "1"
		CHEAT => -ERR Write commands are not allowed from read-only scripts...
		COMMAND INFO PEEK => [["peek" ...readonly...
		MULTI => OK
		PEEK => QUEUED
		BUMP => QUEUED
		EXEC => ["1" 2]`)
	testredis.Dial(t, server.Addr()).Expect("OK", "CONFIG", "SET", "maxmemory", "1")
	c.Play(`
		BUMP => -OOM ...
		FORCE => 3
		PEEK => "3"`)
}

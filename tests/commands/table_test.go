package commands_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

// cases returns the transcripts of testdata/*.txt by name. Each starts with a line "== name".
func cases(t *testing.T) map[string]string {
	paths, err := filepath.Glob("testdata/*.txt")
	testredis.Must(t, err)
	all := map[string]string{}
	for _, path := range paths {
		for _, section := range strings.Split("\n"+readFile(t, path), "\n== ")[1:] {
			name, lines, _ := strings.Cut(section, "\n")
			all[strings.TrimSuffix(filepath.Base(path), ".txt")+"/"+name] = lines
		}
	}
	return all
}

// inMulti runs each command as a transaction of its own.
func inMulti(c *testredis.Client) func(...string) testredis.Reply {
	return func(args ...string) testredis.Reply {
		c.Expect("OK", "MULTI")
		if queued := c.Do(args...); queued.Err() != nil {
			c.Expect("-EXECABORT ...", "EXEC")
			return queued
		}
		return c.Expect("[...]", "EXEC").Elems[0]
	}
}

// lasting matches the keys that a caller asked to keep: counters, wallets, boards without periods, overrides and grants.
var lasting = regexp.MustCompile(`(\}:(counter|wallet|board(#index|#places|#data)?)|#override|#bonus|#balance)$`)

func TestTable(t *testing.T) {
	t.Parallel()
	for store, start := range stores {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			gate := startDeclared(t, start(t))
			for _, mode := range []string{"resp2", "resp3", "multi"} {
				for name, lines := range cases(t) {
					t.Run(mode+"/"+name, func(t *testing.T) {
						c := gate.Dial(t)
						do := c.Do
						switch mode {
						case "resp3":
							c.Expect("{...}", "HELLO", "3")
						case "multi":
							do = inMulti(c)
						}
						play(t, func(args ...string) testredis.Reply {
							reply := do(args...)
							if reply.IsNil() && (reply.Raw == "_\r\n") != (mode == "resp3") {
								t.Errorf("%q: nil is spelled %q", args, reply.Raw)
							}
							return reply
						}, lines)
					})
				}
			}
			c := gate.Dial(t)
			for _, key := range allKeys(c, "*") {
				if !lasting.MatchString(key) && c.Int("PTTL", key) == -1 {
					t.Errorf("%q is left for ever", key)
				}
			}
		})
	}
}

func TestOddIDsStayApart(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		c := startGate(t, url, "").Dial(t)
		odd := []string{"jürgen", "玩家", "a b", "a:b", "a", "*", "a\x00b", "a\r\nb", "\xff", "a#fence", "ID", "<id>", strings.Repeat("x", 256)}
		for _, id := range odd {
			c.Expect("1", "TRYSPIN", id, "1", "1h", "ID", id)
			c.Expect("0", "TRYSPIN", id, "1", "1h")
			c.Expect("1", "QUOTA.REFUND", "spins", id, id)
			c.Expect("1", "COUNTER.INCR", id, "ID", "{"+id[1:min(len(id), 200)]+"}")
			c.Expect(`"1"`, "BOARD.INCR", id, id, "1", "ID", id)
			c.Expect("1", "BOARD.ADD", "all", id, "1")
			c.Int("LOCK.ACQUIRE", id, id, "1h")
			if got := c.Do("BOARD.TOP", id).Elems[0].Elems[1].Text; got != id {
				t.Errorf("member %q came back as %q", id, got)
			}
		}
		for _, id := range odd {
			c.Expect(`"1"`, "GET", "{"+id+"}:counter")
			c.Expect("1", "LOCK.RELEASE", id, id)
		}
		c.Expect(`-ERR player '{a\r\n\x00}' must not hold ...`, "TRYSPIN", "{a\r\n\x00}")
	})
}

func TestTransactionOfSeveralCommands(t *testing.T) {
	onRealStores(t, func(t *testing.T, url string) {
		play(t, startGate(t, url, "").Dial(t).Do, `
			MULTI => OK
			TRYSPIN $ => QUEUED
			COUNTER.INCR $ BY 7 ID r => QUEUED
			COUNTER.INCR $ BY 7 ID r => QUEUED
			BOARD.INCR $ m 1.5 => QUEUED
			BOARD.TOP $ => QUEUED
			LOCK.ACQUIRE $ t 1h => QUEUED
			EXEC => [1 7 7 "1.5" [[0 "m" "1.5"]] <fence>]
			MULTI => OK
			COUNTER.INCR $ => QUEUED
			LOCK.ACQUIRE $ t 1h WAIT 1s => -ERR LOCK.ACQUIRE cannot wait inside MULTI...
			LOCK.ACQUIRE $ t 1h REPLICAS 1 => -ERR LOCK.ACQUIRE cannot wait inside MULTI...
			EXEC => -EXECABORT ...
			COUNTER.GET $ => 7`)
	})
}

func TestOutOfMemory(t *testing.T) {
	t.Parallel()
	server := testredis.Server(t)
	c := startDeclared(t, server.URL()).Dial(t)
	play(t, c.Do, `
		COUNTER.INCR p => 1
		QUOTA.TAKE large p ID r => [1 10 9 0 ~5h]
		LOCK.ACQUIRE p t 1h => <fence>`)
	testredis.Dial(t, server.Addr()).Expect("OK", words("CONFIG SET maxmemory 1")...)
	play(t, c.Do, `
		TRYSPIN p => -OOM command not allowed when used memory > 'maxmemory'.
		QUOTA.TAKE large p AND small ID s => -OOM ...
		COUNTER.RESET p ID r => -OOM ...
		BOARD.INCR p m 1 ID r => -OOM ...
		QUOTA.PEEK large p => [1 10 9 0 ~5h]
		COUNTER.GET p => 1
		LOCK.EXTEND p t 5h => 1
		LOCK.RELEASE p t => 1
		LOCK.ACQUIRE p t 1h => -OOM ...`)
}

package access

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// The sweep has Redis judge the sidecar: the sidecar's upstream user may run anything, but only on the
// keys and channels of the sidecar's limited user. Redis's ACL LOG then records whatever got through.
const limitedUser = "policy: {cross_slot: off, dangerous: off, managed_key: off}\nusers:\n"

type sweep struct {
	direct, limited *testredis.Client
}

func newSweep(t *testing.T, keys string) sweep {
	server := testredis.Server(t)
	direct := testredis.Dial(t, server.Addr())
	const waitMarker = "~{atomgate-*}:lock#wait" // It is the sidecar's own key.
	direct.Expect("OK", "ACL", "SETUSER", "gate", "on", ">pw", "+@all", "~mine*", waitMarker, "resetchannels", "&mine*")
	g := testgate.Start(t, testgate.Options{
		Upstream: "redis://gate:pw@" + server.Addr(), Audit: true, YAML: patient + limitedUser + user("tenant", "keys: ['"+keys+"']"),
	})
	return sweep{direct, login(t, g, "tenant")}
}

// keyBreaches lists the keys that Redis had to refuse. The sidecar's own wake-up channels are not the user's doing.
func (s sweep) keyBreaches() []string {
	var all []string
	for _, entry := range s.direct.Do("ACL", "LOG", "128").Elems {
		if object := entry.Field("object").Text; entry.Field("reason").Text == "key" || strings.Contains(object, "theirs") {
			all = append(all, object)
		}
	}
	return all
}

// table maps each command and subcommand of the upstream to its arity.
func table(infos []testredis.Reply) map[string]int {
	all := map[string]int{}
	for _, info := range infos {
		arity, _ := info.Elems[1].Int()
		if all[strings.ToUpper(info.Elems[0].Text)] = int(arity); len(info.Elems) > 9 {
			maps.Copy(all, table(info.Elems[9].Elems))
		}
	}
	return all
}

// uses makes argument lists for a command: every placing of another's key among the user's own and small
// numbers, and then random ones with the keywords behind which keys hide.
func uses(name string, arity int, random *rand.Rand) [][]string {
	head := strings.Split(name, "|")
	least, most := max(arity, -arity), max(arity, -arity+3)
	var all [][]string
	for n := least - len(head); n <= most-len(head); n++ {
		for at := -1; at < n; at++ {
			for count := -1; count < min(n, 3); count++ {
				args := slices.Repeat([]string{"mine"}, n)
				if count >= 0 {
					args[count] = strconv.Itoa(max(1, min(2, n-count-1)))
				}
				if at >= 0 {
					args[at] = "theirs"
				}
				all = append(all, slices.Concat(head, args))
			}
		}
	}
	words := strings.Fields("mine mine mine mine theirs theirs 0 1 2 STORE STOREDIST STREAMS KEYS BY GET GROUP LCS USAGE ENCODING STREAM")
	for range 20 {
		args := slices.Clone(head)
		for n := least + random.IntN(most-least+1); len(args) < n; {
			args = append(args, words[random.IntN(len(words))])
		}
		all = append(all, args)
	}
	return all
}

func TestNoCommandReachesAnotherKey(t *testing.T) {
	t.Parallel()
	s := newSweep(t, "mine*")
	const hidden = "hidden-name"
	s.direct.Expect("OK", "MSET", "mine", "v", "theirs", "hidden-value", hidden, "v")
	s.direct.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
	s.direct.Expect(`"v"`, "GET", hidden)
	commands := table(s.direct.Do("COMMAND").Elems)
	random, sent, passed := rand.New(rand.NewPCG(4, 3)), 0, 0
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		// These change the connection. Channels have their own test.
		if strings.Contains(name, "SUBSCRIBE") || slices.Contains([]string{"QUIT", "RESET", "MULTI", "POST", "HOST:", "SELECT", "HELLO"}, name) {
			continue
		}
		// Inside MULTI nothing blocks, and Redis checks permissions all the same.
		all := uses(name, commands[name], random)
		var pipeline strings.Builder
		for _, args := range all {
			pipeline.WriteString(testredis.Encode("MULTI") + testredis.Encode(args...) + testredis.Encode("EXEC"))
		}
		s.limited.Write(pipeline.String())
		for _, args := range all {
			s.limited.ExpectNext("OK")
			queued, result := s.limited.Read(), s.limited.Read()
			if sent++; queued.Err() == nil {
				passed++
			}
			if strings.Contains(queued.Raw+result.Raw, "hidden-") {
				t.Errorf("%q showed %s", args, result)
			}
		}
		if breaches := s.keyBreaches(); breaches != nil {
			t.Errorf("%s got through to %q", name, breaches)
			s.direct.Expect("OK", "ACL", "LOG", "RESET")
		}
	}
	s.direct.Expect(`["hidden-value" "v"]`, "MGET", "theirs", hidden)
	if t.Logf("%d commands, %d uses, %d let through", len(commands), sent, passed); passed < sent/5 {
		t.Error("too few uses were let through for the sweep to mean anything")
	}
}

func TestSweepCatchesAUserWithoutLimits(t *testing.T) {
	t.Parallel()
	s := newSweep(t, "*")
	s.limited.Write(testredis.Encode("MULTI") + testredis.Encode("ZUNIONSTORE", "mine", "1", "theirs") + testredis.Encode("EXEC"))
	s.limited.ExpectNext("OK")
	s.limited.ExpectNext("QUEUED")
	s.limited.ExpectNext("-...")
	if s.keyBreaches() == nil {
		t.Error("Redis recorded no breach")
	}
}

// Redis takes the last STORE, and compares keywords only up to a NUL.
func TestKeysBehindKeywords(t *testing.T) {
	t.Parallel()
	g := testgate.Start(t, testgate.Options{
		Upstream: testredis.Server(t).URL(),
		YAML:     patient + limitedUser + user("tenant", "keys: ['mine*'], commands: ['@all', XREAD]"),
	})
	c := login(t, g, "tenant")
	expectAllowed(t, c, "SORT mine BY nosort GET # STORE mine2", "GEORADIUS mine 0 0 1 km STORE mine2", "XREAD COUNT 1 STREAMS mine 0", "ZUNION 2 mine mine2")
	expectAll(c, "-NOPERM ...",
		"SORT mine STORE mine2 STORE theirs", "SORT mine BY store STORE theirs", "SORT mine LIMIT 0 1 get their*",
		"SORT mine STORE\x00x theirs", "SORT mine GET\x00 their*", "SORT mine BY\x00 their*",
		"GEORADIUS mine 0 0 1 km STORE mine2 STOREDIST theirs", "GEORADIUS mine 0 0 1 km STORE\x00 theirs", "GEORADIUSBYMEMBER mine store 1 km STORE theirs",
		"XREAD STREAMS mine theirs 0 0", "XREAD STREAMS\x00 theirs 0", "XREADGROUP GROUP streams mine STREAMS theirs >",
		"ZUNIONSTORE mine 2 mine theirs", "ZINTERSTORE theirs 1 mine", "ZDIFF 2 mine theirs", "MEMORY USAGE theirs", "OBJECT ENCODING theirs",
		"XINFO STREAM theirs", "XGROUP CREATE theirs g 0 MKSTREAM", "COPY mine theirs DB 1", "GEOSEARCHSTORE theirs mine FROMLONLAT 0 0 BYRADIUS 1 km")
}

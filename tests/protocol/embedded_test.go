package protocol

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

var (
	oddKeys    = strings.Fields("string list hash set zset stream geo hll none")
	oddNumbers = strings.Fields(`0 1 2 -1 -2 3 100 9223372036854775807 -9223372036854775808 4294967296 -4294967296
		1e999999999 1e-999999999 1.5 nan inf -inf (1 0-1 9-`)
	oddWords = append(strings.Fields(`a b g - + * $ > [ ( [a [b-a] [^ \ ~ = km COUNT LIMIT MATCH WITHSCORES WITHVALUES BYSCORE BYLEX REV
		NX XX GT EX PX GET LEFT RIGHT BEFORE MIN MAX MAXLEN MINID RANK STORE WEIGHTS AGGREGATE FIELDS STREAMS GROUP CREATE IDLE
		FROMMEMBER FROMLONLAT BYRADIUS BYBOX AND NOT BIT DB REPLACE TYPE USAGE STREAM CONSUMERS`), "", "\xff")
)

var blocks = regexp.MustCompile(`^b[lrz]`)

const oddData = "FLUSHALL\nSET string 10\nRPUSH list a b a\nHSET hash a 1 b x\nSADD set a b\nZADD zset 1 a 2 b\n" +
	"XADD stream 1-1 a b\nXGROUP CREATE stream g 0\nXREADGROUP GROUP g a STREAMS stream >\nGEOADD geo 1 1 a\nPFADD hll a\n"

// oddForms reach the options that random words seldom would. N is any number, K any key and W any word.
var oddForms = []string{
	"SCAN N COUNT N", "SCAN 0 MATCH W", "HSCAN hash N COUNT N", "SSCAN set N COUNT N", "ZSCAN zset N COUNT N", "HSCAN hash 0 MATCH W",
	"ZRANGEBYSCORE zset -inf inf LIMIT N N", "ZRANGEBYLEX zset - + LIMIT N N", "ZRANGE zset -inf inf BYSCORE LIMIT N N", "ZRANGE zset N N REV",
	"ZUNIONSTORE K N K K WEIGHTS N N", "ZINTER N K K", "SINTERCARD N K K LIMIT N", "LMPOP N list LEFT COUNT N", "ZMPOP N zset MIN COUNT N",
	"LPOS list a RANK N COUNT N MAXLEN N", "XRANGE stream - + COUNT N", "XREAD COUNT N STREAMS K N", "XREADGROUP GROUP g a COUNT N STREAMS K N",
	"XADD stream MAXLEN N * a b", "XTRIM stream MAXLEN N", "XPENDING stream g - + N", "XAUTOCLAIM stream g b N 0 COUNT N", "XCLAIM stream g b N N",
	"GEORADIUS geo N N N km COUNT N", "GEOSEARCH geo FROMLONLAT N N BYRADIUS N km", "GEOADD geo N N a", "HINCRBYFLOAT hash a N", "ZADD zset N a",
	"HEXPIRE hash N FIELDS N a", "HTTL hash FIELDS N a", "HSETEX hash FIELDS N a b", "BITPOS string 1 N N", "BITOP AND K K K", "COPY K K DB N",
	"SET K a EX N", "RENAME K K", "RENAMENX K K", "SMOVE K K a", "LMOVE K K LEFT RIGHT", "COPY K K REPLACE", "PFMERGE K K", "SDIFFSTORE K K K",
}

func oddCommand(random *rand.Rand, form string) []string {
	args := strings.Fields(form)
	for i, arg := range args {
		if choices := map[string][]string{"K": oddKeys, "N": oddNumbers, "W": oddWords}[arg]; choices != nil {
			args[i] = choices[random.IntN(len(choices))]
		}
	}
	return args
}

func TestOddArgumentsCannotCrashOrHangTheEmbeddedStore(t *testing.T) {
	gate := testgate.Start(t, testgate.Options{Upstream: "embedded", YAML: patient, Audit: true})
	c, random := gate.Dial(t), rand.New(rand.NewPCG(3, 4))
	forms := slices.Repeat(oddForms, 10)
	for _, info := range c.Do("COMMAND").Elems {
		name := info.Elems[0].Text
		if strings.Contains(name, "subscribe") || slices.Contains(strings.Fields("quit post host: multi exec discard watch select command"), name) {
			continue
		}
		for _, shape := range []string{"", "K", "W", "K N", "K N", "K N", "K W", "K N N", "K N N", "K N W", "K W N", "K K N", "W K W", "K W W N", "N K W N"} {
			forms = append(forms, name+" "+shape)
		}
	}
	for _, form := range forms {
		// Inside MULTI, the commands that would block return at once.
		args := oddCommand(random, form)
		use := "MULTI\n" + testredis.Encode(args...) + "EXEC\n"
		if !blocks.MatchString(args[0]) {
			use = testredis.Encode(args...) + use
		}
		c.Write(oddData + use + "ECHO end\n")
		for reply := (testredis.Reply{}); reply.Text != "end"; {
			var err error
			if reply, err = c.Conn.Read(); err != nil {
				t.Fatalf("%q: %v", args, err)
			} else if class := reply.Class(); class == "UNCERTAIN" || class == "UNAVAILABLE" {
				t.Fatalf("%q broke a connection that clients share: %v", args, reply)
			}
		}
	}
	c.Play(`
		SET huge 1e999999999 => OK
		INCRBYFLOAT huge 1 => -ERR value is not a valid float
		INCRBYFLOAT small 1.5 => "1.5"
		HINCRBYFLOAT small a 1 => -WRONGTYPE ...
		HINCRBYFLOAT floats a 2.5 => "2.5"
		ZSCAN zset -4294967296 COUNT 9223372036854775807 => -ERR the embedded store failed on these arguments
		MULTI => OK
		SET aborted 1 => QUEUED
		ZPOPMIN zset 1 extra => QUEUED
		EXEC => -EXECABORT ...
		GET aborted => nil
		TRYSPIN p => 1`)
}

func TestTheEmbeddedStoreRunsOrdinaryCommands(t *testing.T) {
	t.Parallel()
	gate := onEmbedded(t, "")
	c, other := gate.Dial(t), gate.Dial(t)
	c.Play(`
		EVAL return(1) 0 => -ERR the embedded store does not run clients' scripts...
		SCRIPT LOAD return(1) => -ERR the embedded store does not run clients' scripts...
		ZADD {z}1 1 a => 1
		ZUNIONSTORE {z}2 1 {z}1 => 1
		ZUNIONSTORE {job}:lock 1 {job}1 => -POLICY managed_key...
		ZUNION 2 a b => -CROSSSLOT ...
		ZMPOP 1 {z}2 MIN => ["{z}2" [["a" "1"]]]
		SET brief v PX 20 => OK
		SUBSCRIBE news => ["subscribe" "news" 1]`)
	other.Expect("1", "PUBLISH", "news", "hi")
	c.ExpectNext(`["message" "news" "hi"]`)
	c.Play(`
		PING => ["pong" ""]
		UNSUBSCRIBE => ["unsubscribe" "news" 0]`)
	c.Send("BLPOP", "jobs", "0")
	other.Expect("1", "RPUSH", "jobs", "a")
	c.ExpectNext(`["jobs" "a"]`)
	testredis.Eventually(t, "the key expires", func() bool { return c.Do("GET", "brief").IsNil() })
}

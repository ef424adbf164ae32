package relay

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

// fillers are what a form's placeholders become. Sets hold only integers, which Redis keeps in order.
var fillers = map[string][]string{
	"$s": {"s1", "s2", ""}, "$l": {"l1", "l2"}, "$h": {"h1", "h\r\n"}, "$e": {"e1", "e2"}, "$z": {"z1", "z2"}, "$x": {"x1"}, "$g": {"g1"},
	"$k": {"s1", "l1", "h1", "e1", "z1", "x1", "玩家"},
	"$v": {"a", "b", "7", "", "\x00\xff", "+OK\r\n", strings.Repeat("long", 12)},
	"$b": {strings.Repeat("5k", 2500), strings.Repeat("70k", 23_000)},
	"$n": {"0", "1", "2", "3", "-1", "-2", "10", "x"},
	"$f": {"0", "1", "2.5", "-0.1", "1e3", "inf"},
}

// forms are commands whose replies depend only on the commands before them. & joins two that belong together.
var forms = strings.FieldsFunc(`
SET $s $v;SET $s $v NX;SET $s $v XX GET;SET big $b;GET big;GET $s;GETDEL $s;GETEX $s PERSIST;APPEND $s $v;INCR $s;INCRBY $s $n;INCRBYFLOAT $s $f
MSET $s $v $s $v;MSETNX $s $v $s $v;MGET $s $k $s;STRLEN $s;GETRANGE $s $n $n;SETRANGE $s $n $v;SETBIT $s $n 1;BITCOUNT $s;BITOP XOR $s $s $s
BITFIELD $s INCRBY u4 $n $n;LCS $s $s;DEL $k $k;UNLINK $k;EXISTS $k $k;TYPE $k;RENAME $k $k;COPY $k $k;EXPIRE $k 9999;PERSIST $k;TOUCH $k;MOVE $k 1;DBSIZE
OBJECT ENCODING $k;LPUSH $l $v $v;RPUSH $l $v;LPOP $l;RPOP $l $n;LRANGE $l $n $n;LSET $l $n $v;LINSERT $l BEFORE $v $v;LREM $l $n $v;LPOS $l $v
LMOVE $l $l LEFT RIGHT;LMPOP 2 $l $l LEFT;SORT $l ALPHA LIMIT $n $n;SORT $e STORE $l;RPUSH ready $v&BLPOP ready 0;RPUSH ready $v&BRPOPLPUSH ready done 0
HSET $h $v $v;HGET $h $v;HGETALL $h;HMGET $h $v $v;HDEL $h $v;HINCRBY $h $v $n;HINCRBYFLOAT $h $v $f;HSCAN $h 0
SADD $e 1 5;SADD $e 2 3 9;SREM $e $n;SMEMBERS $e;SMISMEMBER $e $n $n;SINTER $e $e;SUNIONSTORE $e $e $e;SINTERCARD 2 $e $e;SMOVE $e $e 2
ZADD $z $f $v $f $v;ZADD $z GT INCR $f $v;ZSCORE $z $v;ZMSCORE $z $v $v;ZRANGE $z $n $n WITHSCORES;ZRANGEBYSCORE $z $f $f;ZRANK $z $v;ZPOPMIN $z
ZUNIONSTORE $z 2 $z $z WEIGHTS $f $f;ZINTERSTORE $z $n $z $z;ZDIFF 2 $z $z WITHSCORES;ZRANGESTORE $z $z $n $n;ZMPOP 1 $z MAX
XADD $x $i $v $v;XRANGE $x - + COUNT $n;XREAD COUNT 2 STREAMS $x 0;XGROUP CREATE $x g 0;XREADGROUP GROUP g c STREAMS $x >;XPENDING $x g;XTRIM $x MAXLEN $n
GEOADD $g $f $f $v;GEOPOS $g $v;GEODIST $g $v $v;GEORADIUS $g 1 1 500 km WITHDIST ASC;PFADD p $v;PFCOUNT p;PUBLISH $v $v
EVAL return{KEYS[1],{ARGV[1],false},3.9} 1 $k $v;EVAL return(redis.call("incr",KEYS[1])) 1 $k;EVAL redis.setresp(3)return(redis.call("hgetall",KEYS[1])) 1 $h
EVAL return{err=ARGV[1]} 0 MOVED;EVAL return{map={a={double=1.5}}} 0;EVAL return( 0;EVAL return(1) $n $k;SCRIPT LOAD return(5);SCRIPT FLUSH
EVALSHA 0a8e4d0c6b3a1c55c7d9c5f1e3b2a4d6f8e0c1b3 0;PING;PING $v;ECHO $v;GET;SET $s;SET $s $v EX;MSET $s $v $s;NOSUCH $v;UNWATCH`,
	func(r rune) bool { return r == ';' || r == '\n' })

// generator makes the commands of one connection.
type generator struct {
	*rand.Rand
	lastID int
}

func (g *generator) fill(form string) (commands [][]string) {
	for part := range strings.SplitSeq(form, "&") {
		commands = append(commands, g.words(part))
	}
	return commands
}

func (g *generator) words(form string) []string {
	args := strings.Fields(form)
	for i, arg := range args {
		choices := fillers[arg]
		if arg == "$i" {
			g.lastID++
			choices = []string{fmt.Sprint(g.lastID, "-1")}
		} else if len(choices) > 0 && i == 1 && args[0] != "EVAL" && g.IntN(15) == 0 {
			choices = fillers["$k"]
		}
		if choices != nil {
			args[i] = choices[g.IntN(len(choices))]
		}
	}
	return args
}

func (g *generator) some(most int) (commands [][]string) {
	for range g.IntN(most + 1) {
		commands = append(commands, g.fill(forms[g.IntN(len(forms))])...)
	}
	return commands
}

// pipeline leaves the connection outside MULTI, but may leave keys watched for another connection to change.
func (g *generator) pipeline() [][]string {
	switch g.IntN(12) {
	case 0, 1:
		return g.fill("WATCH $k $s")
	case 2, 3, 4:
		return slices.Concat(g.fill("MULTI"), g.some(5), g.fill([]string{"EXEC", "EXEC", "EXEC", "DISCARD"}[g.IntN(4)]))
	case 5:
		return g.fill([]string{"SELECT 0", "SELECT 1", "EXEC", "DISCARD", "HELLO 2", "HELLO 3"}[g.IntN(6)])
	}
	return g.some(12)
}

// steady hides the connection's id in HELLO, and the words for an unknown command, which differ between versions.
func steady(args []string, reply testredis.Reply) string {
	switch {
	case args[0] == "HELLO":
		return string(reply.Kind) + reply.Field("proto").Raw
	case reply.Matches("-ERR unknown command..."):
		return "unknown command"
	}
	return reply.Raw
}

func TestRepliesAreThoseOfRedisByteForByte(t *testing.T) {
	t.Parallel()
	twin := testredis.Server(t)
	_, gate := start(t)
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
			var direct, relayed [2]*testredis.Client
			for i, version := range []string{"2", "3"} {
				direct[i], relayed[i] = testredis.Dial(t, twin.Addr()), gate.Dial(t)
				for _, c := range []*testredis.Client{direct[i], relayed[i]} {
					c.Do("HELLO", version)
					c.Expect("OK", "FLUSHALL")
				}
			}
			for step := range 700 {
				i, commands, frames := g.IntN(2), g.pipeline(), ""
				for _, args := range commands {
					frames += testredis.Encode(args...)
				}
				direct[i].Write(frames)
				relayed[i].Write(frames)
				for _, args := range commands {
					if want, got := steady(args, direct[i].Read()), steady(args, relayed[i].Read()); got != want {
						t.Fatalf("step %d, %.40q in %.40q:\n got %.500q\nwant %.500q", step, args, commands, got, want)
					}
				}
			}
		})
	}
}

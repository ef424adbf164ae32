package registry

import (
	"slices"
	"strings"

	"github.com/atomgate/atomgate/proxy/internal/policy"
)

var (
	counted  = Fanout{Scope: BySlot, Join: Sum}
	everyOne = Fanout{Scope: EveryMaster, Join: First}
	anyOne   = Fanout{Scope: EveryMaster, Join: AnySuccess}
	listed   = Fanout{Scope: EveryMaster, Join: Concat, Asks: true}
)

// known is what Redis's COMMAND table does not say of its commands.
var known = map[string]Facts{
	"GET":    {Rules: policy.Gets},
	"SET":    {Rules: policy.Sets, Flags: ShortWithoutGet},
	"SETEX":  {Rules: policy.Sets},
	"PSETEX": {Rules: policy.Sets},
	"SETNX":  {Rules: policy.Sets},

	"INCR":   {Rules: policy.Counts},
	"INCRBY": {Rules: policy.Counts},
	"DECR":   {Rules: policy.Counts},
	"DECRBY": {Rules: policy.Counts},
	"HGET":   {Rules: policy.GetsField},
	"HSET":   {Rules: policy.SetsField},
	"HMSET":  {Rules: policy.SetsField},
	"ZSCORE": {Rules: policy.GetsScore},
	"ZADD":   {Rules: policy.SetsScore},

	"EXPIRE":    {Rules: policy.Expires},
	"PEXPIRE":   {Rules: policy.Expires},
	"EXPIREAT":  {Rules: policy.Expires},
	"PEXPIREAT": {Rules: policy.Expires},

	"MGET":   {Rules: policy.Splits, Fanout: Fanout{Scope: BySlot, Join: InKeyOrder}},
	"EXISTS": {Rules: policy.Splits | policy.Tests, Fanout: counted},
	"TOUCH":  {Rules: policy.Splits, Fanout: counted},
	"DEL":    {Rules: policy.Splits | policy.Deletes, Fanout: counted},
	"UNLINK": {Rules: policy.Splits | policy.Deletes, Fanout: counted},

	"SCAN":       {Fanout: Fanout{Scope: MastersInTurn}},
	"DBSIZE":     {Fanout: Fanout{Scope: EveryMaster, Join: Sum}},
	"RANDOMKEY":  {Fanout: Fanout{Scope: EveryMaster, Join: Random}},
	"KEYS":       {Rules: policy.Dangerous, Fanout: listed},
	"FLUSHALL":   {Rules: policy.Dangerous, Fanout: everyOne},
	"FLUSHDB":    {Rules: policy.Dangerous, Fanout: everyOne},
	"SWAPDB":     {Rules: policy.Dangerous},
	"MIGRATE":    {Rules: policy.Dangerous},
	"CONFIG":     {Rules: policy.Dangerous | policy.Configures},
	"CONFIG|GET": {Rules: policy.Dangerous | policy.Configures},
	"CONFIG|SET": {Rules: policy.Dangerous | policy.Configures, Fanout: everyOne},
	"TIME":       {Flags: ShowsNoKeys | OnlyReads},
	"PFCOUNT":    {Flags: Pausable},

	"EVAL":       {Rules: policy.RawScript, Flags: Scripting},
	"EVAL_RO":    {Rules: policy.RawScript, Flags: Scripting},
	"EVALSHA":    {Rules: policy.RawScript, Flags: Scripting | NamesSHA},
	"EVALSHA_RO": {Rules: policy.RawScript, Flags: Scripting | NamesSHA},
	"FCALL":      {Rules: policy.RawScript, Flags: Scripting | NamesFunction},
	"FCALL_RO":   {Rules: policy.RawScript, Flags: Scripting | NamesFunction},

	"SCRIPT":           {Flags: Scripting},
	"SCRIPT|LOAD":      {Flags: LoadsScript, Fanout: everyOne},
	"SCRIPT|FLUSH":     {Rules: policy.Dangerous, Flags: FlushesScripts, Fanout: everyOne},
	"SCRIPT|KILL":      {Fanout: anyOne},
	"SCRIPT|EXISTS":    {Fanout: Fanout{Scope: EveryMaster, Join: AndEach, Asks: true}},
	"FUNCTION":         {Flags: Scripting},
	"FUNCTION|LOAD":    {Fanout: everyOne},
	"FUNCTION|DELETE":  {Fanout: everyOne},
	"FUNCTION|RESTORE": {Fanout: everyOne},
	"FUNCTION|FLUSH":   {Rules: policy.Dangerous, Fanout: everyOne},
	"FUNCTION|KILL":    {Fanout: anyOne},

	"PUBLISH":              {Rules: policy.Channels},
	"SPUBLISH":             {Rules: policy.Channels},
	"PUBSUB|CHANNELS":      {Fanout: Fanout{Scope: LiveMasters, Join: Union, Asks: true}},
	"PUBSUB|NUMSUB":        {Fanout: Fanout{Scope: LiveMasters, Join: SumEach, Asks: true}},
	"PUBSUB|NUMPAT":        {Fanout: Fanout{Scope: LiveMasters, Join: Sum, Asks: true}},
	"PUBSUB|SHARDCHANNELS": {Fanout: listed},
	"PUBSUB|SHARDNUMSUB":   {Fanout: Fanout{Scope: EveryMaster, Join: SumEach, Asks: true}},

	"CLUSTERSCAN":   {Flags: HidesKeys},
	"TS.INFO":       {Flags: HidesKeys},
	"CMS.MERGE":     {Flags: HidesKeys},
	"TDIGEST.MERGE": {Flags: HidesKeys},
}

// shortReplies are the commands whose reply does not grow with what Redis holds. Any other, also one of a newer Redis, may have any size.
var shortReplies = strings.Fields(`
	DEL UNLINK DELEX EXISTS TOUCH TYPE COPY MOVE RENAME RENAMENX RESTORE DBSIZE TIME PUBLISH SPUBLISH
	EXPIRE PEXPIRE EXPIREAT PEXPIREAT PERSIST TTL PTTL EXPIRETIME PEXPIRETIME
	SETEX PSETEX SETNX MSET MSETNX MSETEX APPEND SETRANGE STRLEN INCR INCRBY INCRBYFLOAT INCREX DECR DECRBY
	SETBIT GETBIT BITCOUNT BITPOS BITOP BITFIELD PFADD PFMERGE PFCOUNT
	HSET HSETNX HMSET HSETEX HDEL HINCRBY HINCRBYFLOAT HLEN HEXISTS HSTRLEN HEXPIRE HPEXPIRE HEXPIREAT HPEXPIREAT HPERSIST HTTL HPTTL
	LPUSH LPUSHX RPUSH RPUSHX LINSERT LSET LREM LTRIM LLEN
	SADD SREM SMOVE SDIFFSTORE SINTERSTORE SUNIONSTORE SCARD SISMEMBER SMISMEMBER SINTERCARD
	ZADD ZINCRBY ZREM ZREMRANGEBYLEX ZREMRANGEBYRANK ZREMRANGEBYSCORE ZDIFFSTORE ZINTERSTORE ZUNIONSTORE ZRANGESTORE
	ZCARD ZCOUNT ZLEXCOUNT ZSCORE ZMSCORE ZRANK ZREVRANK GEOADD GEOSEARCHSTORE GEODIST
	XADD XDEL XDELEX XACK XACKDEL XTRIM XSETID XLEN`)

// quick are the commands that Redis calls @slow, although their time does not grow with what it holds.
var quick = strings.Fields(`SET SETEX PSETEX MSET MSETNX PUBLISH SPUBLISH RPOPLPUSH LMOVE`)

// knownOf returns the facts of an upstream's command, by its upper-case name.
func knownOf(name string) Facts {
	facts := known[name]
	facts.Name = name
	if slices.Contains(shortReplies, name) {
		facts.Flags |= ShortReply
	}
	if strings.HasPrefix(name, "FT.") { // A search reaches whatever keys its index covers.
		facts.Flags |= HidesKeys
	}
	return facts
}

// routedApart are subcommands that Redis 6.2 does not list, and which differ in policy or in how they reach a cluster.
var routedApart = map[string][]string{
	"SCRIPT": {"LOAD", "EXISTS", "FLUSH", "KILL"},
	"PUBSUB": {"CHANNELS", "NUMSUB", "NUMPAT"},
}

package catalog

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/testredis"
)

// uses has at least one use of every command whose keys move. The keys that it may write are in upper case.
const uses = `eval s 2 A B c;evalsha s 1 A b;eval_ro s 1 a b;evalsha_ro s 1 a b;fcall f 1 A b;fcall_ro f 2 a b
zunionstore D 2 a b weights 1 2;zinterstore D 1 a;zdiffstore D 2 a b;zunion 2 a b withscores;zinter 1 a;zdiff 2 a b;zintercard 2 a b limit 1
sintercard 2 a b limit 1;lmpop 2 A B left;blmpop 0 1 A left;zmpop 1 A min;bzmpop 0 2 A B max;memory usage a samples 1
xread count 1 streams a b 0 0;xread block 0 streams streams 0;xreadgroup group streams streams noack streams a >
sort a;sort a by store limit 0 1 get store store D;sort_ro a by w*;georadius a 0 0 1 km store D;georadius a 0 0 1 km count 1
georadiusbymember a store 1 km storedist D;georadius_ro a 0 0 1 km;georadiusbymember_ro a m 1 km;msetex 2 A 1 B 2
mset A 1 B 2;blpop A B 0;object encoding a;sunionstore D a b;zrangestore D a 0 1;xinfo stream a;lmove A B left left
copy a D;bitop and D a b;pfmerge D a b`

func TestKeysAreThoseOfCommandGetKeys(t *testing.T) {
	c := testredis.Dial(t, testredis.Server(t).Addr())
	reply := c.Do("COMMAND")
	parse := func(reply string) []*Command { return Parse(resp.Raw(reply)) }
	t.Run("as it is", func(t *testing.T) { expectKeys(t, c, parse(reply.Raw)) })
	t.Run("without movablekeys", func(t *testing.T) { expectKeys(t, c, parse(strings.ReplaceAll(reply.Raw, "+movablekeys", "+other"))) })
	t.Run("without specifications either", func(t *testing.T) {
		expectKeys(t, c, parse(strings.NewReplacer("+movablekeys", "+other", "begin_search", "other_______").Replace(reply.Raw)))
	})
	t.Run("built in", func(t *testing.T) {
		theirs := byName(parse(reply.Raw))
		expectKeys(t, c, slices.DeleteFunc(Builtin(), func(command *Command) bool { return theirs[command.Name] == nil }))
	})
}

func expectKeys(t *testing.T, c *testredis.Client, commands []*Command) {
	table := byName(commands)
	for _, use := range strings.FieldsFunc(uses, func(r rune) bool { return r == ';' || r == '\n' }) {
		words := strings.Fields(use)
		command := table[words[0]]
		if command == nil {
			continue
		} else if command.Subcommands != nil {
			command = command.Subcommands[words[1]]
		}
		var keys Keys
		if !keys.Find(command, bytes.Fields([]byte(use))) {
			t.Errorf("%s: the server would have to be asked", use)
		}
		want := c.Do(append([]string{"COMMAND", "GETKEYS"}, words...)...).Strings()
		written := slices.DeleteFunc(slices.Clone(want), func(key string) bool { return key != strings.ToUpper(key) })
		if !same(keys.All, want) || !same(keys.Written, written) {
			t.Errorf("%s: got %s, of which %s written; want %s and %s", use, keys.All, keys.Written, want, written)
		}
	}
	if new(Keys).Find(table["migrate"], bytes.Fields([]byte("migrate host 1 k 0 0 keys a"))) {
		t.Error("the keys of MIGRATE were guessed")
	}
}

func same(got [][]byte, want []string) bool {
	gotWords := strings.Fields(string(bytes.Join(got, []byte(" "))))
	return slices.Equal(slices.Sorted(slices.Values(gotWords)), slices.Sorted(slices.Values(want)))
}

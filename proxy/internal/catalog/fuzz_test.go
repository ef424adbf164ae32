package catalog

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/testredis"
)

// FuzzTable finds keys by whatever table a server or its modules give.
func FuzzTable(f *testing.F) {
	// The strings have no lengths, so that a changed seed is often still a reply.
	const (
		plain     = "*6 +%s :-2 *1 +write :1 :-1 :2 "
		specified = "*10 +c :-2 *1 +movablekeys :0 :0 :0 *0 *0 *1 *6 +flags *1 +RW +begin_search *4 +type +index +spec *2 +index :1 " +
			"+find_keys *4 +type +%s +spec *8 +keynumidx :%d +firstkey :1 +keystep :1 +lastkey :-1 *1 " + plain
	)
	for _, row := range []string{
		fmt.Sprintf(plain, "copy"), fmt.Sprintf(plain, "sort"), fmt.Sprintf(plain, "xread"), fmt.Sprintf(plain, "eval"),
		fmt.Sprintf(specified, "range", 0, "c|sub"), fmt.Sprintf(specified, "keynum", 0, "c|sub"), fmt.Sprintf(specified, "keynum", -2, "c|sub"),
	} {
		f.Add([]byte(strings.ReplaceAll("*1 "+row, " ", "\r\n")), []byte("c 2 1 streams store d"))
	}
	f.Fuzz(func(t *testing.T, reply, line []byte) {
		size, _ := new(resp.Scanner).Scan(reply)
		args := bytes.Split(line, []byte(" "))
		var reused Keys
		for left := Parse(reply[:size]); len(left) > 0; left = left[1:] {
			command := left[0]
			left = slices.AppendSeq(left, maps.Values(command.Subcommands))
			var fresh Keys
			if fresh.Find(command, args) != reused.Find(command, args) || fmt.Sprint(fresh) != fmt.Sprint(reused) {
				t.Fatalf("%s: found %s, but after another command %s", command.Name, fresh.All, reused.All)
			}
			if !containsAll(args[1:], fresh.All) || !containsAll(fresh.All, fresh.Written) {
				t.Fatalf("%s: found %q, of which %q written, in %q", command.Name, fresh.All, fresh.Written, args)
			}
		}
	})
}

// FuzzKeys shows that no key which Redis would use escapes the permissions and the policy.
func FuzzKeys(f *testing.F) {
	addr := testredis.Server(f).Addr()
	table := map[string]*Command{}
	all := Parse(resp.Raw(testredis.Dial(f, addr).Do("COMMAND").Raw))
	for _, use := range strings.FieldsFunc(uses, func(r rune) bool { return r == ';' || r == '\n' }) {
		f.Add(use)
		name, _, _ := strings.Cut(use, " ")
		if at := slices.IndexFunc(all, func(c *Command) bool { return c.Name == name }); at >= 0 {
			table[name] = all[at]
		}
	}
	conn := testredis.Dial(f, addr).Conn
	f.Fuzz(func(t *testing.T, use string) {
		do := func(args ...string) testredis.Reply {
			reply, err := conn.Do(args...)
			testredis.Must(t, err)
			return reply
		}
		words := strings.Split(use, " ")
		// Only the commands of the seeds are ever sent.
		command := table[words[0]]
		if command != nil && command.Subcommands != nil && len(words) > 1 {
			command = command.Subcommands[strings.ToLower(words[1])]
		}
		var keys Keys
		if command == nil || !Fits(command.Arity, len(words)) || !keys.Find(command, bytes.Split([]byte(use), []byte(" "))) {
			return
		}
		var named [][]byte
		for _, key := range do(append([]string{"COMMAND", "GETKEYS"}, words...)...).Strings() {
			named = append(named, []byte(key))
		}
		if containsAll(keys.All, named) {
			return
		}
		// GETKEYS also names keys in a use that Redis would refuse. Nothing blocks inside a transaction.
		do("MULTI")
		do(words...)
		if result := do("EXEC"); result.Err() == nil && result.Elems[0].Err() == nil {
			t.Fatalf("%q: found %q, but Redis names %q and runs it", use, keys.All, named)
		}
	})
}

func containsAll(all, some [][]byte) bool {
	for _, word := range some {
		if !slices.ContainsFunc(all, func(other []byte) bool { return bytes.Equal(word, other) }) {
			return false
		}
	}
	return true
}

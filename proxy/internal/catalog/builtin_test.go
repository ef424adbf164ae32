package catalog

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/testredis"
)

var update = flag.Bool("update", false, "write builtin.txt from the server in ATOMGATE_TEST_NEWEST")

var (
	// readFlags are those that Command.complete reads, and no category stands for.
	readFlags = strings.Fields("write readonly admin no_multi movablekeys")
	// answeredLocally are the commands whose subcommands are the sidecar's own.
	answeredLocally = strings.Fields("client cluster command slowlog")
)

func TestBuiltinTableIsTheNewestServers(t *testing.T) {
	t.Parallel()
	c := testredis.Dial(t, testredis.Newest(t).Addr())
	header := fmt.Sprintf("# Generated from the COMMAND reply of Redis %s by go generate. Do not edit.\n", c.Do("HELLO").Field("version").Text)
	reply := resp.Raw(c.Do("COMMAND").Raw)
	table := header + linesOf(reply)
	if *update {
		testredis.Must(t, os.WriteFile("builtin.txt", []byte(table), 0o600))
		return
	}
	if !strings.HasPrefix(builtinTable, header) {
		t.Skip("builtin.txt is that of another version")
	}
	if table != builtinTable {
		t.Fatal("builtin.txt is not what go generate writes")
	}
	builtin := byName(Builtin())
	for name, theirs := range byName(Parse(reply)) {
		if got, want := natureOf(builtin[name]), natureOf(theirs); got != want && !slices.Contains(answeredLocally, name) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func linesOf(table resp.Raw) (lines string) {
	infos := table.List()
	slices.SortFunc(infos, func(a, b resp.Raw) int { return cmp.Compare(words(a)[0], words(b)[0]) })
	for _, info := range infos {
		fields := info.List()
		var line []string
		for _, at := range []int{0, 1, 3, 4, 5} {
			line = append(line, strings.ToLower(string(fields[at].Text())))
		}
		flags := slices.DeleteFunc(words(fields[2]), func(flag string) bool { return !slices.Contains(readFlags, flag) })
		lines += strings.Join(slices.Concat(line, flags, words(fields[6])), " ") + "\n"
		if !slices.Contains(answeredLocally, line[0]) {
			lines += linesOf(fields[9])
		}
	}
	return lines
}

func byName(commands []*Command) map[string]*Command {
	table := map[string]*Command{}
	for _, command := range commands {
		table[command.Name] = command
	}
	return table
}

// natureOf describes a command and its subcommands, with the keys of one use.
func natureOf(c *Command) string {
	var keys Keys
	var args [][]byte
	for i := range max(c.Arity, -c.Arity) {
		args = append(args, []byte{'1' + byte(i%2)})
	}
	found := keys.Find(c, args)
	subcommands := map[string]string{}
	for word, sub := range c.Subcommands {
		subcommands[word] = natureOf(sub)
	}
	return fmt.Sprint(c.Arity, c.Categories, c.Writes, c.ReadOnly, c.Admin, c.Blocks, c.NoMulti, found, keys.All, subcommands)
}

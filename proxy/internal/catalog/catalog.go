// Package catalog reads a Redis server's own COMMAND table, so that the keys
// and nature of any command it has, a module's too, are known without a list here.
package catalog

import (
	"slices"
	"strings"

	"github.com/atomgate/atomgate/internal/resp"
)

// Command is one command or subcommand of the upstream.
type Command struct {
	// Name is in lower case, and "config|get" for a subcommand.
	Name       string
	Arity      int
	Categories []string
	// Subcommands is keyed by the lower-case word. Redis lists them from 7.0 on.
	Subcommands map[string]*Command

	Writes, ReadOnly, Admin, Blocks, NoMulti bool

	first, last, step int
	movable           bool
	specs             []keySpec
}

// Parse reads the RESP2 reply of COMMAND.
func Parse(reply resp.Raw) []*Command {
	var all []*Command
	for _, info := range reply.List() {
		if fields := info.List(); len(fields) >= 6 {
			all = append(all, parseCommand(append(fields, nil, nil, nil, nil)))
		}
	}
	return all
}

func words(list resp.Raw) []string {
	var all []string
	for _, item := range list.List() {
		all = append(all, strings.ToLower(string(item.Text())))
	}
	return all
}

func parseCommand(fields []resp.Raw) *Command {
	flags := words(fields[2])
	has := func(flag string) bool { return slices.Contains(flags, flag) }
	c := &Command{
		Name: strings.ToLower(string(fields[0].Text())), Arity: int(fields[1].Int()), Categories: words(fields[6]),
		Writes: has("write"), ReadOnly: has("readonly"), Admin: has("admin"), NoMulti: has("no_multi"), movable: has("movablekeys"),
		first: int(fields[3].Int()), last: int(fields[4].Int()), step: int(fields[5].Int()),
		specs: parseSpecs(fields[8]),
	}
	c.completeKeys()
	c.Blocks = has("blocking") || slices.Contains(c.Categories, "@blocking")
	if len(c.Categories) == 0 && c.Writes {
		c.Categories = []string{"@write"}
	} else if len(c.Categories) == 0 && c.ReadOnly {
		c.Categories = []string{"@read"}
	}
	for _, sub := range Parse(fields[9]) {
		if c.Subcommands == nil {
			c.Subcommands = map[string]*Command{}
		}
		c.Subcommands[strings.TrimPrefix(sub.Name, c.Name+"|")] = sub
	}
	return c
}

// Fits reports whether n words, the name included, suit a command of the given arity.
func Fits(arity, n int) bool { return n == arity || (arity < 0 && n >= -arity) }

// Package catalog reads a Redis server's own COMMAND table, so that the keys
// and nature of any command it has, a module's too, are known.
// A generated table stands in for a server that gives none.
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
	c := &Command{
		Name: strings.ToLower(string(fields[0].Text())), Arity: int(fields[1].Int()), Categories: words(fields[6]),
		first: int(fields[3].Int()), last: int(fields[4].Int()), step: int(fields[5].Int()),
		specs: parseSpecs(fields[8]),
	}
	c.complete(words(fields[2]))
	for _, sub := range Parse(fields[9]) {
		c.addSubcommand(sub)
	}
	return c
}

// complete adds what follows from the flags and the name.
func (c *Command) complete(flags []string) {
	c.Writes = slices.Contains(flags, "write")
	c.ReadOnly = slices.Contains(flags, "readonly")
	c.Admin = slices.Contains(flags, "admin")
	c.NoMulti = slices.Contains(flags, "no_multi")
	c.Blocks = slices.Contains(flags, "blocking") || slices.Contains(c.Categories, "@blocking")
	c.movable = slices.Contains(flags, "movablekeys")
	c.completeKeys()
	if len(c.Categories) == 0 && c.Writes {
		c.Categories = []string{"@write"}
	} else if len(c.Categories) == 0 && c.ReadOnly {
		c.Categories = []string{"@read"}
	}
}

func (c *Command) addSubcommand(sub *Command) {
	if c.Subcommands == nil {
		c.Subcommands = map[string]*Command{}
	}
	c.Subcommands[strings.TrimPrefix(sub.Name, c.Name+"|")] = sub
}

// Fits reports whether n words, the name included, suit a command of the given arity.
func Fits(arity, n int) bool { return n == arity || (arity < 0 && n >= -arity) }

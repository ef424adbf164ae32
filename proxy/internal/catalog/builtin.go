package catalog

import (
	_ "embed"
	"strconv"
	"strings"
)

// builtinTable has a line for each command: its name, arity, first key, last key and step, and then its flags and categories.
//
//go:generate go test -run TestBuiltinTableIsTheNewestServers -update
//go:embed builtin.txt
var builtinTable string

// Builtin returns the commands of a recent Redis, for an upstream that gives no table of its own.
func Builtin() []*Command {
	var all []*Command
	for line := range strings.Lines(builtinTable) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		c := parseLine(strings.Fields(line))
		if strings.Contains(c.Name, "|") {
			all[len(all)-1].addSubcommand(c) // It follows its parent.
		} else {
			all = append(all, c)
		}
	}
	return all
}

func parseLine(fields []string) *Command {
	c := &Command{Name: fields[0]}
	for i, number := range []*int{&c.Arity, &c.first, &c.last, &c.step} {
		*number, _ = strconv.Atoi(fields[1+i]) // The table is generated.
	}
	for _, word := range fields[5:] {
		if strings.HasPrefix(word, "@") {
			c.Categories = append(c.Categories, word)
		}
	}
	c.complete(fields[5:])
	return c
}

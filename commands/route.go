package commands

import (
	"slices"
	"strings"
)

// RoutingArg returns the place of the argument that a cluster client should hash, with the command's name at 0.
// It is the id in the keys' hash tag, so the client sees the true slot if the tag holds nothing else. It is 0 without arguments.
func (c *Command) RoutingArg() int {
	named := slices.IndexFunc(c.Args, func(arg Arg) bool { return arg.Name == c.taggedArg() })
	switch {
	case named >= 0:
		return 1 + named
	case c.least > 1:
		return 1
	}
	return 0
}

// taggedArg names the argument in the hash tag, where that need not be the first.
func (c *Command) taggedArg() string {
	if !c.Custom {
		return "subject"
	}
	return strings.Trim(placeholder.FindString(c.keyTag), "<>")
}

// tagOf returns the part of a key's template that decides its slot.
func tagOf(template string) string {
	if found := hashTag.FindStringSubmatch(template); found != nil {
		return found[1]
	}
	return template
}

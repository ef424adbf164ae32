package commands

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const noWrites = "no-writes"

// scriptFlags are those that Redis takes on a script's first line.
var scriptFlags = []string{noWrites, "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

// readFlags checks a first line such as "#!lua flags=no-writes". It returns the source with that line left empty.
func readFlags(source string) (flags []string, lua string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return nil, source, nil
	}
	line, rest, _ := strings.Cut(source, "\n")
	words := strings.Fields(line)
	if words[0] != "#!lua" {
		return nil, "", errors.New("a first line that starts with #! must be #!lua or #!lua flags=FLAG,FLAG")
	}
	for _, option := range words[1:] {
		list, ok := strings.CutPrefix(option, "flags=")
		if !ok {
			return nil, "", fmt.Errorf("the first line has the option %q, and a script takes only flags=", option)
		}
		if list != "" {
			flags = append(flags, strings.Split(list, ",")...)
		}
	}
	for _, flag := range flags {
		if !slices.Contains(scriptFlags, flag) {
			return nil, "", fmt.Errorf("the first line has the flag %q; the flags are %s", flag, strings.Join(scriptFlags, ", "))
		}
	}
	return flags, "\n" + rest, nil
}

package registry

import (
	"bytes"
	"fmt"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/glob"
)

// maxName is longer than any command's name.
const maxName = 64

// Registry is every command under one config and one upstream. It never changes; a change of either replaces it.
type Registry struct {
	entries map[string]*Entry
	// unknown stands in for a name that is no command.
	unknown      *Entry
	builtinTable bool
}

// Named returns the entry of a command, in any case, or nil.
func (r *Registry) Named(name []byte) *Entry { return find(r.entries, name) }

// LookUp finds the entry of a request, down to its subcommand. With an error, it still gives one for metrics.
func (r *Registry) LookUp(args [][]byte) (*Entry, error) {
	e := find(r.entries, args[0])
	switch {
	case e == nil:
		return r.unknown, r.whyUnknown(args)
	case e.partial != nil && e.partial.Takes(args):
		return e.partial, nil
	case e.subs == nil || len(args) < 2:
		return e, nil
	}
	word, _, _ := bytes.Cut(args[1], []byte{0}) // Redis 6.2 reads no further.
	if sub := find(e.subs, word); sub != nil {
		return sub, nil
	}
	switch {
	case e.Redis != nil && e.Redis.Subcommands == nil:
		return e, nil
	case e.Kind == Refused:
		return e, e.Refusal
	}
	return e, errs.UnknownSubcommand(e.Name, args[1])
}

func (r *Registry) whyUnknown(args [][]byte) error {
	if r.builtinTable {
		refusal := fmt.Errorf("%w(the upstream gives no COMMAND table, so atomgate knows only Redis's own commands)", errs.UnknownCommand(args))
		return errs.Limited(refusal, "if the upstream has this command, send it over a direct connection")
	}
	return errs.UnknownCommand(args)
}

func find(entries map[string]*Entry, name []byte) *Entry {
	if len(name) > maxName {
		return nil
	}
	var upper [maxName]byte
	for i, b := range name {
		if b >= 'a' && b <= 'z' {
			b -= 'a' - 'A'
		}
		upper[i] = b
	}
	return entries[string(upper[:len(name)])]
}

// Matches reports whether an upper-case glob matches the name of any command or subcommand.
func (r *Registry) Matches(pattern string) bool { return matches(r.entries, pattern) }

func matches(entries map[string]*Entry, pattern string) bool {
	for _, e := range entries {
		if glob.Match(pattern, []byte(e.Name)) || matches(e.subs, pattern) {
			return true
		}
	}
	return false
}

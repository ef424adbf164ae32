package registry

import (
	"bytes"
	"fmt"

	"github.com/atomgate/atomgate/internal/errs"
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
		return fmt.Errorf("%w(the upstream gives no COMMAND table, so atomgate knows only Redis's own commands)", errs.UnknownCommand(args))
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

package commands

import (
	"errors"
	"fmt"
	"slices"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
)

// guard is a check that runs before a team's script, in the same call.
type guard struct {
	// name is the guard's setting, and names its file in scripts.
	name string
	// keys are the main keys that it touches, with the name of an argument in angle brackets as their id.
	keys []string
	// plan adds its keys and arguments, from the values of the command's. It returns the reader of its note, if it leaves one.
	plan func(p *Planner, plan *Plan, values [][]byte) (readNote func([]byte))
}

func (t *Table) declareGuards(c *custom, cfg config.Command) error {
	// A caller that has lost its lock is not charged.
	if cfg.Holds != nil {
		holds, err := t.newHolds(*cfg.Holds, c.params)
		if err != nil {
			return err
		}
		c.guards = append(c.guards, holds)
	}
	if cfg.Takes != nil {
		takes, err := t.newTakes(*cfg.Takes, c.params)
		if err != nil {
			return err
		}
		c.guards = append(c.guards, takes)
	}
	tag := string(keyslot.Tag([]byte(cfg.Keys[0])))
	for _, g := range c.guards {
		for _, key := range g.keys {
			if own := string(keyslot.Tag([]byte(key))); own != tag {
				return fmt.Errorf("%s uses the key %q, which would not share a slot with %q; give the command's keys the hash tag {%s}", g.name, key, cfg.Keys[0], own)
			}
		}
	}
	return nil
}

// paramFinder finds the arguments that a guard's settings name, and gathers what is wrong with them.
type paramFinder struct {
	params []param
	err    error
}

// find returns -1 for a setting that is left out.
func (f *paramFinder) find(setting, name string, kinds ...config.Word) int {
	at := slices.IndexFunc(f.params, func(p param) bool { return p.Name == name && slices.Contains(kinds, p.kind) })
	if at < 0 && name != "" {
		f.err = errors.Join(f.err, fmt.Errorf("%s %q must name an arg of type %s", setting, name, kinds[0]))
	}
	return at
}

func (c *custom) guardNames() (names []string) {
	for _, g := range c.guards {
		names = append(names, g.name)
	}
	return names
}

// planGuards adds the guards' keys, and returns their arguments as custom.lua reads them.
func (c *custom) planGuards(p *Planner, plan *Plan, values [][]byte) (args call.Bulks) {
	if c.guards == nil || p.err != nil {
		return args
	}
	var readers []func([]byte)
	for _, g := range c.guards {
		keysBefore := p.keys.N
		if readNote := g.plan(p, plan, values); readNote != nil {
			readers = append(readers, readNote)
		}
		args.AddInt(int64(p.keys.N-keysBefore), int64(p.args.N))
		args.Join(p.args)
		p.args.Reset()
	}
	plan.read = func(w *resp.Writer, result resp.Raw, _ int) Outcome {
		n, fields := result.Open()
		if n == 0 {
			w.Error(errs.Bad("Redis's reply is not that of a guarded script"))
			return Done
		}
		w.Raw(call.PlainError(fields.Next()))
		// The notes come innermost first, from as many guards as ran.
		for i := min(n-1, len(readers)) - 1; i >= 0; i-- {
			readers[i](fields.Next().Text())
		}
		return Done
	}
	return args
}
